"""Finds the best node for an admitted pod, or the reasons why there is none."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from berth.framework.plugin import Cycle
from berth.framework.verdicts import Refusal
from candidate.core.admission import Admitted
from candidate.core.snapshot import Snapshot

_MAX_CAUSES = 12


class Fit(NamedTuple):
    row: int
    score: float


def best_node(
    snapshot: Snapshot, admitted: Admitted, cycle: Cycle, avoid: Iterable[str] = ()
) -> Fit | Refusal:
    profile, template = admitted.profile, admitted.template
    if template.refusal:
        return profile.post_filter(template, template.refusal)
    filtered = profile.filter(template, snapshot.present)
    feasible = filtered.feasible
    if not feasible.any():
        counts: dict[str, int] = {}
        for reason, rows in filtered.causes(snapshot.present):
            counts[reason] = counts.get(reason, 0) + int(np.count_nonzero(rows))
        return profile.post_filter(template, _no_node(int(snapshot.present.sum()), counts))
    if avoided := [row for row in map(snapshot.row_of, avoid) if row is not None]:
        others = feasible & ~snapshot.mask(avoided)
        feasible = others if others.any() else feasible
    ranking = profile.rank(cycle, feasible)
    row = int(ranking.totals.argmax())
    return Fit(row, ranking.absolute(row))


def _no_node(nodes: int, counts: dict[str, int]) -> Refusal:
    if not nodes:
        return Refusal("the cluster has no nodes")
    commonest = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MAX_CAUSES])
    causes = ", ".join(f"{commonest[reason]} {reason}" for reason in sorted(commonest))
    return Refusal(f"0/{nodes} nodes are available: {causes}", counts=commonest)
