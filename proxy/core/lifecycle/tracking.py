"""What the proxy holds in memory for each source pod, and which target has a claim on it."""

from dataclasses import dataclass, field
from typing import Protocol

from berth.api.wishes import GangWish
from berth.clock import Alarm, Timer
from berth.link.v1 import link_pb2 as wire
from proxy.core.following.amending import Amending
from proxy.core.lifecycle.steps import Delegate
from proxy.core.offering.applicant import Applicant
from proxy.core.pods.source import Choice, SourcePod
from proxy.core.targets.fleet import key_of_node, virtual_node_name


@dataclass(slots=True)
class Told:
    """What the claiming target has been sent on the present stream."""

    # Set from a Commit or an Inquiry until its answer is due.
    awaiting: Timer | None = None
    settle: bool = False
    withdrawal: bool = False
    deletion: wire.Deletion | None = None

    def stop_waiting(self) -> None:
        if self.awaiting:
            self.awaiting.cancel()
            self.awaiting = None


@dataclass(slots=True, eq=False)
class Tracked:
    pod: SourcePod
    applicant: Applicant
    removed: bool = False
    gang: GangWish | None = None

    # The attempt that may have a delegate.
    claim: Choice | None = None
    delegate: Delegate | None = None
    told: Told = field(default_factory=Told)
    # Choices that are on the pod, or may yet land there, and are known to have no delegate.
    void: tuple[Choice, ...] = ()
    rejections: int = 0
    amending: Amending = field(default_factory=Amending)
    # A hash of the last warning that was logged, less its numbers.
    warned: int = 0
    # When its handed-over delegate was first seen without a node, and where it was stuck so far.
    handed_over_at: float | None = None
    impatience: Alarm = field(default_factory=Alarm)
    stuck_in: tuple[str, ...] = ()
    # Since when this process has had no link to the claiming cluster.
    unlinked_at: float | None = None
    outage_alarm: Alarm = field(default_factory=Alarm)

    # A write or a pause is under way.
    busy: bool = False
    # This version is known to be out of date, and the watch will bring the next.
    outdated: int = -1
    failures: int = 0
    # The version that the last patch gave. The watch may have brought a later one meanwhile.
    patched: int = -1
    # The last mirror that was written: the version that it gave, and the report.
    mirrored: tuple[int, Delegate] | None = None

    @property
    def uid(self) -> str:
        return self.pod.metadata.uid

    def take(self, pod: SourcePod) -> bool:
        """Replies and the watch both bring versions, in any order. True if this one is newer."""
        if newer := pod.metadata.version > self.pod.metadata.version:
            self.pod = pod
            # In the queue it must see for itself that the pod changed. Out of it, it would keep
            # the old version, and all of its JSON, for as long as the pod lives.
            if not self.applicant.group:
                self.applicant.pod = pod
        return newer

    def attempt(self, number: int) -> wire.Attempt:
        return wire.Attempt(pod_uid=self.uid, number=number)

    def gave_up(self, target: str, attempt: int) -> bool:
        return not self.claim and any((c.target, c.attempt) == (target, attempt) for c in self.void)

    def recorded_claim(self) -> Choice | None:
        """A claim that the pod shows and that this process does not hold yet."""
        pod, choice = self.pod, self.pod.choice
        if choice and choice.target and choice not in self.void:
            return choice if not self.claim or choice.attempt > self.claim.attempt else None
        if pod.placed and not self.claim and (key := key_of_node(pod.view.spec.node_name)):
            # Someone has removed the choice, or set the node by hand. Any attempt counts.
            return Choice(self.uid, key)
        return None


class Advance(Protocol):
    def __call__(self, tracked: Tracked, idle: bool = False) -> None:
        """Takes the pod's next step. `idle` allows the writes that can wait."""


class Roster:
    def __init__(self) -> None:
        self.pods: dict[str, Tracked] = {}
        self._claims: dict[str, dict[Tracked, None]] = {}

    def claimed_by(self, key: str) -> list[Tracked]:
        return list(self._claims.get(key, ()))

    def count(self, key: str) -> int:
        return len(self._claims.get(key, ()))

    def uses(self, key: str) -> bool:
        """Whether the target has a claim on some pod, or its virtual node has one."""
        node = virtual_node_name(key)
        bound = (tracked.pod.view.spec.node_name == node for tracked in self.pods.values())
        return key in self._claims or any(bound)

    def set_claim(self, tracked: Tracked, claim: Choice | None) -> None:
        if tracked.claim:
            del self._claims[tracked.claim.target][tracked]
            if not self._claims[tracked.claim.target]:
                del self._claims[tracked.claim.target]
        if claim:
            self._claims.setdefault(claim.target, {})[tracked] = None
        tracked.told.stop_waiting()
        tracked.impatience.stop()
        tracked.outage_alarm.stop()
        tracked.handed_over_at = tracked.unlinked_at = None
        tracked.claim, tracked.delegate, tracked.told = claim, None, Told()

    def drop(self, tracked: Tracked) -> None:
        self.set_claim(tracked, None)
        self.pods.pop(tracked.uid, None)
