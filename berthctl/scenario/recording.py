"""Builds a scenario's status from what happens to the source's pods."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import version

from berth.api.decision import read_decision
from berth.api.names import DECISION, PLACED_ON, VIRTUAL_NODE
from berth.api.scenarios import results
from berth.api.scenarios.results import PodEvent, PodResult, ScheduleResult, Usage
from berth.api.scenarios.spec import SOURCE_CLUSTER, Operation, Scenario
from berth.kube.footprint import footprint
from berth.kube.objects import Json, Node, Pod, find_condition
from berth.kube.quantity import amounts
from berthctl.scenario import plan
from berthctl.scenario.expectations import judge, stray

_NOT_TRIED = "not tried yet"
_MAX_NOTES = 1000
_MAX_REASON = 300


class Recorder:
    """Each `now` is in seconds from the start of the run."""

    def __init__(self, *, decisions: bool = True) -> None:
        self.result = results.Result(version("berth-scheduler"))
        progress = results.StepStatus(results.Step(0, 0), "Operating")
        self.status = results.Status("Pending", progress, self.result)
        # The places in result.pods of those that exist, by UID.
        self.indexes: dict[str, int] = {}
        self._decisions = decisions
        self._attempts: dict[str, list[ScheduleResult]] = {}
        self._waits: list[float] = []
        self._done = False
        self._expected: list[Operation] = []

    @property
    def step(self) -> results.Step:
        return self.status.step_status.step

    def begin_step(self, major: int) -> None:
        self.status.phase = "Running"
        self.status.step_status = results.StepStatus(results.Step(major, 0), "Operating")

    def enter(self, phase: results.StepPhase) -> None:
        self.status.step_status.phase = phase

    def note(self, text: str) -> None:
        if len(self.result.notes) < _MAX_NOTES and text not in self.result.notes:
            self.result.notes.append(text)

    def operated(self, operation: Operation, now: float) -> None:
        clusters = plan.as_range(operation.cluster, operation.cluster_replicas)
        what = results.OperationEvent(operation.verb, clusters, plan.summary(operation))
        self._add(results.Event(operation.id, self.step, round(now, 6), what))

    def attempted(self, uid: str, attempt: ScheduleResult) -> None:
        attempt.step = self.step
        self._attempts.setdefault(uid, []).append(attempt)

    def pod_changed(self, pod: Pod, now: float) -> bool:
        """True if its state or its place has changed."""
        meta, pods = pod.metadata, self.result.pods
        index = self.indexes.setdefault(meta.uid, len(pods))
        if index == len(pods):
            pods.append(PodResult(meta.namespace, meta.name, "Pending", self.step, round(now, 6)))
        record = pods[index]
        before = (record.state, record.target, record.node, record.message)
        _update(record, pod)
        if before == (record.state, record.target, record.node, record.message):
            return False
        if self._decisions and DECISION in meta.annotations:
            record.decision = read_decision(meta)
        self.status.step_status.step = results.Step(self.step.major, self.step.minor + 1)
        if record.node and record.wait is None:
            record.bound_at, record.wait = self.step, round(now - record.created_time, 6)
            self._waits.append(record.wait)
        kind = {"Placed": "pod_scheduled", "Pending": "pod_unscheduled"}.get(record.state)
        self._pod_event(kind or "pod_ended", meta.uid, now)
        return before[:3] != (record.state, record.target, record.node)

    def pod_removed(self, uid: str, now: float) -> None:
        if uid in self.indexes:
            self._pod_event("pod_removed", uid, now)
            self.result.pods[self.indexes.pop(uid)].deleted = True

    def end_step(self, step: plan.Step, now: float, clusters: dict[str, Usage]) -> None:
        """Judges its expectations too. The caller has recorded its other operations and waits."""
        for uid in list(self._attempts):
            if uid in self.indexes and self.result.pods[self.indexes[uid]].state == "Pending":
                self._pod_event("pod_unscheduled", uid, now)
        pods = [self.result.pods[index] for index in self.indexes.values()]
        placed = Counter(pod.target for pod in pods if pod.state == "Placed")
        pending = Counter(pod.reason or _NOT_TRIED for pod in pods if pod.state == "Pending")
        self.result.steps.append(
            results.StepSummary(
                step.major,
                round(now, 6),
                clusters,
                dict(sorted(placed.items())),
                dict(pending.most_common()),
                sum_up_waits(self._waits),
            )
        )
        self._waits = []
        for operation in step.expectations:
            self.operated(operation, now)
            self.result.expectations.append(judge(operation, pods))
            self._expected.append(operation)
        if step.done:
            self.operated(step.done, now)
            self._done = True
        self.enter("Finished")

    def fail(self, message: str) -> None:
        self.status.phase, self.status.message = "Failed", message

    def finish(self) -> results.Status:
        if self.status.phase == "Failed":
            return self.status
        targets = {name for step in self.result.steps for name in step.clusters}
        targets.update(pod.target for pod in self.result.pods)
        if mistake := next(filter(None, (stray(o, targets) for o in self._expected)), None):
            self.fail(mistake)
        elif unmet := [finding for finding in self.result.expectations if not finding.met]:
            more = f" (and {len(unmet) - 1} more)" if unmet[1:] else ""
            self.fail(f"{plan.label_of(unmet[0].id)}: {unmet[0].message}{more}")
        else:
            self.status.phase = "Succeeded" if self._done else "Paused"
        return self.status

    def _pod_event(self, kind: str, uid: str, now: float) -> None:
        index = self.indexes[uid]
        pod = self.result.pods[index]
        place = f"{pod.target}/{pod.node}" if pod.node else ""
        attempts = self._attempts.pop(uid, [])
        what = PodEvent(f"{pod.namespace}/{pod.name}", index, place, pod.message, attempts)
        number = len(self.result.timeline.get(self.step.major, ()))
        event = results.Event(f"{self.step.major}.{number}", self.step, round(now, 6))
        setattr(event, kind, what)
        self._add(event)

    def _add(self, event: results.Event) -> None:
        self.result.timeline.setdefault(self.step.major, []).append(event)


def _update(record: PodResult, pod: Pod) -> None:
    place, status = pod.metadata.annotations.get(PLACED_ON), pod.status
    if place is None and pod.spec.node_name:
        place = f"{SOURCE_CLUSTER}/{pod.spec.node_name}"
    record.labels = pod.metadata.labels
    record.target, _, record.node = (place or "").rpartition("/")
    if status.finished:
        record.state = "Failed" if status.phase == "Failed" else "Succeeded"
        record.reason, record.message = status.reason, status.message
    elif record.node:
        record.state, record.reason, record.message = "Placed", "", ""
    else:
        message = find_condition(status.conditions, "PodScheduled").get("message", "")
        record.state, record.reason, record.message = "Pending", short_reason(message), message


@lru_cache(maxsize=256)
def short_reason(message: str) -> str:
    """The causes in a pod's message, without the targets that gave them and the counts."""
    if re.match(r"0/\d+ nodes", message):
        # kube-scheduler goes on about its PostFilter plugins.
        message = message.partition(". ")[0]
    message = re.sub(r"^0/\d+ targets are available\. ", "", message)
    causes: set[str] = set()
    for answer in re.split(r"(?:^|(?<=\.) )[-a-z0-9./]+: ", message):
        nodes, _, listed = answer.rstrip(". ").partition(" nodes are available: ")
        causes.update(re.split(r"(?:^|, )\d+ ", listed) if listed else [nodes])
    return "; ".join(sorted(causes - {""}))[:_MAX_REASON]


def sum_up_waits(waits: Iterable[float]) -> results.Waits | None:
    if not (ordered := sorted(waits)):
        return None
    ranks = (math.ceil(share * len(ordered)) - 1 for share in (0.5, 0.9, 0.99, 1))
    return results.Waits(len(ordered), *(ordered[rank] for rank in ranks))


def usage_of(nodes: Iterable[Node], pods: Iterable[Pod], link: str = "") -> Usage:
    real = {n.metadata.name: n for n in nodes if VIRTUAL_NODE not in n.metadata.labels}
    allocatable: Counter[str] = Counter()
    requested: Counter[str] = Counter()
    for node in real.values():
        allocatable.update(amounts(node.status.allocatable))
    for pod in pods:
        if pod.spec.node_name in real and not pod.status.finished:
            requested.update(footprint(pod).requests)
    return Usage(
        len(real), dict(sorted(allocatable.items())), dict(sorted(requested.items())), link
    )


def as_document(scenario: Scenario, status: results.Status) -> Json:
    """For msgspec to encode."""
    document = scenario.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
    return document | {"status": status}
