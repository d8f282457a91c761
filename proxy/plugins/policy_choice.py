"""Which targets a policy selects, and how it scores them."""

from collections import Counter
from collections.abc import Sequence, Set

from berth.api.constraints import HARD
from berth.api.kinds import is_measured
from berth.api.policy import Judgement, PolicySpec, PreferredTerm, Spread, Term
from berth.framework.listers import TargetInfo
from berth.kube.matching import satisfies
from proxy.plugins.target_filters import untolerated


def judge(
    spec: PolicySpec, targets: Sequence[TargetInfo], held: Set[str], wall: float
) -> dict[str, Judgement]:
    """By target key. `held` has the keys that were selected before."""
    keeps = held if spec.placement_type == "PickN" else frozenset()
    against = {t.key: _objection(spec, t, t.key in keeps, wall) for t in targets}
    qualified = [target for target in targets if not against[target.key]]
    scores = dict.fromkeys((target.key for target in qualified), 0.0)
    for term in spec.affinity.cluster_affinity.preferred:
        for key, points in _points(term, qualified).items():
            scores[key] += points
    if spec.placement_type == "PickN":
        picked = _pick(spec, qualified, scores, held)
        full = f"numberOfClusters is {spec.number_of_clusters}, and others were picked"
        against |= {key: full for key in scores if key not in picked}
    return {
        key: Judgement(not reason, reason or f"selected by {spec.placement_type}", scores.get(key))
        for key, reason in against.items()
    }


def domain(spread: Spread, target: TargetInfo) -> str | None:
    return target.labels.get(spread.topology_key) if spread.topology_key else target.key


def _objection(spec: PolicySpec, target: TargetInfo, kept: bool, wall: float) -> str:
    if spec.cluster_names and target.name not in spec.cluster_names:
        return "not in clusterNames"
    if reason := untolerated(target, spec.tolerated):
        return reason
    if required := spec.affinity.cluster_affinity.required:
        # After a restart, a choice must outlast the wait for the target's first report.
        unknown_passes = kept and not target.measured
        reasons = [_mismatch(t, target, unknown_passes) for t in required.cluster_selector_terms]
        if all(reasons):
            return "fails the required affinity: " + "; ".join(list(dict.fromkeys(reasons))[:3])
    for spread in spec.topology_spread_constraints:
        if spread.when_unsatisfiable == HARD and domain(spread, target) is None:
            return f"lacks the label {spread.topology_key} to spread by"
    return _unfit_to_pick(spec, target, kept, wall) if spec.placement_type == "PickN" else ""


def _unfit_to_pick(spec: PolicySpec, target: TargetInfo, kept: bool, wall: float) -> str:
    if target.cordoned:
        return "its virtual node is cordoned"
    if kept:
        return "lost for longer than its failoverAfter" if wall >= target.given_up_at else ""
    unready = target.problem or (spec.reads_capacity and not target.measured)
    return "not ready" if unready else ""


def _mismatch(term: Term, target: TargetInfo, unknown_passes: bool = False) -> str:
    """It names no present value, so that it changes only when the verdict does."""
    for label in term.label_selector.requirements:
        if not satisfies(label, target.labels.get(label.key)):
            return f"label {label.key} {label.operator} {','.join(label.values)[:80]}".rstrip()
    for wanted in term.property_selector.match_expressions:
        value = target.property_value(wanted.name)
        if value is None and not (unknown_passes and is_measured(wanted.name)):
            return f"it has no property {wanted.name}"
        if value is not None and not wanted.holds_for(value):
            return f"property {wanted.name} {wanted.operator} {wanted.values[0]:.15g}"
    return ""


def _points(term: PreferredTerm, targets: Sequence[TargetInfo]) -> dict[str, float]:
    matching = [target for target in targets if not _mismatch(term.preference, target)]
    if not (sorter := term.preference.property_sorter):
        return {target.key: term.weight for target in matching}
    sign = 1 if sorter.sort_order == "Descending" else -1
    values = {
        target.key: sign * value
        for target in matching
        if (value := target.property_value(sorter.name)) is not None
    }
    worst, best = min(values.values(), default=0), max(values.values(), default=0)
    if best == worst:
        return {}
    return {key: term.weight * (value - worst) / (best - worst) for key, value in values.items()}


def _pick(
    spec: PolicySpec, qualified: Sequence[TargetInfo], scores: dict[str, float], held: Set[str]
) -> set[str]:
    """Those it has already, then one from the domain that has fewest, then the best."""
    spreads = spec.topology_spread_constraints
    taken: Counter[tuple[Spread, str | None]] = Counter()

    def order(target: TargetInfo) -> tuple[bool, int, float, str]:
        crowding = sum(taken[spread, domain(spread, target)] for spread in spreads)
        return target.key not in held, crowding, -scores[target.key], target.key

    left = list(qualified)
    for _ in range(min(spec.number_of_clusters or 0, len(left))):
        left.remove(best := min(left, key=order))
        taken.update((spread, domain(spread, best)) for spread in spreads)
    return scores.keys() - {target.key for target in left}
