"""A preferred target that says it is full may be full only of reservations that will lose.

Its refusal is then in doubt. The group's pods do not overflow, and pods that have other targets
keep clear of it, until those reservations are settled and it has been asked again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from berth.clock import Clock
from proxy.core.offering.group import Group
from proxy.core.offering.rounds import Asked, Round
from proxy.core.targets.fleet import Target

_POLL_SECONDS = 0.02


@dataclass(slots=True, eq=False)
class _Doubt:
    deadline: float
    # The rounds whose reservations are awaited. None once the target is being asked again.
    rivals: list[Round] | None


class Doubts:
    def __init__(
        self,
        clock: Clock,
        rounds: Callable[[], Iterable[Round]],
        ask_again: Callable[[Group, Target], None],
        ended: Callable[[Group], None],
    ) -> None:
        self.by_target: dict[Target, dict[Group, _Doubt]] = {}
        self._clock = clock
        self._rounds = rounds
        self._ask_again = ask_again
        self._ended = ended

    def of(self, group: Group) -> list[Target]:
        return [target for target, groups in self.by_target.items() if group in groups]

    def reserved(self, group: Group, target: Target) -> None:
        if target not in group.refusals:
            self._end(group, target)

    def full(self, group: Group, target: Target, asked: Asked | None) -> None:
        """Call before the refusal is remembered."""
        doubt = self.by_target.get(target, {}).get(group)
        if doubt.rivals is not None if doubt else target in group.refusals:
            return
        assert target.link
        # A stream keeps its order, so every reservation that the target counted is known here.
        rivals = [round_ for round_ in self._rounds() if round_.holds(target)]
        if not rivals and asked and asked.releases == target.link.releases:
            self._end(group, target)
        elif doubt:
            doubt.rivals = rivals
        else:
            wait = group.profile.wait_for(target, group.wishes)
            doubt = _Doubt(self._clock.now() + wait.seconds, rivals)
            self.by_target.setdefault(target, {})[group] = doubt
            self._clock.after(_POLL_SECONDS, partial(self._poll, group, target, doubt))

    def _poll(self, group: Group, target: Target, doubt: _Doubt) -> None:
        if self.by_target.get(target, {}).get(group) is not doubt:
            return
        if not (group.members and target.link) or self._clock.now() >= doubt.deadline:
            return self._end(group, target)
        if doubt.rivals is None:
            if not target.link.unanswered:
                return self._end(group, target)
        elif not any(round_.holds(target) for round_ in doubt.rivals):
            doubt.rivals = None
            self._ask_again(group, target)
        self._clock.after(_POLL_SECONDS, partial(self._poll, group, target, doubt))

    def _end(self, group: Group, target: Target) -> None:
        if self.by_target.get(target, {}).pop(group, None):
            if not self.by_target[target]:
                del self.by_target[target]
            self._clock.after(0, partial(self._ended, group))
