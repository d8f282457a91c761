"""A link's stream: ordered and delayed, with cuts that each end notices in its own time."""

from functools import partial

from berth.link.transport import HELLO_SECONDS
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION
from berthctl.simulation.links import Greeting
from candidate.core.sources.session import StreamRefusedError
from proxy.core.targets.fleet import Link
from tests.simulation.timeline import Pipe
from tests.simulation.wording import describe_message

# A peer that answers no pings counts as gone after 10 to 20 s.
_PING_SECONDS = 10.0


class Stream:
    """Does for both ends what proxy.link and candidate.link do."""

    def __init__(self, proxy, target, candidate):
        self.proxy, self.target, self.candidate = proxy, target, candidate
        self._timeline, self._faults = proxy.timeline, proxy.world.faults
        self._up = Pipe(self._timeline, candidate, self._at_candidate)
        self._down = Pipe(self._timeline, proxy, self._at_proxy)
        self._broken = False
        self._session, self._greeting = None, Greeting()
        proxy.streams.append(self)
        candidate.streams.append(self)
        hello = wire.Hello(
            protocol_version=PROTOCOL_VERSION,
            cluster_uid=proxy.seat.cluster.name,
            target=target.key,
            epoch=proxy.number,
        )
        self._up.send(wire.ProxyMessage(hello=hello), self._delay())
        self._deadline = proxy.after(HELLO_SECONDS, self._proxy_notices)

    def stall(self, seconds):
        self._timeline.random.choice((self._up, self._down)).stall(seconds)

    def cut(self):
        if self._broken:
            return
        self._broken = True
        timeline = self._timeline
        self._up.lose_tail()
        self._down.lose_tail()
        for end, notice in (
            (self.proxy, self._proxy_notices),
            (self.candidate, self._candidate_notices),
        ):
            silent = self._faults.raging and timeline.chance(0.3)
            delay = self._ping_timeout() if silent else timeline.between(0.001, 0.2)
            timeline.calm_at = max(timeline.calm_at, timeline.now + delay)
            end.after(delay, notice)

    def fall_silent(self, term, seconds):
        """A stopped process answers no pings. One whose event loop hangs still does."""
        if (timeout := self._ping_timeout()) < seconds and self._timeline.chance(0.6):
            if term is self.proxy:
                self.candidate.after(timeout, self._candidate_notices)
            else:
                self.proxy.after(timeout, self._proxy_notices)

    def _ping_timeout(self):
        return self._timeline.random.uniform(_PING_SECONDS, 2 * _PING_SECONDS)

    def _delay(self):
        return self._timeline.between(0.0005, self._faults.link_delay)

    def _send(self, pipe, sender, message):
        if self._broken:
            return
        pipe.send(message, self._delay())
        if self._faults.repeats_message():
            self._timeline.fault("message repeated", partial(describe_message, message))
            pipe.send(message, self._delay())
        self._faults.tempt(sender, 0.3)

    def _at_candidate(self, message):
        if self not in self.candidate.streams:
            return
        core = self.candidate.core
        self._note(self.candidate, self.proxy, message)
        if self._session:
            return core.receive(self._session, message)
        send = partial(self._send, self._down, self.candidate)
        try:
            self._session = core.open("source", message.hello, send, lambda *_: self.cut())
        except StreamRefusedError:
            self.cut()

    def _at_proxy(self, message):
        if self not in self.proxy.streams:
            return
        self._note(self.proxy, self.candidate, message)
        if self.target.link:
            self.proxy.core.receive(self.target, message)
        elif self._greeting.is_ended_by(message):
            self._deadline.cancel()
            link = Link(self._greeting.welcome, partial(self._send, self._up, self.proxy))
            self.proxy.linked(self.target, link, self._greeting.inventory)

    def _proxy_notices(self):
        if self in self.proxy.streams:
            self.proxy.streams.remove(self)
            self.cut()
            self.proxy.unlinked(self.target)

    def _candidate_notices(self):
        if self in self.candidate.streams:
            self._timeline.note(self.candidate.name, "loses its stream from", self.proxy.name)
            self.candidate.streams.remove(self)
            self.cut()
            if self._session:
                self.candidate.core.close(self._session)

    def _note(self, receiver, sender, message):
        if self._timeline.trace is not None:
            self._timeline.note(receiver.name, "<-", sender.name, describe_message(message))
