"""What offering keeps about one pod."""

from dataclasses import dataclass, field

from berth.api.decision import Decision
from berth.kube.objects import Json
from berth.link.v1 import link_pb2 as wire
from proxy.core.offering.group import Group, Standing
from proxy.core.offering.rounds import Pick, Round
from proxy.core.pods.source import SourcePod


@dataclass(slots=True, eq=False)
class Applicant:
    """A pod's part in offering. It is in the queue exactly while it has a group."""

    pod: SourcePod
    attempt: int = 0
    avoid_nodes: tuple[str, ...] = ()
    standing: Standing | None = None
    # What would follow it, as far as that bears on a target's answer.
    brings: Json = field(default_factory=dict)
    group: Group | None = None
    round: Round | None = None
    pick: Pick | None = None
    # Why it waits.
    message: str = ""
    decision: Decision | None = None
    queued_at: float = 0.0
    attempt_at: float = 0.0

    @property
    def committed(self) -> bool:
        return self.pick is not None and self.pick.committed

    def next_attempt(self, now: float) -> wire.Attempt:
        self.attempt = max(self.attempt, self.pod.choice.attempt if self.pod.choice else 0) + 1
        self.attempt_at = now
        return wire.Attempt(pod_uid=self.pod.metadata.uid, number=self.attempt)
