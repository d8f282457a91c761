"""Keeps a pod away from pods whose required anti-affinity names it."""

from collections import Counter
from typing import NamedTuple

from berth.framework.listers import NodeLister, Occupant
from berth.framework.plugin import Handle, Plugin
from berth.framework.verdicts import Veto
from berth.kube.matching import requirements, satisfies_all
from berth.kube.objects import Pod, Requirement


class _Term(NamedTuple):
    topology_key: str
    labels: tuple[Requirement, ...]
    # None means any. Namespaces' labels are not known here, so any selector of them counts so.
    namespaces: tuple[str, ...] | None


class InterPodAffinity(Plugin[NodeLister]):
    name = "InterPodAffinity"

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        self._holders: dict[_Term, Counter[int]] = {}
        handle.snapshot.add_indexer(self._index)

    def filter(self, pod: Pod, state: None) -> list[Veto]:
        nodes, meta = self.snapshot, pod.metadata
        barred: set[int] = set()
        for term, rows in self._holders.items():
            in_scope = term.namespaces is None or meta.namespace in term.namespaces
            if in_scope and satisfies_all(term.labels, meta.labels):
                for domain in nodes.rows_by_label(term.topology_key).values():
                    if not rows.keys().isdisjoint(domain):
                        barred |= domain
        reason = "node(s) didn't satisfy existing pods anti-affinity rules"
        return [Veto(reason, nodes.mask(barred))] if barred else []

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        for spec in occupant.affinity.pod_anti_affinity.required:
            if spec.label_selector is None:
                continue
            namespaces = spec.namespaces or (occupant.namespace,)
            term = _Term(
                spec.topology_key,
                requirements(spec.label_selector),
                namespaces if spec.namespace_selector is None else None,
            )
            rows = self._holders.setdefault(term, Counter())
            rows[row] += sign
            if not rows[row]:
                del rows[row]
                if not rows:
                    del self._holders[term]
