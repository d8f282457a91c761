"""Which faults a schedule has, and when they strike.

Each schedule draws a few kinds and leaves out the rest, since faults that are all on at once
hide one another. Most strike right after a daemon has acted, where the narrow windows are.
"""

from functools import partial

from tests.simulation.calls import CALL_FAULTS

# Recovery takes up to this long after a fault, and more faults should meet it.
_AFTERMATH = 25.0


class Faults:
    def __init__(self, world, scripted):
        self._world = world
        self._timeline = timeline = world.timeline
        pick, sample = timeline.random.choice, timeline.random.sample
        self.watch_lag = pick((0.005, 0.05, 1.0))
        self.link_delay = pick((0.002, 0.05, 0.5))
        self.kubelet_lag = pick((0.01, 0.3, 3.0))
        self._call_rate = pick((0, 0.05, 0.25))
        self._call_faults = sample(CALL_FAULTS, pick((1, 2, len(CALL_FAULTS))))
        self._repeat_rate = pick((0, 0, 0, 0.1))
        self._rejection_rate = pick((0, 0, 0.3))
        self._strike_rate = pick((0.02, 0.05, 0.15))
        self._deeds = sample(_DEEDS, pick((1, 2, 4)))
        self._strikes = sample(_OUTAGES, pick((1, 2, 3, 6))) + self._deeds[: pick((0, 1, 4))]
        self._strikes_left = pick((2, 4, 6, 9))
        self._until = 0.0
        if scripted:
            self.watch_lag, self.link_delay, self.kubelet_lag = 0.005, 0.002, 0.01
            return
        self._prolong(0)
        for _ in range(pick((0, 1, 2))):
            timeline.after(timeline.between(0.5, _AFTERMATH), self._strike)

    @property
    def raging(self):
        return self._timeline.now < self._until

    def for_call(self):
        if self._happens(self._call_rate):
            return self._timeline.random.choice(self._call_faults)

    def repeats_message(self):
        return self._happens(self._repeat_rate)

    def kubelet_rejects(self):
        return self._happens(self._rejection_rate)

    def tempt(self, term, weight):
        """The term has just acted."""
        if self._strikes_left and self._happens(self._strike_rate * weight):
            delay = 0 if self._timeline.chance(0.5) else self._timeline.between(0.001, 0.3)
            self._timeline.after(delay, partial(self._strike, term))

    def tempt_to_oversleep(self, term):
        """A create is about to leave. Chance alone seldom holds it until it counts as absent."""

        def oversleep():
            if self._strikes_left and term.healthy:
                self._strikes_left -= 1
                seconds = self._count("pauses", term, self._timeline.random.uniform(40, 70))
                term.pause(seconds)
                self._prolong(seconds)

        if self._happens(self._strike_rate / 4):
            self._timeline.after(0, oversleep)

    def _happens(self, rate):
        return rate and self.raging and self._timeline.chance(rate)

    def _prolong(self, seconds):
        timeline = self._timeline
        self._until = max(self._until, timeline.now + seconds + _AFTERMATH)
        timeline.calm_at = max(timeline.calm_at, self._until)

    def _strike(self, term=None):
        world, timeline, pick = self._world, self._timeline, self._timeline.random.choice
        if not term or timeline.chance(0.3):
            term = pick([world.proxy, *world.candidates.values()]).leader
        if self._strikes_left and term and term.healthy:
            self._strikes_left -= 1
            self._prolong(seconds := pick(self._strikes)(self, term) or 0)
            # The world goes on while Berth cannot see it.
            if seconds and timeline.chance(0.6):
                deed = partial(pick(self._deeds), self, term)
                timeline.after(timeline.random.uniform(0, seconds), deed)
            if seconds and timeline.chance(0.3):
                timeline.after(timeline.random.uniform(0, seconds), self._strike)

    def _duration(self):
        """Now and then past the five minutes after which either side stops waiting."""
        timeline = self._timeline
        if timeline.chance(0.04):
            return timeline.random.uniform(290, 380)
        return timeline.between(0.05, 10) if timeline.chance(0.5) else timeline.between(10, 70)

    def _target_near(self, term):
        targets = self._world.targets
        return targets.get(term.seat.cluster.name) or self._timeline.random.choice(
            list(targets.values())
        )

    def _count(self, kind, term, seconds):
        term.trouble(seconds)
        side = term.seat.name.partition("-")[0]
        self._timeline.fault(f"{side} {kind}", term.name, "for", round(seconds, 2))
        return seconds

    # Each of these returns how long its fault lasts, if it lasts.

    def _crash(self, term):
        term.crash(seconds := self._count("crashes", term, self._duration()))
        return seconds

    def _pause(self, term):
        term.pause(seconds := self._count("pauses", term, self._duration()))
        return seconds

    def _isolate(self, term):
        seconds = self._timeline.between(0.5, 12)
        term.isolate(self._count("loses its API server", term, seconds))
        return seconds

    def _stall_watch(self, term):
        seconds = self._timeline.between(0.1, 40)
        self._count("watch stalls", term, seconds)
        term.watches[0].stall(seconds)
        return seconds

    def _expire_watch(self, term):
        seconds = self._timeline.between(0.01, 40)
        self._count("watch has a gap", term, seconds)
        term.watches[0].expire(seconds)
        return seconds

    def _cut(self, term):
        if term.streams:
            stream = self._timeline.random.choice(term.streams)
            self._timeline.fault("stream cut", stream.proxy.name, stream.candidate.name)
            stream.cut()

    def _stall_stream(self, term):
        if term.streams:
            stream, seconds = self._timeline.random.choice(term.streams), self._duration() % 20
            self._timeline.fault("stream stalls", stream.target.key, "for", round(seconds, 2))
            stream.stall(seconds)
            return seconds

    def _partition(self, term):
        cluster, seconds = self._target_near(term), self._duration()
        self._timeline.fault("partition", cluster.name, "for", round(seconds, 2))
        cluster.unreachable_until = max(cluster.unreachable_until, self._timeline.now + seconds)
        if leader := self._world.candidates[cluster.name].leader:
            for stream in leader.streams:
                stream.cut()
        return seconds

    def _delete_pod(self, term):
        self._world.users.delete(force=self._timeline.chance(0.3))

    def _edit_pod(self, term):
        self._world.users.edit()

    def _delete_delegate(self, term):
        self._world.owners.delete_delegate(force=self._timeline.chance(0.3))

    def _take_room(self, term):
        self._world.owners.run_own_pod(self._target_near(term))

    def _restart_kubelet(self, term):
        self._target_near(term).kubelets.restart()


_OUTAGES = (
    *[Faults._crash] * 4,
    *[Faults._pause, Faults._partition] * 2,
    Faults._isolate,
    Faults._stall_watch,
    Faults._expire_watch,
    Faults._cut,
    Faults._stall_stream,
)
_DEEDS = (
    *[Faults._delete_pod, Faults._delete_delegate] * 2,
    Faults._edit_pod,
    Faults._take_room,
    Faults._restart_kubelet,
)
