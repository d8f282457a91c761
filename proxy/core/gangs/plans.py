"""Which members of a gang are to be reserved together next, and where.

It follows from the pods and their delegates alone, so a restarted proxy comes to the same plan.
"""

from collections.abc import Mapping
from typing import NamedTuple

from berth.api.names import GANG_SIZE
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.offering.group import Group


class Plan(NamedTuple):
    # Each with the group that it had, so that an edit makes another plan.
    members: Mapping[Tracked, Group]
    # The key of the target where the gang has started.
    home: str = ""


def is_waiting(member: Tracked) -> bool:
    group, pod = member.applicant.group, member.pod
    if member.claim or member.applicant.pick or pod.placed or pod.deleting or pod.finished:
        return False
    return bool(group and group.wishes.gang == member.gang)


def next_plan(members: list[Tracked], waiting: list[Tracked]) -> Plan | str:
    """Or why there is none. Some member must be waiting."""
    live = [m for m in members if not (m.pod.deleting or m.pod.finished)]
    sizes = {m.gang.size: m.pod.metadata.name for m in live if m.gang and m.gang.size}
    if len(sizes) > 1:
        said = " and ".join(f"{sizes[size]} says {size}" for size in sorted(sizes)[:2])
        return f"its members disagree on {GANG_SIZE}: {said}"
    (size,) = sizes
    if doubtful := [m for m in live if _in_doubt(m)]:
        # Until then it is not known whether the gang has started.
        whom = f"{len(doubtful)} of its members, such as {doubtful[0].pod.metadata.name}"
        return f"{_home(doubtful[0])} has yet to say what became of {whom}"
    waiting = sorted(waiting, key=lambda m: m.pod.metadata.creation_timestamp or "")
    if started := [m for m in live if m.pod.placed or m.claim]:
        return _plan(waiting[: max(1, size - len(started))], _home(started[0]))
    if len(waiting) >= size:
        return _plan(waiting[:size], "")
    # The last member of a Job may fail when the others are done.
    owner = _owner(waiting[0])
    done = [m for m in members if m.pod.view.status.phase == "Succeeded" and _owner(m) == owner]
    if owner and len(waiting) + len(done) % size >= size:
        newest = max(done, key=lambda m: m.pod.metadata.creation_timestamp or "")
        return _plan(waiting, _home(newest))
    lack = f"{size - len(waiting)} of its {size} members are missing or not ready to be placed"
    if held := [m for m in live if not is_waiting(m)]:
        return f"{lack}: member {held[0].pod.metadata.name}: {_why_held(held[0])}"
    return f"{lack}: only {len(waiting)} of its pods have been created, or are left"


def _why_held(member: Tracked) -> str:
    if member.pod.view.spec.scheduling_gates:
        return "it has a scheduling gate"
    return member.applicant.message or "see its own reason"


def _plan(members: list[Tracked], home: str) -> Plan:
    return Plan({m: m.applicant.group for m in members if m.applicant.group}, home)


def _in_doubt(member: Tracked) -> bool:
    if member.pod.placed:
        return False
    delegate = member.delegate
    exists = delegate and delegate.exists and not delegate.never_ran
    return bool((member.claim or member.applicant.pick) and not exists)


def _home(member: Tracked) -> str:
    if member.claim:
        return member.claim.target
    return member.applicant.pick.target.key if member.applicant.pick else member.pod.placed_in


def _owner(member: Tracked) -> str:
    return next((o.uid for o in member.pod.metadata.owner_references if o.controller), "")
