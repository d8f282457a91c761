"""Scheduling constraints that speak of virtual nodes: their YAML, and what Berth can honour."""

import operator
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from berth.api import admiralty
from berth.kube.matching import equalities, requirements
from berth.kube.objects import (
    PREFERRED,
    REQUIRED,
    Affinity,
    Fields,
    NodeSelectorTerm,
    PodAffinity,
    PodSpec,
    PreferredNodeTerm,
    Requirement,
    SpreadConstraint,
    Toleration,
)
from berth.settings.config import convert_known
from berth.settings.documents import read_documents

MAX_VALUES = 2000
HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")
_POLICIES = ("Honor", "Ignore")
_SPREAD = "topologySpreadConstraints"


class Constraints(NamedTuple):
    labels: tuple[Requirement, ...] = ()
    # Of each of these, one term must match.
    alternatives: tuple[tuple[NodeSelectorTerm, ...], ...] = ()
    preferred: tuple[PreferredNodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()

    def joined(self, other: "Constraints") -> "Constraints":
        return Constraints._make(map(operator.add, self, other))


class _Written(Fields, frozen=True):
    node_selector: dict[str, str] = {}  # noqa: RUF012
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity = Affinity()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()


def parse_constraints(text: str) -> Constraints:
    """Raises ValueError with the field and the cause."""
    if isinstance(parsed := _parse(text), str):
        raise ValueError(parsed)
    return parsed


# YAML is slow to read, and the pods of a workload all carry the same, good or bad.
@lru_cache(maxsize=1024)
def _parse(text: str) -> Constraints | str:
    try:
        documents = read_documents(text, MAX_VALUES, as_text=True)
        if len(documents) > 1:
            return f"holds {len(documents)} documents, not one"
        document = documents[0] if documents else {}
        if not isinstance(document, dict):
            return "must be YAML with nodeSelector, tolerations, affinity or " + _SPREAD
        written = convert_known(_without_nulls(document), _Written, from_text=True)
        return next(mistakes_in(written), "") or constraints_in(written)
    except ValueError as error:
        return str(error)[:400]


def constraints_in(spec: PodSpec | _Written) -> Constraints:
    """Raises ValueError for what cannot be honoured."""
    affinity = spec.affinity
    for field, rules in (
        ("podAffinity", affinity.pod_affinity),
        ("podAntiAffinity", affinity.pod_anti_affinity),
    ):
        if rules != PodAffinity():
            raise ValueError(
                f"affinity.{field}: Berth cannot apply it to virtual nodes; use {_SPREAD}"
            )
    for field, term in _terms(spec):
        for name in (name for named in term.match_fields for name in named.values):
            if name.startswith(admiralty.NODE_PREFIX):
                raise ValueError(
                    f"{field}.matchFields: {name[:80]} is one of Admiralty's nodes; "
                    f"Berth's are named berth-TARGET"
                )
    required = affinity.node_affinity.required
    return Constraints(
        equalities(spec.node_selector),
        () if required is None else (required.node_selector_terms or (),),
        affinity.node_affinity.preferred,
        spec.tolerations,
        spec.topology_spread_constraints,
    )


def _without_nulls(value: Any) -> Any:
    """A field left empty counts as not given. A label left empty is a mistake."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if not isinstance(value, dict):
        return value
    return {
        key: inner if key in ("nodeSelector", "matchLabels") else _without_nulls(inner)
        for key, inner in value.items()
        if inner is not None
    }


def _terms(spec: PodSpec | _Written) -> Iterator[tuple[str, NodeSelectorTerm]]:
    affinity, parent = spec.affinity.node_affinity, "affinity.nodeAffinity"
    required = affinity.required.node_selector_terms if affinity.required else None
    for index, term in enumerate(required or ()):
        yield f"{parent}.{REQUIRED}.nodeSelectorTerms[{index}]", term
    for index, weighted in enumerate(affinity.preferred):
        yield f"{parent}.{PREFERRED}[{index}].preference", weighted.preference


def mistakes_in(written: PodSpec | _Written) -> Iterator[str]:
    """What an API server would refuse in a pod's spec, for one that it never sees."""
    yield from bad_requirements("nodeSelector", equalities(written.node_selector))
    for field, term in _terms(written):
        yield from bad_requirements(field, term.match_expressions, "Gt", "Lt")
        for named in term.match_fields:
            if named.key != "metadata.name" or named.operator not in ("In", "NotIn"):
                yield f"{field}.matchFields: must be metadata.name, with In or NotIn"
    if not all(1 <= term.weight <= 100 for term in written.affinity.node_affinity.preferred):
        yield f"affinity.nodeAffinity.{PREFERRED}: a weight must be from 1 to 100"
    for index, toleration in enumerate(written.tolerations):
        field = f"tolerations[{index}]"
        yield from _not_among(f"{field}.operator", toleration.operator, ("", "Equal", "Exists"))
        yield from _not_among(f"{field}.effect", toleration.effect, _EFFECTS)
        if toleration.key or toleration.operator != "Exists":
            yield from bad_requirements(field, equalities({toleration.key: toleration.value}))
    for index, spread in enumerate(written.topology_spread_constraints):
        field = f"{_SPREAD}[{index}]"
        if not (1 <= spread.max_skew < 2**31 and 1 <= spread.min_domains < 2**31):
            yield f"{field}: maxSkew and minDomains must be from 1 to {2**31 - 1}"
        yield from _not_among(f"{field}.whenUnsatisfiable", spread.when_unsatisfiable, (HARD, SOFT))
        yield from _not_among(f"{field}.nodeAffinityPolicy", spread.node_affinity_policy, _POLICIES)
        yield from _not_among(f"{field}.nodeTaintsPolicy", spread.node_taints_policy, _POLICIES)
        keys = dict.fromkeys((spread.topology_key, *spread.match_label_keys), "")
        yield from bad_requirements(field, equalities(keys))
        if spread.label_selector:
            yield from bad_requirements(field, requirements(spread.label_selector))


def bad_requirements(field: str, listed: tuple[Requirement, ...], *more: str) -> Iterator[str]:
    for requirement in listed:
        key, operator, values = requirement.key, requirement.operator, requirement.values
        if not _KEY.fullmatch(key):
            yield f"{field}: {key[:80]!r} is not a label's key"
        yield from _not_among(f"{field}: the operator for {key}", operator, _SET_OPERATORS + more)
        for value in values:
            if not _VALUE.fullmatch(value):
                yield f"{field}: {value[:80]!r} is not a label's value"
        if bool(values) == (operator in ("Exists", "DoesNotExist")):
            yield f"{field}: {key} {operator} {'takes no' if values else 'needs'} values"
        if operator in more and not (len(values) == 1 and values[0].isdigit()):
            yield f"{field}: {key} {operator} needs one whole number"


def _not_among(field: str, value: str, allowed: tuple[str, ...]) -> Iterator[str]:
    if value not in allowed:
        yield f"{field}: {value[:80]!r} is not one of {', '.join(filter(None, allowed))}"
