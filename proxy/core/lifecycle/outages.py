"""What becomes of a pod while there is no link to the cluster that has it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from berth.api.kinds import FAILOVER_SECONDS
from berth.api.wishes import failover_wish
from berth.clock import Clock
from berth.kube.objects import Meta, find_condition
from proxy.core.lifecycle.steps import Delegate, Step, wind_up
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import CONNECTING, Target

# Longer than a standby takes to take over, so that a restart disturbs no pod.
LOST_AFTER = 20.0


class Outage(NamedTuple):
    cause: str
    # `failoverAfter` has passed.
    overdue: bool
    # The Target is deleted, so nobody expects word from it.
    abandoned: bool


def outage(
    tracked: Tracked, target: Target | None, clock: Clock, again: Callable[[], None]
) -> Outage | None:
    """For a pod without a link. None while it is too soon. `again` is called when time tells."""
    now = clock.now()
    if tracked.unlinked_at is None:
        tracked.unlinked_at = now
    patience = target.failover_after if target else FAILOVER_SECONDS
    lost_at = overdue_at = tracked.unlinked_at + min(LOST_AFTER, patience or LOST_AFTER)
    if patience:
        # The outage may have begun under an earlier proxy, which does not shorten LOST_AFTER.
        left = target.given_up_at - clock.wall() if target else math.inf
        overdue_at = max(lost_at, min(tracked.unlinked_at + patience, now + left))
    tracked.outage_alarm.set(clock, now, (lost_at, overdue_at), again)
    if now < lost_at or (
        target and target.spec and not target.link and target.link_problem == CONNECTING
    ):
        return None
    return Outage(
        _cause(target), bool(patience) and now >= overdue_at, not target or target.deleted
    )


def _cause(target: Target | None) -> str:
    if not target or not target.spec:
        return "it has no valid Target or ClusterTarget"
    if target.link:
        return "its link now leads to another cluster, or has a certificate of another name"
    return "there is no link to it"


def step_in_outage(pod: SourcePod, delegate: Delegate | None, usual: Step, lost: Outage) -> Step:
    """Never FREE without the target's word: a pod that is given up fails, and is not run again."""
    over = delegate and (delegate.status.finished or not delegate.exists)
    if over and usual not in (Step.REST, Step.DELETE_DELEGATE):
        return usual
    given_up = lost.overdue and fails_over(pod.metadata)
    if pod.deleting:
        forced = pod.placed and not pod.grace_seconds
        if given_up or lost.abandoned or forced or pod.finished:
            return wind_up(pod)
    elif pod.finished:
        return wind_up(pod)
    elif given_up:
        return Step.FAIL_OVER
    elif not pod.placed:
        return Step.AWAIT_TARGET
    ready = find_condition(pod.view.status.conditions, "Ready").get("status") == "True"
    return Step.MARK_UNREADY if ready else Step.REST


def fails_over(pod: Meta) -> bool:
    """A ReplicaSet's pods are interchangeable, so one too many for a while does no harm."""
    if (wish := failover_wish(pod.annotations)) is not None:
        return wish
    return any(
        owner.controller and (owner.api_version, owner.kind) == ("apps/v1", "ReplicaSet")
        for owner in pod.owner_references
    )
