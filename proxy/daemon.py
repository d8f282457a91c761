"""Connects the proxy's deciding code to its API server and its targets."""

import asyncio
import logging
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from berth.api.shares import WHOLE
from berth.kube.calls import resource_path
from berth.kube.client import ApiError, connect
from berth.kube.retry import persistently
from berth.kube.watch import Watch, start_watch
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION, SHARED_VERSION
from berth.observability.monitor import Monitor
from berth.runtime.leadership import Leadership, Term
from proxy.core.pods.source import SourcePod
from proxy.core.scheduler import ProxyScheduler, Settings
from proxy.core.targets.fleet import CONNECTING
from proxy.following import original_watches
from proxy.kubelet.server import Kubelet, Options
from proxy.kubelet.tunnels import Tunnels
from proxy.link.reception import Reception
from proxy.metrics import Metrics
from proxy.policies import follow_policies
from proxy.scenarios import Scenarios
from proxy.shares import OtherProxies, scopes
from proxy.targets.keeper import Keeper
from proxy.webhook.server import serve_webhook

log = logging.getLogger(__name__)

_FIRST_DIAL_SECONDS = 2.0


async def run(
    settings: Settings,
    kubeconfig: Path | None,
    http_address: str | None,
    webhook_address: str | None,
    link_address: str | None,
    tls_dir: Path | None,
    kubelet_options: Options | None,
) -> None:
    async with connect("berth-proxy", kubeconfig) as client, asyncio.TaskGroup() as tasks:
        others = OtherProxies(client, settings.namespace, settings.lease, settings.share)
        leadership = Leadership(client, settings.lease, settings.namespace, others)
        monitor, metrics = Monitor(leadership), Metrics(settings.filter_waits)
        if webhook_address:
            # Or its Service would send calls to a replica that cannot answer yet.
            monitor.awaited["the webhook has no certificate yet"] = serving = asyncio.Event()
            profiles = [plan.name for plan in settings.plans]
            webhook = serve_webhook(client, webhook_address, settings.namespace, profiles, serving)
            tasks.create_task(webhook)
        reception = Reception(client, leadership, settings.namespace)
        tunnels = Tunnels(client, settings.namespace)
        kubelet = Kubelet(client, kubelet_options, tunnels) if kubelet_options else None
        async with (
            monitor.serving(http_address),
            reception.listening(link_address, tls_dir, tunnels.attend),
            kubelet.listening() if kubelet else nullcontext(),
        ):
            await leadership.run(partial(_lead, settings, reception, kubelet, monitor, metrics))


async def _lead(
    settings: Settings,
    reception: Reception,
    kubelet: Kubelet | None,
    monitor: Monitor,
    metrics: Metrics,
    term: Term,
) -> None:
    hello = wire.Hello(
        protocol_version=PROTOCOL_VERSION,
        cluster_name=settings.cluster_name,
        cluster_uid=await persistently("reaching the cluster", ApiError)(term.client.cluster_uid),
        epoch=term.epoch,
    )
    if (share := settings.share) != WHOLE:
        hello.protocol_version, hello.share = SHARED_VERSION, str(share)
        log.info("serving the namespaces %s", share)
    core = ProxyScheduler(settings, term.clock, term.api)
    core.offering.observer = metrics
    core.offering.set_paused(True)
    keeper = Keeper(term, core, hello, settings, reception, kubelet)
    # Targets first, or every placed pod's would seem to be deleted.
    await keeper.watch()
    for watch in original_watches(term.client, core.pods.supply, share):
        await start_watch(term.tasks, watch)
    for name, wait in settings.filter_waits.items():
        ours = f"spec.schedulerName={name}"
        for path, selectors in scopes(share, partial(resource_path, "pods"), ours):
            changed, removed = core.pods.pod_changed, core.pods.pod_removed
            pods = Watch(term.client, path, SourcePod.parse, changed, removed, selectors=selectors)
            await start_watch(term.tasks, pods)
        log.info("scheduling for %s; filter wait %s", name, wait)
    if kubelet:
        kubelet.lead(term, core)
    if settings.scenarios:
        term.tasks.create_task(Scenarios(term, core, settings).run())
    keeper.start()
    monitor.at_work(term, partial(metrics.gauges, core))
    # Or the first target to connect would get every pod that is waiting.
    deadline = time.monotonic() + _FIRST_DIAL_SECONDS
    for target in core.fleet.targets:
        while target.problem == CONNECTING and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    # Only now, or PickN would choose among the first to connect.
    await follow_policies(term, core.offering.policies, share)
    core.offering.set_paused(False)
