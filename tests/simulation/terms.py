"""Leader election as the cores feel it: terms that crash, pause and lose their lease."""

import itertools
import math

from berth.kube.lease import LEASE_SECONDS
from berth.runtime.leadership import _ACT_SECONDS, _RENEW_SECONDS
from tests.simulation.calls import Calls


class Term:
    """One leader's time in office, and its core's Clock. A subclass holds the core."""

    def __init__(self, seat, number):
        self.seat, self.number, self.name = seat, number, f"{seat.name}#{number}"
        self.world, self.timeline = seat.world, seat.world.timeline
        self.api = Calls(self, seat.cluster)
        self.watches, self.streams = [], []
        self.ended = self.paused = self.isolated = False
        # The events that came while it was paused.
        self.overdue = []
        # From then on its calls are refused locally.
        self.valid_until = math.inf
        # When the last fault of its own process, calls or watches was over.
        self.troubled_until = -math.inf
        self.wall = self.timeline.wall

    def now(self):
        return self.timeline.now

    def after(self, seconds, callback):
        return self.timeline.after(seconds, callback, self)

    @property
    def healthy(self):
        return not self.ended and self.valid_until == math.inf

    def trouble(self, seconds):
        self.troubled_until = max(self.troubled_until, self.now() + seconds)

    def crash(self, vacancy):
        """A vacancy shorter than the lease stands for a leader that gave the lease up."""
        self._end()
        self.seat.elect(vacancy)

    def pause(self, seconds):
        self.paused = True
        for stream in self.streams:
            stream.fall_silent(self, seconds)
        self.timeline.disturb(seconds, self._wake)
        self._miss_renewals(seconds, ends_after=seconds + self.timeline.between(0.002, 0.5))

    def isolate(self, seconds):
        """It runs on and keeps its streams, but cannot reach its API server."""
        self.isolated = True
        for watch in self.watches:
            watch.stall(seconds)
        self._miss_renewals(seconds, ends_after=_ACT_SECONDS)

    def _miss_renewals(self, seconds, ends_after):
        timeline = self.timeline
        age = timeline.random.uniform(0, _RENEW_SECONDS)
        self.valid_until = timeline.now - age + _ACT_SECONDS
        if timeline.now + seconds < self.valid_until:
            timeline.disturb(seconds, self._renew)
        else:
            self.seat.elect(LEASE_SECONDS - age + timeline.random.uniform(0, _RENEW_SECONDS))
            timeline.disturb(ends_after, self._end)

    def _renew(self):
        self.isolated, self.valid_until = False, math.inf

    def _wake(self):
        self.timeline.note(self.name, "wakes")
        self.paused = False
        for event in self.overdue:
            self.timeline.put(self.timeline.random.uniform(0, 0.004), event)
        self.overdue.clear()

    def _end(self):
        self.timeline.note(self.name, "ends")
        self.ended = True
        for watch in self.watches:
            watch.stop()
        for stream in list(self.streams):
            stream.cut()


class Seat:
    """The replicas of one daemon."""

    def __init__(self, world, name, cluster, term_class):
        self.world, self.name, self.cluster = world, name, cluster
        self.leader = None
        self._term_class = term_class
        self._numbers = itertools.count(1)
        self.elect(world.timeline.between(0.001, 0.1))

    def elect(self, delay):
        self.world.timeline.disturb(delay, self._begin)

    def _begin(self):
        self.leader = self._term_class(self, next(self._numbers))
        self.world.timeline.note(self.leader.name, "leads")
