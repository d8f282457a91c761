"""What to do next for a pod, from what is known of it and of its delegate (steps 5 to 8).

At most once rests on FREE: it is the only way back to SCHEDULE once a choice is recorded.
"""

import enum
from dataclasses import dataclass, field

import msgspec

from berth.api.names import MAX_NAME
from berth.framework.verdicts import Refusal
from berth.kube.objects import PodStatus
from berth.link.refusals import MAX_REASON, from_wire
from berth.link.v1 import link_pb2 as wire
from proxy.core.pods.source import SourcePod

# The reason of a pod that is not Ready, or was evicted, because its target cannot be reached.
TARGET_LOST = "TargetLost"
_MAX_REVISION = 64
_decode_status = msgspec.json.Decoder(PodStatus).decode


@dataclass(frozen=True, slots=True)
class Delegate:
    """A target's latest Report."""

    attempt: int
    exists: bool
    # Set if the target has no trace of it.
    absence: Refusal | None = None
    node: str = ""
    status: PodStatus = field(default_factory=PodStatus)
    never_ran: bool = False
    interrupted: bool = False
    deleting: bool = False
    unsettled: bool = False
    handover: str = ""
    revision: str = ""

    @classmethod
    def reported(cls, report: wire.Report) -> "Delegate | None":
        """None if the report cannot be read."""
        if report.state == wire.DELEGATE_STATE_ABSENT:
            return cls(report.attempt.number, False, from_wire(report.refusal))
        if report.state not in (wire.DELEGATE_STATE_PRESENT, wire.DELEGATE_STATE_GONE):
            return None
        try:
            status = _decode_status(report.status)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        return cls(
            report.attempt.number,
            report.state == wire.DELEGATE_STATE_PRESENT,
            None,
            report.node[:MAX_NAME],
            status,
            report.never_ran,
            report.interrupted,
            report.deleting,
            report.unsettled,
            report.handover[:MAX_REASON],
            report.revision[:_MAX_REVISION],
        )


class Step(enum.Enum):
    REST = enum.auto()
    SCHEDULE = enum.auto()
    # Ask the chosen target what became of the attempt.
    ASK = enum.auto()
    # The target's own scheduler has the delegate.
    AWAIT_NODE = enum.auto()
    BIND = enum.auto()
    MIRROR = enum.auto()
    # Record that the delegate never ran, before deleting the proof of that.
    UNPLACE = enum.auto()
    DELETE_DELEGATE = enum.auto()
    FREE = enum.auto()
    # Write a terminal phase.
    END = enum.auto()
    DROP_FINALIZER = enum.auto()
    FINISH_DELETION = enum.auto()
    # While the target is lost.
    AWAIT_TARGET = enum.auto()
    MARK_UNREADY = enum.auto()
    FAIL_OVER = enum.auto()


def next_step(
    pod: SourcePod, claimed: bool, delegate: Delegate | None, deletion_sent: bool
) -> Step:
    """`claimed` says that some attempt may have a delegate."""
    leaving = pod.deleting or pod.finished
    if not claimed:
        if leaving:
            return wind_up(pod)
        waits = pod.placed or pod.view.spec.scheduling_gates
        return Step.REST if waits else Step.SCHEDULE
    if delegate is None:
        # An inventory would have shown a finished pod's delegate.
        return wind_up(pod) if pod.finished and not pod.has_finalizer else Step.ASK

    recorded = pod.choice is not None and pod.choice.rejected
    never_ran = delegate.never_ran or recorded or (delegate.absence and not pod.placed)
    if never_ran and not pod.view.status.admitted and not leaving:
        # With a node, a Binding may be on its way. The write makes its version stale.
        if pod.placed or (delegate.node and not recorded):
            return Step.UNPLACE
        if not delegate.absence and not deletion_sent:
            return Step.DELETE_DELEGATE
        return Step.REST if delegate.exists else Step.FREE

    if not leaving and not pod.placed:
        return Step.AWAIT_NODE if delegate.exists and not delegate.node else Step.BIND
    if delegate.exists:
        return _follow(pod, delegate, deletion_sent)
    if pod.finished and not delegate.absence and not deletion_sent:
        return Step.DELETE_DELEGATE
    return wind_up(pod) if leaving else Step.END


def _follow(pod: SourcePod, delegate: Delegate, deletion_sent: bool) -> Step:
    stopped = delegate.status.finished
    if pod.deleting or (pod.finished and not stopped):
        if not deletion_sent:
            return Step.DELETE_DELEGATE
        # A terminal phase would let a successor start while the delegate is still there.
        return Step.MIRROR if pod.placed and not pod.finished and not stopped else Step.REST
    return wind_up(pod) if pod.finished else Step.MIRROR


def wind_up(pod: SourcePod) -> Step:
    """For a finished or deleted pod of which nothing runs."""
    if not pod.finished and (pod.placed or pod.choice) and pod.view.spec.node_name:
        # Deleted while Running, it would hang a Job that waits for its pods to end.
        return Step.END
    if pod.has_finalizer:
        return Step.DROP_FINALIZER
    evicted = pod.view.status.reason == TARGET_LOST and not pod.deleting
    return Step.FINISH_DELETION if pod.grace_seconds or evicted else Step.REST
