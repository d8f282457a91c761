"""Likely mistakes that hold no pod, for its events and for a policy's status."""

from collections.abc import Iterable, Iterator, Sequence

from berth.api import names
from berth.api.kinds import is_measured
from berth.api.policy import PolicySpec
from berth.api.wishes import Wishes, label_remarks
from berth.kube.objects import Meta
from proxy.core.targets.fleet import Fleet, Target

_LISTED = 5


def on_pod(pod: Meta, wishes: Wishes, fleet: Fleet) -> list[str]:
    remarks = label_remarks(pod.labels)
    if wishes.prefer or wishes.targets:
        targets = [target for target in fleet.targets if target.serves(pod.namespace)]
        remarks += _unknown(names.PREFER, wishes.prefer, targets)
        remarks += _unknown(names.TARGETS, wishes.targets or (), targets)
    if wishes.policy:
        policy = fleet.policy(pod.namespace, wishes.policy)
        remarks += (f"policy {wishes.policy}: {remark}" for remark in policy.remarks)
    return remarks


def on_policy(spec: PolicySpec, targets: Sequence[Target]) -> tuple[str, ...]:
    lacking = {n for n in spec.property_names() if not any(_may_have(t, n) for t in targets)}
    return (
        *_unknown("clusterNames", spec.cluster_names, targets),
        *_unknown("weights", spec.weight_by_name, targets),
        *([f"no target has the property {_some(lacking)}"] if lacking and targets else ()),
    )


def _unknown(field: str, named: Iterable[str], targets: Sequence[Target]) -> Iterator[str]:
    if unknown := set(named) - {target.name for target in targets}:
        yield f"{field}: no Target or ClusterTarget is named {_some(unknown)}"


def _may_have(target: Target, name: str) -> bool:
    if not is_measured(name):
        return target.property_value(name) is not None
    resource = name.partition(".")[2]
    return name == "nodes" or target.capacity is None or resource in target.capacity.allocatable


def _some(found: set[str]) -> str:
    listed = ", ".join(name[:80] for name in sorted(found)[:_LISTED])
    return listed + (f" or {len(found) - _LISTED} more" if len(found) > _LISTED else "")
