"""Pauses the pods of live scenarios, keeps their attempts, and tells when they are at rest.

It looks at no pod that lacks a running Scenario's label.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from berth.api.names import SCENARIO
from berth.api.scenarios.results import Usage
from berth.api.scenarios.turns import Heard, Trace
from berth.clock import Clock
from berth.link.v1 import link_pb2 as wire
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.group import Group
from proxy.core.offering.rounds import Round
from proxy.core.pods.source import SourcePod
from proxy.core.scenarios.rest import pod_rests
from proxy.core.scenarios.tracing import trace_targets
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Target

# Per scenario and turn, deflated.
MAX_HEARD_BYTES = 128 * 2**20
_MAX_REMARKS = 20


@dataclass
class Run:
    paused: bool = False
    heard: list[Heard] = field(default_factory=list)
    size: int = 0
    tries: Counter[str] = field(default_factory=Counter)
    remarks: set[str] = field(default_factory=set)


class ScenarioPods:
    def __init__(self, clock: Clock, core: ProxyScheduler) -> None:
        # By the Scenario's UID.
        self.runs: dict[str, Run] = {}
        self._clock = clock
        self._core = core
        core.pods.placing.on_remark = self._remarked

    def follow(self, uid: str, paused: bool) -> None:
        run = self.runs.setdefault(uid, Run())
        self._core.pods.placing.paused, self._core.offering.on_decided = (
            self._is_paused,
            self._decided,
        )
        if run.paused != paused:
            run.paused = paused
            self.reconsider(uid)

    def forget(self, uid: str) -> None:
        if self.runs.pop(uid, None):
            if not self.runs:
                self._core.pods.placing.paused = self._core.offering.on_decided = None
            self.reconsider(uid)

    def reconsider(self, uid: str) -> None:
        """Also makes the writes that could wait, such as why a pod is pending."""
        for tracked in self._pods(uid):
            self._core.pods.reconsider(tracked)

    def traced(self, target: Target, trace: wire.Trace) -> None:
        tracked = self._core.pods.roster.pods.get(trace.pod_uid)
        if tracked and (run := self._run_of(tracked.pod)):
            self._keep(run, target.key, trace.content)

    def at_rest(self, uid: str) -> bool:
        if self._core.offering.paused or self._core.offering.pending()["active"]:
            return False
        tries = self.runs[uid].tries
        return all(pod_rests(self._core, t, tries[t.uid]) for t in self._pods(uid))

    def outcomes(self, uid: str) -> list[tuple[str, bool, str]]:
        return [(t.uid, t.pod.placed, t.applicant.message) for t in self._pods(uid)]

    def usage(self) -> dict[str, Usage]:
        found = {}
        for target in self._core.fleet.targets:
            if room := target.capacity:
                total = {name: round(n) for name, n in sorted(room.allocatable.items())}
                taken = {name: n - round(room.free.get(name, 0)) for name, n in total.items()}
                requested = {name: n for name, n in taken.items() if n}
                link = "Up" if target.link else "Down"
                found[target.key] = Usage(room.nodes, total, requested, link)
        return found

    def _pods(self, uid: str) -> list[Tracked]:
        pods = self._core.pods.roster.pods.values()
        return [tracked for tracked in pods if tracked.pod.metadata.labels.get(SCENARIO) == uid]

    def _run_of(self, pod: SourcePod) -> Run | None:
        return self.runs.get(pod.metadata.labels.get(SCENARIO, ""))

    def _is_paused(self, pod: SourcePod) -> bool:
        run = self._run_of(pod)
        return run is not None and run.paused

    def _remarked(self, pod: SourcePod, remark: str) -> None:
        if (run := self._run_of(pod)) and len(run.remarks) < _MAX_REMARKS:
            run.remarks.add(remark)

    def _decided(
        self, applicant: Applicant, round_: Round, group: Group, chosen: Target | None
    ) -> None:
        if run := self._run_of(applicant.pod):
            uid = applicant.pod.metadata.uid
            run.tries[uid] += 1
            choice = trace_targets(self._core.fleet, round_, group, chosen)
            trace = msgspec.json.encode(Trace(uid, applicant.attempt, choice))
            self._keep(run, "", zlib.compress(trace, 1))

    def _keep(self, run: Run, target: str, content: bytes) -> None:
        run.size += len(content)
        if run.size <= MAX_HEARD_BYTES:
            run.heard.append(Heard(target, self._clock.now(), content))
