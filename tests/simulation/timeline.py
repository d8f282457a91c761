"""Virtual time, the one source of chance, and the trace."""

import random
from collections import Counter, deque
from functools import partial

from berthctl.simulation.clock import VirtualClock

# A schedule has about a thousand events. One that passes this many is going round in circles.
MAX_EVENTS = 200_000


class ViolationError(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Event:
    __slots__ = ("callback", "owner")

    def __init__(self, callback, owner):
        self.callback, self.owner = callback, owner

    def cancel(self):
        self.callback = None


class Timeline:
    def __init__(self, seed, tracing):
        self.random = random.Random(seed)
        self.events = 0
        self.faults = Counter()
        self.trace = [] if tracing else None
        # When the last fault, and the last act of the world around Berth, is over.
        self.calm_at = 0.0
        self._clock = VirtualClock()
        self.wall, self.run_until = self._clock.wall, self._clock.run_until

    @property
    def now(self):
        return self._clock.now()

    def after(self, seconds, callback, owner=None):
        """An event with an owner waits while that process is paused, and dies with it."""
        event = Event(callback, owner)
        self.put(seconds, event)
        return event

    def put(self, seconds, event):
        self._clock.after(seconds, partial(self._run, event))

    def disturb(self, seconds, callback):
        """For an event that Berth must be given time to get over."""
        self.calm_at = max(self.calm_at, self.now + seconds)
        self.after(seconds, callback)

    def _run(self, event):
        owner = event.owner
        if event.callback is None or (owner and owner.ended):
            return
        if owner and owner.paused:
            return owner.overdue.append(event)
        self.events += 1
        if self.events > MAX_EVENTS:
            raise ViolationError("livelock", f"{MAX_EVENTS} events and no end")
        event.callback()

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        """Each order of magnitude is as likely as the next."""
        return low * (high / low) ** self.random.random()

    def note(self, who, *what):
        """Parts are turned into text, and functions among them called, only for a trace."""
        if self.trace is not None:
            words = " ".join(str(part() if callable(part) else part) for part in what)
            self.trace.append(f"{self.now:9.4f} {who:<14} {words}".rstrip())

    def fault(self, kind, *what):
        self.faults[kind] += 1
        self.note("FAULT", f"{kind}:", *what)


class Pipe:
    """Delivers to a process in order, whatever the delays."""

    def __init__(self, timeline, receiver, deliver):
        self._timeline, self._receiver, self._deliver = timeline, receiver, deliver
        self._items = deque()
        self._clear_at = 0.0

    def send(self, item, delay):
        now = self._timeline.now
        self._items.append(item)
        self._clear_at = max(self._clear_at, now + delay)
        self._timeline.after(self._clear_at - now, self._arrive, self._receiver)

    def stall(self, seconds):
        """Holds back what is sent from now on."""
        self._clear_at = max(self._clear_at, self._timeline.now + seconds)
        self._timeline.calm_at = max(self._timeline.calm_at, self._clear_at)

    def lose_tail(self):
        for _ in range(self._timeline.random.randint(0, len(self._items))):
            self._items.pop()

    def lose_all(self):
        self._items.clear()

    def _arrive(self):
        if self._items:
            self._deliver(self._items.popleft())
