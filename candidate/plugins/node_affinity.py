"""The node selector, and required and preferred node affinity."""

from typing import Annotated

import numpy as np

from berth.framework.listers import Change, NodeLister
from berth.framework.normalize import share_of_best
from berth.framework.plugin import Cycle, Plugin
from berth.framework.selection import NodeDemands, select_nodes, select_term
from berth.framework.verdicts import SKIP, Mask, Scores, Skip, Veto
from berth.kube import objects
from berth.kube.objects import Pod, PreferredNodeTerm
from berth.settings.config import Section, kubernetes_type

AddedAffinity = objects.NodeAffinity


class NodeAffinityArgs(Section):
    added_affinity: Annotated[AddedAffinity, kubernetes_type(AddedAffinity)] = AddedAffinity()


class NodeAffinity(Plugin[NodeLister]):
    name = "NodeAffinity"
    weight = 2
    args_model = NodeAffinityArgs
    wakes_on = frozenset({Change.NODE})

    def pre_filter(self, pod: Pod) -> NodeDemands | Skip:
        demands = NodeDemands.of(pod)
        return demands if any(demands) or self.args.added_affinity.required else SKIP

    def filter(self, pod: Pod, state: NodeDemands) -> list[Veto]:
        nodes = self.snapshot
        vetoes = [Veto("node(s) didn't match Pod's node affinity/selector", ~state.rows(nodes))]
        if enforced := self.args.added_affinity.required:
            reason = "node(s) didn't match scheduler-enforced node affinity"
            vetoes.append(Veto(reason, ~select_nodes(nodes, enforced)))
        return vetoes

    def pre_score(self, cycle: Cycle, state: object, feasible: Mask) -> Skip | None:
        return None if self._preferred(cycle) else SKIP

    def score(self, cycle: Cycle, state: object) -> Scores:
        nodes, terms = self.snapshot, self._preferred(cycle)

        def compute() -> Scores:
            scores = np.zeros(len(nodes.present))
            for term in terms:
                scores += select_term(nodes, term.preference) * term.weight
            return scores

        return nodes.memo((self.name, terms), compute)

    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        return share_of_best(scores, feasible)

    def comparable_score(self, cycle: Cycle, score: float, row: int) -> float:
        return score and 100 * score / sum(term.weight for term in self._preferred(cycle))

    def _preferred(self, cycle: Cycle) -> tuple[PreferredNodeTerm, ...]:
        added: AddedAffinity = self.args.added_affinity
        return cycle.template.pod.spec.affinity.node_affinity.preferred + added.preferred
