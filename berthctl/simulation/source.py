"""The proxy's deciding code on a cluster in memory, wired as its daemon wires it."""

from collections.abc import Callable
from functools import partial

from berth.api.names import VIRTUAL_NODE
from berth.api.references import Followed
from berth.clock import Debounced
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.kinds import TARGETS
from berthctl.simulation.store import Stored
from proxy.core.following.originals import Version
from proxy.core.pods.source import SourcePod
from proxy.core.scheduler import ProxyScheduler, Settings
from proxy.core.targets.fleet import Target, key_of_node, virtual_node_name
from proxy.core.targets.node_labels import relabel, virtual_node
from proxy.core.targets.policies import WRITE_SECONDS


class Proxy:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster = cluster
        self.core = ProxyScheduler(settings, cluster.clock, cluster.api)
        self.schedulers = [plan.name for plan in settings.plans]
        # Called when a Target is made or edited.
        self.on_target: Callable[[Target], None] = lambda _: None
        # A policy must not pick its targets while only some are linked.
        self._policy_news: list[tuple[Stored, bool]] | None = None
        self._write_policies_soon = Debounced(cluster.clock, self._write_policies)
        self._write_policies_later = Debounced(cluster.clock, self._write_policies)
        self.core.offering.policies.on_unsettled = self._policies_unsettled
        api = cluster.api
        for kind in TARGETS:
            api.watch(kind, self._target_changed)
        api.watch("Node", self._node_changed)
        api.watch("Pod", self._pod_changed)
        api.watch("PlacementPolicy", self._policy_changed)
        for followed in Followed:
            api.watch(followed, partial(self._original_changed, followed))

    def pause(self) -> None:
        self.core.offering.set_paused(True)
        self._policy_news = []

    def resume(self) -> None:
        news, self._policy_news = self._policy_news, None
        for stored, last in news or ():
            self._policy_changed(stored, last)
        self.core.offering.set_paused(False)

    def _target_changed(self, stored: Stored, last: bool) -> None:
        target, nodes = self.core.fleet.update(stored.view), self.cluster.api.store("Node")
        if last:
            return self.core.fleet.delete(target)
        name = virtual_node_name(target.key)
        if name not in nodes.objects:
            kind = {"apiVersion": "v1", "kind": "Node"}
            nodes.create("proxy", kind | virtual_node(name, self.cluster.clock.wall()))
        if request := relabel(nodes.objects[name].view, target.labels):
            self.cluster.api.serve(request)
        self.on_target(target)

    def _node_changed(self, stored: Stored, last: bool) -> None:
        meta = stored.view.metadata
        target = self.core.fleet.by_key.get(key_of_node(meta.name) or "")
        if target and VIRTUAL_NODE in meta.labels:
            self.core.fleet.set_node(target, "", stored.view)

    def _pod_changed(self, stored: Stored, last: bool) -> None:
        meta, pods = stored.view.metadata, self.core.pods
        if stored.view.spec.scheduler_name not in self.schedulers:
            return
        if last:
            return pods.pod_removed(meta.uid, SourcePod.parse(stored.raw))
        # The reply to its own write has often brought this version already.
        known = pods.roster.pods.get(meta.uid)
        if not known or known.pod.metadata.resource_version != meta.resource_version:
            pods.pod_changed(SourcePod.parse(stored.raw, stored.view))

    def _original_changed(self, kind: Followed, stored: Stored, last: bool) -> None:
        supply = self.core.pods.supply
        if not kind.routes:
            supply.originals.touched(kind, stored.view.metadata)
        elif last:
            supply.routes.remove(stored.view.metadata.uid)
        else:
            supply.routes.update(kind, Version.parse(kind, stored.raw))

    def _policy_changed(self, stored: Stored, last: bool) -> None:
        if self._policy_news is not None:
            self._policy_news.append((stored, last))
        elif last:
            self.core.offering.policies.remove(stored.view.metadata.uid)
        else:
            self.core.offering.policies.update(stored.view)

    def _policies_unsettled(self) -> None:
        self._write_policies_soon.trigger()
        self._write_policies_later.trigger(WRITE_SECONDS + 0.001)

    def _write_policies(self) -> None:
        for meta, status in self.core.offering.policies.statuses_due():
            store = self.cluster.api.store("PlacementPolicy", meta.namespace)
            store.patch("proxy", meta.name, {"status": status}, "status")
        if self.awaits_policy_status:
            self._write_policies_later.trigger(WRITE_SECONDS + 0.001)

    @property
    def awaits_policy_status(self) -> bool:
        return any(policy.unrecorded for policy in self.core.fleet.policies.values())
