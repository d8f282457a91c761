"""Host ports."""

from collections import Counter

from berth.framework.listers import NodeLister, Occupant
from berth.framework.plugin import Handle, Plugin
from berth.framework.verdicts import SKIP, Skip, Veto
from berth.kube.footprint import footprint
from berth.kube.matching import ports_collide
from berth.kube.objects import ContainerPort, Pod


class NodePorts(Plugin[NodeLister]):
    name = "NodePorts"

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        # By port number, then by protocol and address: how many users each row has.
        self._users: dict[int, dict[ContainerPort, Counter[int]]] = {}
        handle.snapshot.add_indexer(self._index)

    def pre_filter(self, pod: Pod) -> tuple[ContainerPort, ...] | Skip:
        return footprint(pod).host_ports or SKIP

    def filter(self, pod: Pod, state: tuple[ContainerPort, ...]) -> list[Veto]:
        taken = self.snapshot.mask(())
        for wanted in state:
            for used, rows in self._users.get(wanted.host_port, {}).items():
                if ports_collide(wanted, used):
                    taken |= self.snapshot.mask(rows)
        return [Veto("node(s) didn't have free ports for the requested pod ports", taken)]

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        for port in occupant.footprint.host_ports:
            rows = self._users.setdefault(port.host_port, {}).setdefault(port, Counter())
            rows[row] += sign
            if not rows[row]:
                del rows[row]
                if not rows:
                    del self._users[port.host_port][port]
