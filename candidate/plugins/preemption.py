"""Hands a pod over where preempting would make room. The target's scheduler picks the victims."""

import numpy as np

from berth.framework.indexes import RowCounts
from berth.framework.listers import NodeLister, Occupant
from berth.framework.plugin import Handle, Plugin, Trial
from berth.framework.verdicts import Handover, Prospect, Refusal
from berth.kube.footprint import footprint
from berth.kube.objects import Pod
from berth.settings.config import Section

# Of the nodes where the requests would fit, this many get the full filters.
_MAX_TRIALS = 100


class DefaultPreemptionArgs(Section):
    without_effect = frozenset({"minCandidateNodesPercentage", "minCandidateNodesAbsolute"})


class DefaultPreemption(Plugin[NodeLister]):
    name = "DefaultPreemption"
    args_model = DefaultPreemptionArgs

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        # By priority, then by resource.
        self._held: dict[int, dict[str, RowCounts]] = {}
        self.snapshot.add_indexer(self._index)

    def may_help(self, pod: Pod) -> bool:
        priority, never = pod.spec.priority, pod.spec.preemption_policy == "Never"
        return not never and min(self._held, default=priority) < priority

    def post_filter(self, pod: Pod, refusal: Refusal, trial: Trial | None) -> Handover | None:
        if not trial or not self.may_help(pod):
            return None
        priority = pod.spec.priority
        lower = [held for level, held in self._held.items() if level < priority]
        size = len(trial.hopeful)
        victims = sum(held["pods"].array(size) for held in lower)
        rows = trial.hopeful & (victims > 0)
        for resource, wanted in footprint(pod).requests.items():
            freed = sum(held[resource].array(size) for held in lower if resource in held)
            rows &= self.snapshot.free(resource) + freed >= wanted
        for row in np.flatnonzero(rows)[:_MAX_TRIALS].tolist():
            if trial.fits_without(row, lambda other: _is_victim(other, priority)):
                return Handover("it must preempt pods of lower priority", Prospect.PREEMPTS, row)
        return None

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        if occupant.tentative:
            return
        held = self._held.setdefault(occupant.priority, {})
        for resource, amount in occupant.footprint.requests.items():
            if resource not in held:
                held[resource] = RowCounts(np.int64)
            held[resource].add(row, sign * amount)
        if not held["pods"].total:
            del self._held[occupant.priority]


def _is_victim(other: Occupant, priority: int) -> bool:
    # A reservation is soon released or committed, and the pod is looked at again then.
    return other.priority < priority and not other.tentative
