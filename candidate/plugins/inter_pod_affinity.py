"""Affinity and anti-affinity between pods: the incoming pod's, and that of those already there."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from berth.framework.indexes import RowCounts, SelectorIndex
from berth.framework.listers import Change, NodeLister, Occupant, PodSelector
from berth.framework.plugin import Cycle, Handle, Plugin
from berth.framework.verdicts import Mask, Scores, Veto
from berth.kube.matching import requirements, satisfies_all
from berth.kube.objects import Affinity, Pod, PodAffinityTerm, Requirement
from berth.settings.config import Section

Labels = tuple[Requirement, ...]
_NO_AFFINITY = Affinity()


class InterPodAffinityArgs(Section):
    hard_pod_affinity_weight: Annotated[int, Field(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _Term(NamedTuple):
    topology_key: str
    labels: Labels
    namespaces: frozenset[str]
    namespace_labels: Labels | None
    # Negative for anti-affinity. 0 for a required term.
    weight: int


class _Terms(NamedTuple):
    attracting: tuple[_Term, ...]
    repelling: tuple[_Term, ...]
    preferred: tuple[_Term, ...]

    @classmethod
    def of(cls, affinity: Affinity, namespace: str) -> "_Terms":
        near, far = affinity.pod_affinity, affinity.pod_anti_affinity
        return cls(
            tuple(_term(spec, namespace) for spec in near.required),
            tuple(_term(spec, namespace) for spec in far.required),
            tuple(
                _term(spec.pod_affinity_term, namespace, sign * spec.weight)
                for sign, rules in ((1, near), (-1, far))
                for spec in rules.preferred
            ),
        )


def _term(spec: PodAffinityTerm, own_namespace: str, weight: int = 0) -> _Term:
    selector, by_labels = spec.label_selector, spec.namespace_selector
    return _Term(
        spec.topology_key,
        # A missing selector matches nothing.
        (Requirement("", "In"),) if selector is None else requirements(selector),
        frozenset(spec.namespaces or ([own_namespace] if by_labels is None else ())),
        None if by_labels is None else requirements(by_labels),
        weight,
    )


class _Holders:
    """Which rows have pods with each term."""

    def __init__(self) -> None:
        self.counts: dict[_Term, RowCounts] = {}
        self.terms: SelectorIndex[_Term] = SelectorIndex()

    def add(self, term: _Term, row: int, sign: int) -> None:
        if term not in self.counts:
            self.counts[term] = RowCounts()
            self.terms.add(term, term.labels)
        self.counts[term].add(row, sign)
        if not self.counts[term].total:
            del self.counts[term]
            self.terms.remove(term, term.labels)


class InterPodAffinity(Plugin[NodeLister]):
    name = "InterPodAffinity"
    weight = 2
    args_model = InterPodAffinityArgs
    wakes_on = frozenset({Change.POD_ADDED, Change.POD_REMOVED, Change.NAMESPACE})

    def __init__(self, args: InterPodAffinityArgs, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        self._repelling, self._scoring = _Holders(), _Holders()
        self._selected_namespaces: dict[Labels, frozenset[str]] = {}
        self.snapshot.add_indexer(self._index)
        self.snapshot.objects.add_listener(
            Change.NAMESPACE, lambda old, new: self._selected_namespaces.clear()
        )

    def pre_filter(self, pod: Pod) -> _Terms:
        return _Terms.of(pod.spec.affinity, pod.metadata.namespace)

    def filter(self, pod: Pod, state: _Terms) -> Iterator[Veto]:
        if state.attracting:
            yield Veto(
                "node(s) didn't match pod affinity rules", ~self._attracted(pod, state.attracting)
            )
        shunned: Any = False
        for term in state.repelling:
            shunned = shunned | (self._around(term, self._pods_of(term)) > 0)
        if state.repelling:
            yield Veto("node(s) didn't match pod anti-affinity rules", shunned, True)
        for term, holders in self._naming(pod, self._repelling):
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            yield Veto(reason, np.greater(self._around(term, holders) > 0, shunned), True)

    def score(self, cycle: Cycle, state: _Terms) -> Scores | float:
        total: Any = 0.0
        if state.preferred or not self.args.ignore_preferred_terms_of_existing_pods:
            for term in state.preferred:
                total = total + self._around(term, self._pods_of(term)) * float(term.weight)
            for term, holders in self._naming(cycle.template.pod, self._scoring):
                total = total + self._around(term, holders) * float(term.weight)
        scores: Scores | float = total
        return scores

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        least, most = scores[feasible].min(), scores[feasible].max()
        spread: Scores | float = np.trunc(100 * ((scores - least) / (most - least or 1)))
        return spread

    def comparable_score(self, cycle: Cycle, score: float, row: int) -> float:
        return 50 + 50 * math.tanh(score / 100)

    def _attracted(self, pod: Pod, terms: tuple[_Term, ...]) -> Mask:
        """One pod must satisfy all the terms, and one that is only reserved may never come."""
        nodes, meta = self.snapshot, pod.metadata
        scopes = [scope for term in terms if (scope := self._namespaces(term)) is not None]
        namespaces = frozenset.intersection(*scopes) if scopes else None
        labels = tuple(requirement for term in terms for requirement in term.labels)
        partners = nodes.count_pods(PodSelector(namespaces, labels, with_tentative=False))
        near = [self._around(term, partners) > 0 for term in terms]
        in_scope = namespaces is None or meta.namespace in namespaces
        # The first of a group that wants its own kind may go to any node that has the labels.
        if in_scope and satisfies_all(labels, meta.labels) and not any(rows.any() for rows in near):
            near = [nodes.domains(term.topology_key).labelled for term in terms]
        rows: Mask = np.logical_and.reduce(near)
        return rows

    def _naming(self, pod: Pod, holders: _Holders) -> Iterator[tuple[_Term, Any]]:
        """The terms of existing pods that match this pod, with where those pods are."""
        for term in holders.terms.matching(pod.metadata.labels):
            scope = self._namespaces(term)
            if scope is None or pod.metadata.namespace in scope:
                yield term, holders.counts[term].array(len(self.snapshot.present))

    def _pods_of(self, term: _Term) -> Any:
        return self.snapshot.count_pods(PodSelector(self._namespaces(term), term.labels))

    def _around(self, term: _Term, per_row: Any) -> Any:
        return self.snapshot.domains(term.topology_key).totals(per_row)

    def _namespaces(self, term: _Term) -> frozenset[str] | None:
        """None means all."""
        wanted = term.namespace_labels
        if not wanted:
            return term.namespaces if wanted is None else None
        if wanted not in self._selected_namespaces:
            known = (each.metadata for each in self.snapshot.objects.all(Change.NAMESPACE))
            selected = frozenset(meta.name for meta in known if satisfies_all(wanted, meta.labels))
            self._selected_namespaces[wanted] = selected
        selected = self._selected_namespaces[wanted]
        return selected | term.namespaces if term.namespaces else selected

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        if occupant.affinity == _NO_AFFINITY:
            return
        terms = _Terms.of(occupant.affinity, occupant.namespace)
        for term in terms.repelling:
            self._repelling.add(term, row, sign)
        hard = self.args.hard_pod_affinity_weight
        for term in (
            *terms.preferred,
            *(t._replace(weight=hard) for t in terms.attracting if hard),
        ):
            self._scoring.add(term, row, sign)
