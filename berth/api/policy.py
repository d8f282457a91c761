"""The PlacementPolicy resource, with Fleet's field names, and what plugins see of one."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from berth.api.constraints import HARD, bad_requirements
from berth.api.kinds import Condition, Kind, Model, is_measured
from berth.api.names import DNS_LABEL, PROXY_SCHEDULER
from berth.kube import objects
from berth.kube.matching import equalities
from berth.settings.numbers import Quantity

MAX_TERMS = 32
MAX_NAMES = 1000
_COMPARISONS = {
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Eq": operator.eq,
    "Ne": operator.ne,
    "Lt": operator.lt,
    "Le": operator.le,
}
_PROPERTY = "nodes, free.RESOURCE, allocatable.RESOURCE, or a key of the Target's spec.properties."

TargetName = Annotated[str, Field(pattern=DNS_LABEL)]


class _Strict(Model):
    # A field of a newer CRD may be one that forbids.
    model_config = ConfigDict(extra="forbid")


def _check_labels(what: str, requirements: tuple[objects.Requirement, ...]) -> None:
    if mistake := next(bad_requirements(what, requirements), ""):
        raise ValueError(mistake)


class LabelRequirement(_Strict):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = Field(default=(), max_length=MAX_NAMES)


class LabelSelector(_Strict):
    match_labels: dict[str, str] = Field(default={}, max_length=MAX_TERMS)
    match_expressions: tuple[LabelRequirement, ...] = Field(default=(), max_length=MAX_TERMS)

    @cached_property
    def requirements(self) -> tuple[objects.Requirement, ...]:
        listed = (objects.Requirement(e.key, e.operator, e.values) for e in self.match_expressions)
        return (*equalities(self.match_labels), *listed)

    @model_validator(mode="after")
    def _valid(self) -> Self:
        _check_labels("a requirement", self.requirements)
        return self


class PropertyRequirement(_Strict):
    name: str = Field(description=_PROPERTY, min_length=1, max_length=317)
    operator: Literal["Gt", "Ge", "Eq", "Ne", "Lt", "Le"]
    values: tuple[Quantity, ...] = Field(min_length=1, max_length=1)

    def holds_for(self, value: float) -> bool:
        return bool(_COMPARISONS[self.operator](value, self.values[0]))


class PropertySelector(_Strict):
    match_expressions: tuple[PropertyRequirement, ...] = Field(default=(), max_length=MAX_TERMS)


class PropertySorter(_Strict):
    name: str = Field(description=_PROPERTY, min_length=1, max_length=317)
    sort_order: Literal["Ascending", "Descending"] = Field(
        description="Ascending gives the whole weight to the lowest value, and none to the highest."
    )


class Term(_Strict):
    label_selector: LabelSelector = LabelSelector()
    property_selector: PropertySelector = PropertySelector()


class SortingTerm(Term):
    property_sorter: PropertySorter | None = None


class RequiredTerms(_Strict):
    cluster_selector_terms: tuple[Term, ...] = Field(
        description="A target must match one of these.", min_length=1, max_length=MAX_TERMS
    )


class PreferredTerm(_Strict):
    weight: int = Field(ge=-100, le=100)
    preference: SortingTerm


class ClusterAffinity(_Strict):
    required: RequiredTerms | None = Field(
        default=None, alias="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: tuple[PreferredTerm, ...] = Field(
        default=(),
        alias="preferredDuringSchedulingIgnoredDuringExecution",
        description="The weights of the terms that a target matches are its score. The highest "
        "fills first.",
        max_length=MAX_TERMS,
    )


class Affinity(_Strict):
    cluster_affinity: ClusterAffinity = ClusterAffinity()


class Spread(_Strict):
    max_skew: int = Field(1, ge=1, le=2**31 - 1)
    topology_key: str = Field("", description="A label of targets. Without it, each is a domain.")
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if self.topology_key:
            _check_labels("topologyKey", equalities({self.topology_key: ""}))
        return self


class Toleration(_Strict):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["NoSchedule"] = "NoSchedule"

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("Exists takes no value")
        if self.operator == "Equal" and not self.key:
            raise ValueError("needs a key, or the operator Exists")
        return self


class Weight(_Strict):
    cluster_name: TargetName
    weight: int = Field(ge=0, le=1_000_000)


class PolicySpec(_Strict):
    placement_type: Literal["PickAll", "PickN", "PickFixed"] = Field(
        "PickAll", description="Which of the targets that qualify are used. PickAll by default."
    )
    number_of_clusters: int | None = Field(
        default=None, description="For PickN.", ge=0, le=MAX_NAMES
    )
    cluster_names: tuple[TargetName, ...] = Field(
        default=(), description="For PickFixed.", max_length=MAX_NAMES
    )
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = Field(
        default=(), description="Of the taints in a Target's spec.", max_length=MAX_TERMS
    )
    topology_spread_constraints: tuple[Spread, ...] = Field(
        default=(),
        description="Spreads each workload's pods over the selected targets.",
        max_length=8,
    )
    weights: tuple[Weight, ...] = Field(
        default=(),
        description="Each target's share of a workload's pods. Others take only the overflow.",
        max_length=MAX_NAMES,
    )

    @model_validator(mode="after")
    def _valid(self) -> Self:
        for kind, name, given in (
            ("PickN", "numberOfClusters", self.number_of_clusters is not None),
            ("PickFixed", "clusterNames", bool(self.cluster_names)),
        ):
            if given != (self.placement_type == kind):
                cause = "needs placementType" if given else "is required for"
                raise ValueError(f"{name} {cause} {kind}")
        if len(self.weight_by_name) < len(self.weights):
            raise ValueError("weights names a target twice")
        return self

    @cached_property
    def weight_by_name(self) -> dict[str, int]:
        return {entry.cluster_name: entry.weight for entry in self.weights}

    @cached_property
    def tolerated(self) -> tuple[objects.Toleration, ...]:
        return tuple(objects.Toleration(t.key, t.operator, t.value) for t in self.tolerations)

    @cached_property
    def limits_skew(self) -> bool:
        return any(s.when_unsatisfiable == HARD for s in self.topology_spread_constraints)

    @cached_property
    def reads_capacity(self) -> bool:
        return any(map(is_measured, self.property_names()))

    def property_names(self) -> Iterator[str]:
        affinity = self.affinity.cluster_affinity
        preferences = [term.preference for term in affinity.preferred]
        required = affinity.required.cluster_selector_terms if affinity.required else ()
        for term in (*required, *preferences):
            yield from (wanted.name for wanted in term.property_selector.match_expressions)
        yield from (term.property_sorter.name for term in preferences if term.property_sorter)


class ClusterScore(Model):
    affinity_score: int


class TargetCluster(Model):
    cluster_name: str
    selected: bool
    cluster_score: ClusterScore | None = None
    reason: str


class PolicyStatus(Model):
    conditions: list[Condition] | None = Field(
        default=None, description="Ready says whether the policy has the targets that it asks for."
    )
    snapshot: str | None = Field(
        default=None, description="NAME-GENERATION, as new pods will name it."
    )
    target_clusters: list[TargetCluster] | None = Field(
        default=None,
        description="Each target that serves the namespace. PickN keeps its choice here.",
    )


PLACEMENT_POLICY = Kind(
    "PlacementPolicy",
    "Which targets the pods that name it in berth.dev/policy may use, and which they prefer.",
    True,
    PROXY_SCHEDULER,
    PolicySpec,
    PolicyStatus,
)


class Judgement(NamedTuple):
    selected: bool
    reason: str
    # None if the target does not qualify.
    score: float | None = None


@dataclass(frozen=True)
class Policy:
    """One snapshot of a policy, and what it makes of the targets as they are."""

    snapshot: str
    spec: PolicySpec
    # Why it holds all its pods, if it does. Its spec is then empty.
    problem: str = ""
    # By target key.
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    # Picked by PickN, and not used until the status has it, from where a restart reads it.
    unrecorded: frozenset[str] = frozenset()
    # Likely mistakes, which hold no pod.
    remarks: tuple[str, ...] = ()

    def selects(self, key: str) -> bool:
        return key in self.judgements and self.judgements[key].selected

    def objection(self, key: str) -> str:
        """Why no pod may go to the target, if none may."""
        if not (judgement := self.judgements.get(key)):
            return "not judged yet"
        if key in self.unrecorded:
            return "picked, and waiting for the policy's status to record that"
        return "" if judgement.selected else judgement.reason
