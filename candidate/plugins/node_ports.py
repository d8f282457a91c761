"""Host ports."""

from berth.framework.indexes import tally_in
from berth.framework.listers import Change, NodeLister, Occupant
from berth.framework.plugin import Handle, Plugin
from berth.framework.verdicts import SKIP, Skip, Veto
from berth.kube.footprint import footprint
from berth.kube.matching import ports_collide
from berth.kube.objects import ContainerPort, Pod


class NodePorts(Plugin[NodeLister]):
    name = "NodePorts"
    wakes_on = frozenset({Change.POD_REMOVED})

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        # By port number, then by protocol and address: how many users each row has.
        self._users: dict[int, dict[ContainerPort, dict[int, int]]] = {}
        handle.snapshot.add_indexer(self._index)

    def pre_filter(self, pod: Pod) -> tuple[ContainerPort, ...] | Skip:
        return footprint(pod).host_ports or SKIP

    def filter(self, pod: Pod, state: tuple[ContainerPort, ...]) -> list[Veto]:
        taken = self.snapshot.mask(())
        for wanted in state:
            for used, rows in self._users.get(wanted.host_port, {}).items():
                if ports_collide(wanted, used):
                    taken |= self.snapshot.mask(rows)
        return [Veto("node(s) didn't have free ports for the requested pod ports", taken, True)]

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        for port in occupant.footprint.host_ports:
            tally_in(self._users.setdefault(port.host_port, {}), port, row, sign)
