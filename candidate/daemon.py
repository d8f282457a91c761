"""Connects the candidate's deciding code to its API server and its proxies."""

import asyncio
import secrets
from functools import partial
from pathlib import Path
from typing import Any

from berth.api import kinds, names
from berth.framework.listers import OBJECT_KINDS
from berth.kube.calls import resource_path
from berth.kube.client import ApiError, Client, connect
from berth.kube.objects import Object, decode_node, decode_object, decode_pod
from berth.kube.retry import persistently
from berth.kube.watch import Watch, start_watch
from berth.link.identity import Identity
from berth.observability.monitor import Monitor
from berth.runtime.leadership import Leadership, Term
from candidate.anchor import keep_anchor
from candidate.core.scheduler import CandidateScheduler, Settings
from candidate.following import following_watches
from candidate.link.dialer import Dialers
from candidate.link.server import listening
from candidate.link.streams import Desk
from candidate.link.tunnels import Tunnels
from candidate.metrics import Metrics, gauges
from candidate.scenarios import Scenarios
from candidate.source_status import keep_source_statuses


async def run(
    settings: Settings,
    kubeconfig: Path | None,
    address: str,
    identity: Identity,
    http_address: str | None,
) -> None:
    async with connect("berth-candidate", kubeconfig) as client:
        leadership = Leadership(client, names.CANDIDATE_SCHEDULER, settings.namespace)
        desk, monitor = Desk(lambda: leadership.problem), Monitor(leadership)
        tunnels = Tunnels(client, desk)
        async with (
            monitor.serving(http_address),
            listening(client, desk, tunnels, address, identity, settings.namespace),
        ):
            await leadership.run(partial(_lead, settings, desk, tunnels, monitor, Metrics()))


async def _lead(
    settings: Settings, desk: Desk, tunnels: Tunnels, monitor: Monitor, metrics: Metrics, term: Term
) -> None:
    client = term.client
    cluster_uid: str = await persistently("reaching the cluster", ApiError)(client.cluster_uid)
    core = CandidateScheduler(settings, term.clock, term.api, cluster_uid, secrets.token_hex(6))
    core.serving = False
    core.observe_with(metrics)
    if settings.scenarios:
        term.tasks.create_task(Scenarios(term, core).run())
    anchored = asyncio.Event()
    term.tasks.create_task(keep_anchor(client, core.anchor, anchored))
    dialers = Dialers(term, desk, tunnels, settings.namespace)
    sources = _source_watches(client, core, dialers)
    await start_watch(term.tasks, *cluster_watches(client, core), *sources)
    await start_watch(term.tasks, *following_watches(client, core))
    await anchored.wait()
    # Only now: a cold cache would overcommit nodes, and deny delegates that exist.
    core.serving = True
    monitor.at_work(term, partial(gauges, core))
    term.tasks.create_task(keep_source_statuses(client, core))
    dialers.start()
    await desk.serve(core, term.holds)


def cluster_watches(client: Client, core: CandidateScheduler) -> list[Watch[Any]]:
    snapshot, ledger = core.snapshot, core.ledger
    watches: list[Watch[Any]] = [
        Watch(
            client,
            kind.value,
            decode_object,
            partial(snapshot.objects.put, kind),
            partial(snapshot.objects.remove, kind),
            # Before Kubernetes 1.34 there is no resource.k8s.io/v1.
            optional="resource.k8s.io" in kind.value,
        )
        for kind in OBJECT_KINDS
    ]
    nodes, pods = resource_path("nodes"), resource_path("pods")
    return [
        *watches,
        Watch(
            client,
            nodes,
            decode_node,
            snapshot.set_node,
            lambda uid, _: snapshot.remove_node(uid),
            # This cluster may be a source too.
            selectors={"labelSelector": f"!{names.VIRTUAL_NODE}"},
        ),
        Watch(
            client,
            pods,
            decode_pod,
            ledger.pod_changed,
            ledger.pod_removed,
            relisting=ledger.relisting,
        ),
    ]


def _source_watches(client: Client, core: CandidateScheduler, dialers: Dialers) -> list[Watch[Any]]:
    def changed(source: Object) -> None:
        core.grants.update(source)
        dialers.update(source)

    def removed(uid: str, last: Object | None) -> None:
        core.grants.remove(uid)
        dialers.remove(uid)

    return [
        Watch(client, kind.path(), decode_object, changed, removed)
        for kind in (kinds.SOURCE, kinds.CLUSTER_SOURCE)
    ]
