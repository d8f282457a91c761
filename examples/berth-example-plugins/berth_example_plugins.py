"""Three small plugins. `docs/plugins.md` walks through them."""

from berth.framework.indexes import tally_in
from berth.framework.listers import Change, NodeLister, Occupant, TargetInfo
from berth.framework.plugin import Handle, Plugin
from berth.framework.rules import NodeRule, TargetRule
from berth.framework.verdicts import Veto
from berth.kube.objects import Node, Pod
from berth.settings.config import Section


class MinimumKernel(NodeRule):
    """Keeps a pod off nodes whose kernel is older than its annotation asks."""

    name = "MinimumKernel"

    def filter_node(self, pod: Pod, node: Node) -> str | None:
        wanted = int(pod.metadata.annotations.get("example.com/min-kernel", 0))
        has = int(node.metadata.labels.get("example.com/kernel", 0))
        return "node(s) had too old a kernel" if has < wanted else None


class OneTeamPerNodeArgs(Section):
    team_label: str = "team"


class OneTeamPerNode(Plugin[NodeLister]):
    """Keeps the pods of different teams on different nodes."""

    name = "OneTeamPerNode"
    args_model = OneTeamPerNodeArgs
    wakes_on = frozenset({Change.POD_REMOVED})

    def __init__(self, args: OneTeamPerNodeArgs, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        self._rows_by_team: dict[str, dict[int, int]] = {}
        self.snapshot.add_indexer(self._index)

    def filter(self, pod: Pod, state: None) -> list[Veto]:
        if not (own := pod.metadata.labels.get(self.args.team_label)):
            return []
        taken = (row for team, rows in self._rows_by_team.items() if team != own for row in rows)
        return [Veto("node(s) belonged to another team", self.snapshot.mask(taken))]

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        if team := occupant.labels.get(self.args.team_label):
            tally_in(self._rows_by_team, team, row, sign)


class SameRegion(TargetRule):
    """Offers a pod with a `region` label only to targets that have the same."""

    name = "SameRegion"

    def filter_target(self, pod: Pod, target: TargetInfo) -> str | None:
        region = pod.metadata.labels.get("region")
        return (
            f"not in region {region}" if region and target.labels.get("region") != region else None
        )
