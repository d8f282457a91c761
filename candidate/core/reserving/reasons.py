"""Sums up why the filters left a pod no node."""

import numpy as np

from berth.framework.profile import Filtered
from berth.framework.verdicts import Mask, Refusal

_MAX_CAUSES = 12


def lacking(filtered: Filtered, present: Mask) -> str:
    """A resource of which no node has enough free, if there is one."""
    vetoes = (veto for _, vetoes in filtered.vetoes for veto in vetoes)
    return next((veto.lacks for veto in vetoes if veto.lacks and veto.rows[present].all()), "")


def no_node(filtered: Filtered, present: Mask) -> Refusal:
    """In kube-scheduler's words: "0/N nodes are available", and the commonest causes."""
    if not (nodes := int(present.sum())):
        return Refusal("the cluster has no nodes")
    rows: dict[str, Mask] = {}
    for cause in filtered.causes(present):
        rows[cause.reason] = rows.get(cause.reason, cause.rows) | cause.rows
    counts = {reason: int(np.count_nonzero(mask)) for reason, mask in rows.items()}
    commonest = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MAX_CAUSES])
    causes = ", ".join(f"{commonest[reason]} {reason}" for reason in sorted(commonest))
    return Refusal(f"0/{nodes} nodes are available: {causes}", counts=commonest)
