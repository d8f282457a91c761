"""Runs the schedulers until they can place nothing more."""

from collections.abc import Iterator

from berthctl.simulation.world import World
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.scenarios.rest import PATIENT_TRIES, pod_rests

# For what goes round in circles with no attempt, such as a bind that a plugin always refuses.
_GIVE_UP_SECONDS = 3600.0


class Settling:
    def __init__(self, world: World) -> None:
        self._world = world
        self._core = world.proxy.core
        self._progress = world.progress
        self._progress_at = world.clock.now()
        # By pod, its attempt when it was first seen at work since the last progress.
        self._attempts: dict[Tracked, int] = {}
        self._told: dict[Tracked, object] = {}
        self._last_at_work: Tracked | None = None

    def run(self) -> bool:
        """False if it gave up."""
        world, clock = self._world, self._world.clock
        while True:
            clock.advance()
            if self._at_rest():
                # Only now, since these cost more, and may find room in circles.
                for candidate in world.candidates.values():
                    candidate.core.announce_room()
                self._tell_reasons()
                before = world.progress
                clock.advance()
                if world.progress == before and self._at_rest():
                    return True
                if world.progress != before:
                    continue
            in_round = self._last_at_work and self._last_at_work.applicant.round
            if clock.now() > self._progress_at + _GIVE_UP_SECONDS and not in_round:
                return False
            clock.run_until(clock.next_due() or clock.now())

    def _tell_reasons(self) -> None:
        """The proxy puts these writes off until it has time."""
        for tracked in list(self._core.pods.roster.pods.values()):
            reasons = (tracked.applicant.message, tracked.delegate)
            if not tracked.pod.placed and self._told.get(tracked) != reasons:
                self._told[tracked] = reasons
                self._core.pods.reconsider(tracked)

    def _at_rest(self) -> bool:
        world, now = self._world, self._world.clock.now()
        if world.progress != self._progress:
            self._progress, self._progress_at = world.progress, now
            self._attempts.clear()
        if world.proxy.awaits_policy_status:
            return False
        # After a round trip, only retries can be under way.
        for connection in world.connections.values():
            if connection.busy and now <= self._progress_at + 2 * connection.weather.delay:
                return False
        self._last_at_work = next(filter(self._at_work, self._pods()), None)
        return self._last_at_work is None

    def _pods(self) -> Iterator[Tracked]:
        pods = self._core.pods.roster.pods
        if self._last_at_work and self._last_at_work.uid in pods:
            yield self._last_at_work
        yield from pods.values()

    def _at_work(self, tracked: Tracked) -> bool:
        """Over a slow link, retries can overlap for ever."""
        if pod_rests(self._core, tracked, 0):
            return False
        attempt = tracked.applicant.attempt
        return attempt - self._attempts.setdefault(tracked, attempt) < PATIENT_TRIES
