"""Topology spread constraints: the pod's own, or else the defaults."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from berth.api.constraints import HARD, SOFT
from berth.framework.indexes import SelectorIndex
from berth.framework.listers import Change, NodeLister, PodSelector
from berth.framework.plugin import Cycle, Handle, Plugin
from berth.framework.selection import NodeDemands, untolerated
from berth.framework.verdicts import SKIP, Mask, Scores, Skip, Veto
from berth.kube.matching import equalities, satisfies_all, spread_selector
from berth.kube.objects import Object, Pod, Requirement, SpreadConstraint
from berth.settings.config import Section, kubernetes_type

_HOSTNAME = "kubernetes.io/hostname"
_SYSTEM_DEFAULTS = (
    SpreadConstraint(3, _HOSTNAME, SOFT),
    SpreadConstraint(5, "topology.kubernetes.io/zone", SOFT),
)
_REASON = "node(s) didn't match pod topology spread constraints"
Constraints = tuple[SpreadConstraint, ...]


class PodTopologySpreadArgs(Section):
    default_constraints: Annotated[Constraints, kubernetes_type(Constraints)] = ()
    defaulting_type: Literal["System", "List"] = "System"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.default_constraints and self.defaulting_type != "List":
            raise ValueError("defaultConstraints needs defaultingType: List")
        for spec in self.default_constraints:
            if (
                spec.label_selector
                or spec.max_skew < 1
                or spec.when_unsatisfiable not in (HARD, SOFT)
            ):
                raise ValueError(
                    f"a default constraint needs a maxSkew from 1, a whenUnsatisfiable of {HARD} "
                    f"or {SOFT}, and no labelSelector"
                )
        return self


class _Constraint(NamedTuple):
    spec: SpreadConstraint
    # None selects no pod. So, in counting, does an empty one.
    labels: tuple[Requirement, ...] | None


class _Scoring(NamedTuple):
    scores: Scores
    # The feasible rows that have the labels.
    rated: Mask
    alike_on_node: Any


class PodTopologySpread(Plugin[NodeLister]):
    name = "PodTopologySpread"
    weight = 2
    args_model = PodTopologySpreadArgs
    wakes_on = frozenset({Change.POD_ADDED, Change.POD_REMOVED, Change.SERVICE})

    def __init__(self, args: PodTopologySpreadArgs, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        self._system_defaults = args.defaulting_type == "System"
        self._defaults = _SYSTEM_DEFAULTS if self._system_defaults else args.default_constraints
        self._services: dict[str, SelectorIndex[tuple[str, tuple[Requirement, ...]]]] = {}
        self.snapshot.objects.add_listener(Change.SERVICE, self._service_changed)

    def pre_filter(self, pod: Pod) -> tuple[_Constraint, ...]:
        specs, own = pod.spec.topology_spread_constraints, pod.metadata.labels
        return tuple(_Constraint(spec, spread_selector(spec, own)) for spec in specs)

    def filter(self, pod: Pod, state: tuple[_Constraint, ...]) -> Iterator[Veto]:
        if not (constraints := self._in_force(pod, state, HARD)):
            return
        labelled = self._labelled(constraints)
        yield Veto(f"{_REASON} (missing required label)", ~labelled)
        for constraint in constraints:
            spec, domains = constraint.spec, self.snapshot.domains(constraint.spec.topology_key)
            counted = labelled & self._included(pod, spec)
            # A reservation that then loses would leave the skew too large.
            alike = domains.totals(self._alike(pod, constraint, with_tentative=False) * counted)
            least = 0
            if counted.any() and (
                spec.min_domains == 1 or len(np.unique(domains.codes[counted])) >= spec.min_domains
            ):
                least = alike[counted].min()
            itself = constraint.labels is not None and satisfies_all(
                constraint.labels, pod.metadata.labels
            )
            yield Veto(_REASON, (alike > least + spec.max_skew - itself) & labelled, True)

    def pre_score(
        self, cycle: Cycle, state: tuple[_Constraint, ...], feasible: Mask
    ) -> Skip | None:
        nodes, pod = self.snapshot, cycle.template.pod
        if not (constraints := self._in_force(pod, state, SOFT)):
            cycle.notes.pop(self.name, None)
            return SKIP
        # The system's defaults spread over hosts even where nodes have no zone.
        labelled = (
            self._labelled(constraints) if state or not self._system_defaults else nodes.present
        )
        rated = feasible & labelled
        scores = np.zeros(len(rated))
        for constraint in constraints:
            spec, domains = constraint.spec, nodes.domains(constraint.spec.topology_key)
            on_node = alike = self._alike(pod, constraint, with_tentative=True)
            if spec.topology_key == _HOSTNAME:
                size = np.count_nonzero(rated)
            else:
                size = np.count_nonzero(np.bincount(domains.codes[rated]))
                alike = domains.totals(alike * (labelled & self._included(pod, spec)))
            scores += (alike * math.log(size + 2) + (spec.max_skew - 1)) * domains.labelled
        cycle.notes[self.name] = _Scoring(np.floor(scores + 0.5), rated, on_node)
        return None

    def score(self, cycle: Cycle, state: object) -> Scores | float:
        """Lower is better."""
        scoring: _Scoring | None = cycle.notes.get(self.name)
        return scoring.scores if scoring else 0.0

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        rated = cycle.notes[self.name].rated
        if not rated.any():
            return 0.0
        least, most = scores[rated].min(), scores[rated].max()
        result: Scores = rated * (np.floor(100 * (most + least - scores) / most) if most else 100.0)
        return result

    def comparable_score(self, cycle: Cycle, score: float, row: int) -> float:
        # Taken out, since the arrays are too large to keep with each reservation.
        scoring = cycle.notes.pop(self.name, None)
        return 100 / (1 + int(scoring.alike_on_node[row])) if scoring else 100.0

    def _in_force(self, pod: Pod, own: tuple[_Constraint, ...], kind: str) -> list[_Constraint]:
        """A delegate has no ReplicaSet, so only Services say which pods the defaults spread."""
        if not own and (services := self._services.get(pod.metadata.namespace)):
            labels = {r for _, selector in services.matching(pod.metadata.labels) for r in selector}
            ordered = tuple(sorted(labels, key=lambda requirement: requirement.key))
            own = tuple(_Constraint(spec, ordered) for spec in self._defaults if ordered)
        return [constraint for constraint in own if constraint.spec.when_unsatisfiable == kind]

    def _labelled(self, constraints: list[_Constraint]) -> Mask:
        rows = self.snapshot.present
        for constraint in constraints:
            rows = rows & self.snapshot.domains(constraint.spec.topology_key).labelled
        return rows

    def _included(self, pod: Pod, spec: SpreadConstraint) -> Mask:
        nodes = self.snapshot
        honours = spec.node_affinity_policy == "Honor"
        rows = NodeDemands.of(pod).rows(nodes) if honours else nodes.present
        if spec.node_taints_policy == "Honor":
            for barred in untolerated(nodes, pod.spec.tolerations).values():
                rows = rows & ~barred
        return rows

    def _alike(self, pod: Pod, constraint: _Constraint, *, with_tentative: bool) -> Any:
        if not constraint.labels:
            return np.zeros(len(self.snapshot.present), np.int32)
        namespaces = frozenset([pod.metadata.namespace])
        return self.snapshot.count_pods(
            PodSelector(namespaces, constraint.labels, False, with_tentative)
        )

    def _service_changed(self, old: Object | None, new: Object | None) -> None:
        for service, present in ((old, False), (new, True)):
            if service and (selector := equalities(service.spec.get("selector") or {})):
                index = self._services.setdefault(service.metadata.namespace, SelectorIndex())
                (index.add if present else index.remove)(
                    (service.metadata.name, selector), selector
                )
