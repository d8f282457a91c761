"""When a pod whose delegate waits for a target's own scheduler may look elsewhere."""

from collections.abc import Callable

from berth.api.wishes import Wishes, read_wishes
from berth.clock import Clock
from berth.kube.objects import find_condition
from proxy.core.lifecycle.steps import Delegate
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.offering.explanation import MAX_LENGTH
from proxy.core.offering.group import ProxyProfile, Standing
from proxy.core.targets.fleet import Target

# An autoscaler that may be starting a node gets this long before another is asked to.
SCALE_UP_SECONDS = 600.0
_MAX_DOUBLINGS = 6


def standing(
    tracked: Tracked, target: Target, profile: ProxyProfile, clock: Clock, again: Callable[[], None]
) -> Standing | None:
    """None while the target's time runs. `again` is called when the answer changes by time."""
    now = clock.now()
    if tracked.handed_over_at is None:
        tracked.handed_over_at = now
        tracked.stuck_in = (*tracked.stuck_in, target.key)[-64:]
    wishes = read_wishes(tracked.pod.metadata.annotations)
    wait = profile.wait_for(target, wishes if isinstance(wishes, Wishes) else Wishes())
    # Each move costs a delete and a create, so each makes the pod more patient.
    patience = wait.seconds * 2 ** min(len(tracked.stuck_in) - 1, _MAX_DOUBLINGS)
    may_leave_at = tracked.handed_over_at + patience
    may_gamble_at = tracked.handed_over_at + (SCALE_UP_SECONDS if target.scales_up else 0)
    tracked.impatience.set(clock, now, (may_leave_at, may_gamble_at), again)
    if now < may_leave_at:
        return None
    # Victims are already making way for a nominated pod, and no other target should lose any.
    nominated = bool(tracked.delegate and tracked.delegate.status.nominated_node_name)
    return Standing(target.key, frozenset(tracked.stuck_in), nominated or now < may_gamble_at)


def explain(target: str, delegate: Delegate, other_targets: str) -> str:
    message = f"{target}: handed to the cluster's own scheduler, as {delegate.handover}."
    if says := find_condition(delegate.status.conditions, "PodScheduled").get("message"):
        message += f" It says: {str(says).rstrip('.')}."
    return f"{message} {other_targets}".strip()[:MAX_LENGTH]
