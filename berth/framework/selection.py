"""Node selectors over all rows at once."""

from itertools import chain

from berth.framework.listers import NodeLister
from berth.framework.verdicts import Mask
from berth.kube.matching import satisfies
from berth.kube.objects import NodeSelector, NodeSelectorTerm, Requirement


def select_nodes(nodes: NodeLister, selector: NodeSelector) -> Mask:
    rows = nodes.mask(())
    for term in selector.node_selector_terms or ():
        rows |= select_term(nodes, term)
    return rows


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
