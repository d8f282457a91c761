"""Node selectors and tolerations over all rows at once."""

from itertools import chain
from typing import NamedTuple

import msgspec

from berth.framework.listers import NodeLister
from berth.framework.verdicts import Mask
from berth.kube.matching import equalities, satisfies, tolerates
from berth.kube.objects import Json, NodeSelector, NodeSelectorTerm, Pod, Requirement, Toleration


class NodeDemands(NamedTuple):
    """A pod's node selector and required node affinity."""

    labels: tuple[Requirement, ...]
    affinity: NodeSelector | None

    @classmethod
    def of(cls, pod: Pod) -> "NodeDemands":
        return cls(equalities(pod.spec.node_selector), pod.spec.affinity.node_affinity.required)

    def rows(self, nodes: NodeLister) -> Mask:
        def compute() -> Mask:
            rows = nodes.present
            if self.labels:
                rows = rows & select_term(nodes, NodeSelectorTerm(self.labels))
            return rows & select_nodes(nodes, self.affinity) if self.affinity else rows

        return nodes.memo(("node demands", self), compute)


def node_selector(raw: Json) -> NodeSelector:
    return msgspec.convert(raw, NodeSelector)


def select_nodes(nodes: NodeLister, selector: NodeSelector) -> Mask:
    def compute() -> Mask:
        rows = nodes.mask(())
        for term in selector.node_selector_terms or ():
            rows |= select_term(nodes, term)
        return rows

    return nodes.memo(selector, compute)


def untolerated(nodes: NodeLister, tolerations: tuple[Toleration, ...]) -> dict[str, Mask]:
    """By taint key, the rows that keep the pod out. Some taints have a value per node."""

    def compute() -> dict[str, Mask]:
        barred: dict[str, list[int]] = {}
        for taint, rows in nodes.rows_by_taint().items():
            if taint.effect != "PreferNoSchedule" and not tolerates(tolerations, taint):
                barred.setdefault(taint.key, []).extend(rows)
        return {key: nodes.mask(rows) for key, rows in barred.items()}

    return nodes.memo(("untolerated", tolerations), compute) if nodes.rows_by_taint() else {}


def select_term(nodes: NodeLister, term: NodeSelectorTerm) -> Mask:
    """An empty term selects nothing."""
    if not term.match_expressions and not term.match_fields:
        return nodes.mask(())
    rows = nodes.present.copy()
    for requirement in term.match_expressions:
        rows &= _by_label(nodes, requirement)
    # The only field is metadata.name, with In or NotIn.
    for requirement in term.match_fields:
        named = nodes.mask(row for row in map(nodes.row_of, requirement.values) if row is not None)
        rows &= named if requirement.operator == "In" else ~named
    return rows


def _by_label(nodes: NodeLister, requirement: Requirement) -> Mask:
    index = nodes.rows_by_label(requirement.key)
    # Find the rows that differ from a node without the label. For In and NotIn those are few,
    # even where each node has a value of its own.
    unlabelled = satisfies(requirement, None)
    values = requirement.values if requirement.operator in ("In", "NotIn") else index
    differing = (index.get(v, ()) for v in values if satisfies(requirement, v) != unlabelled)
    rows = nodes.mask(chain.from_iterable(differing))
    return ~rows if unlabelled else rows
