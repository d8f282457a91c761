"""Whether selectors, tolerations and host ports match."""

import re
from collections.abc import Iterable, Mapping

from berth.kube.objects import (
    ContainerPort,
    LabelSelector,
    Requirement,
    SpreadConstraint,
    Taint,
    Toleration,
)

_INTEGER = re.compile(r"[+-]?[0-9]+")
_ANY_ADDRESS = ("", "0.0.0.0")


def satisfies(requirement: Requirement, value: str | None) -> bool:
    """`value` is that of the requirement's key, or None if the key is missing."""
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case (("Gt" | "Lt") as operator, (bound,)):
            have, limit = _int64(value or ""), _int64(bound)
            if have is not None and limit is not None:
                return have > limit if operator == "Gt" else have < limit
    return False


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def equalities(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def requirements(selector: LabelSelector) -> tuple[Requirement, ...]:
    return equalities(selector.match_labels) + selector.match_expressions


def spread_selector(
    spec: SpreadConstraint, own: Mapping[str, str]
) -> tuple[Requirement, ...] | None:
    """Which pods count beside one with the labels `own`. None selects no pod."""
    # In a pod's spec, the API server has merged matchLabelKeys in, unless it is an older one.
    same = equalities({key: own[key] for key in spec.match_label_keys if key in own})
    return None if spec.label_selector is None else requirements(spec.label_selector) + same


def satisfies_all(wanted: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(satisfies(requirement, labels.get(requirement.key)) for requirement in wanted)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        t.effect in ("", taint.effect)
        and t.key in ("", taint.key)
        and (t.operator == "Exists" or (t.operator in ("", "Equal") and t.value == taint.value))
        for t in tolerations
    )


def ports_collide(a: ContainerPort, b: ContainerPort) -> bool:
    return (a.host_port, a.protocol) == (b.host_port, b.protocol) and (
        a.host_ip == b.host_ip or a.host_ip in _ANY_ADDRESS or b.host_ip in _ANY_ADDRESS
    )
