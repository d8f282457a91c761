"""The real cores, wired to simulated watches and streams as the daemons wire them to real ones."""

import math
from functools import cache, partial

from berth.clock import backoff, timestamp
from berth.kube.objects import Meta, Object, decode_object
from candidate import settings as candidate_side
from candidate.core.scheduler import CandidateScheduler
from proxy import settings as proxy_side
from proxy.core.pods.source import SourcePod
from proxy.core.scheduler import ProxyScheduler
from tests.simulation.streams import Stream
from tests.simulation.terms import Term
from tests.simulation.watches import Watch


@cache
def _settings(side):
    return side.load_settings("simulated", "berth-system", None, {})


class ProxyTerm(Term):
    def __init__(self, seat, number):
        super().__init__(seat, number)
        self.core = ProxyScheduler(_settings(proxy_side), self, self.api)
        for name, cluster in self.world.targets.items():
            resource = Object(Meta(name, uid=name), cluster.target_spec, cluster.target_status)
            self.core.fleet.set_node(self.core.fleet.update(resource), "")
            self.world.outages.begin(self, name, cluster.recorded_outage)
        pods = self.core.pods
        Watch(
            self,
            seat.cluster.pods,
            lambda stored: pods.pod_changed(SourcePod.parse(stored.raw)),
            lambda uid, last: pods.pod_removed(uid, last and SourcePod.parse(last.raw)),
            synced=self._dial_all,
        )

    def linked(self, target, link, inventory):
        self.world.outages.end(self, target.key)
        self.core.link_opened(target, link, inventory)
        self._write_status_soon(target)

    def unlinked(self, target):
        self.timeline.note(self.name, "loses its stream to", target.key)
        if target.link:
            self.world.outages.begin(self, target.key)
        self._link_failed(target)
        self.after(0.1, partial(self._dial, target))

    def _dial_all(self):
        for target in self.core.fleet.targets:
            self._dial(target)

    def _dial(self, target, failures=0):
        cluster = self.world.targets[target.key]
        leader = self.world.candidates[target.key].leader
        if leader and leader.serving and self.now() >= cluster.unreachable_until:
            Stream(self, target, leader)
        else:
            if not failures:
                self._link_failed(target)
            delay = backoff(failures + 1, 0.2, 5) * self.timeline.random.uniform(0.5, 1)
            self.after(delay, partial(self._dial, target, failures + 1))

    def _link_failed(self, target):
        self.core.link_failed(target, "no link")
        self._write_status_soon(target)

    def _write_status_soon(self, target):
        def write():
            if self.healthy:
                cluster, since = self.world.targets[target.key], target.lost_since
                cluster.target_status = {"lostSince": timestamp(math.ceil(since))} if since else {}
                cluster.recorded_outage = self.world.outages.began(self, target.key)

        self.after(self.timeline.between(0.002, 0.1), write)


class CandidateTerm(Term):
    def __init__(self, seat, number):
        super().__init__(seat, number)
        cluster = seat.cluster
        self.core = core = CandidateScheduler(
            _settings(candidate_side), self, self.api, cluster.name, f"process{number}"
        )
        self._unsynced, core.serving = 2, False
        core.grants.update(Object(Meta("source", uid="source"), cluster.source_spec))
        for node in cluster.nodes:
            core.snapshot.set_node(node)
        Watch(
            self,
            cluster.pods,
            lambda stored: core.ledger.pod_changed(stored.view),
            lambda uid, last: core.ledger.pod_removed(uid, last and last.view),
            core.ledger.relisting,
            self._synced,
        )
        Watch(
            self,
            cluster.anchors,
            lambda stored: core.anchor.update(decode_object(stored.raw)),
            removed=None,
            synced=self._synced,
        )

    @property
    def serving(self):
        return self.core.serving and not self.ended

    def _synced(self):
        self._unsynced -= 1
        self.core.serving = not self._unsynced
