"""The link between the proxy and one candidate, with the delay and the faults that it is given."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from berth.clock import Clock, Timer
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION
from candidate.core.scheduler import CandidateScheduler
from candidate.core.sources.session import Session, StreamRefusedError
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Link, Target

M = TypeVar("M")

# A peer that answers no pings counts as gone after 10 to 20 s.
SILENCE_SECONDS = 15.0
_CUT = "the link is down"


@dataclass
class Weather:
    """What lies between the source and one cluster."""

    state: str = "Up"
    delay: float = 0.0


class Greeting:
    """Collects what a candidate says first."""

    def __init__(self) -> None:
        self.welcome = wire.Welcome()
        self.inventory: list[wire.Report] = []

    def is_ended_by(self, message: wire.CandidateMessage) -> bool:
        kind: str | None = message.WhichOneof("kind")
        if kind == "welcome":
            self.welcome = message.welcome
        elif kind == "report":
            self.inventory.append(message.report)
        return kind == "inventory_end"


class _Direction(Generic[M]):
    def __init__(self, clock: Clock, weather: Weather, deliver: Callable[[list[M]], None]) -> None:
        # Each with the time at which it arrives.
        self.batches: deque[tuple[float, list[M]]] = deque()
        self._clock = clock
        self._weather = weather
        self._deliver = deliver

    def send(self, message: M) -> None:
        due = self._clock.now() + self._weather.delay
        if self.batches and self.batches[-1][0] >= due:
            return self.batches[-1][1].append(message)
        self.batches.append((due, [message]))
        self._clock.after(self._weather.delay, self.deliver_due)

    def deliver_due(self) -> None:
        while self.batches and self.batches[0][0] <= self._clock.now():
            if self._weather.state != "Up":
                return
            self._deliver(self.batches.popleft()[1])


class Connection:
    def __init__(
        self,
        clock: Clock,
        weather: Weather,
        proxy: ProxyScheduler,
        target: Target,
        candidate: CandidateScheduler,
        source_uid: str,
    ) -> None:
        self.weather = weather
        # The name in its certificate.
        self.source = ""
        # Called when the candidate has taken in some messages.
        self.on_heard: Callable[[], None] = lambda: None
        self._clock = clock
        self._proxy = proxy
        self._target = target
        self._candidate = candidate
        self._hello = wire.Hello(
            protocol_version=PROTOCOL_VERSION, cluster_uid=source_uid, target=target.key, epoch=1
        )
        self._session: Session | None = None
        self._silence: Timer | None = None
        self._up = _Direction(clock, weather, self._at_candidate)
        self._down = _Direction(clock, weather, self._at_proxy)

    @property
    def busy(self) -> bool:
        return self.weather.state == "Up" and bool(self._up.batches or self._down.batches)

    def follow_weather(self) -> None:
        """A link that can open does so at once, whatever its delay."""
        if self.weather.state == "Down" or not (self._session or self.weather.state == "Up"):
            self._close(_CUT)
        elif self.weather.state == "Silent":
            close = partial(self._close, "the candidate answers no pings")
            self._silence = self._silence or self._clock.after(SILENCE_SECONDS, close)
        elif self._session:
            self._end_silence()
            self._clock.after(0, self._up.deliver_due)
            self._clock.after(0, self._down.deliver_due)
        else:
            self._open()

    def _open(self) -> None:
        greeting, proxy, target = Greeting(), self._proxy, self._target
        said: list[wire.CandidateMessage] = []
        try:
            self._session = self._candidate.open(
                self.source, self._hello, said.append, lambda _, reason: self._close(reason)
            )
        except StreamRefusedError as error:
            return self._close(error.args[-1])
        self._session.send = self._down.send
        messages = iter(said)
        while not greeting.is_ended_by(next(messages)):
            pass
        link = Link(greeting.welcome, self._up.send, built_in=target.is_self)
        proxy.link_opened(target, link, greeting.inventory)
        self._at_proxy(list(messages))

    def _close(self, problem: str) -> None:
        self._end_silence()
        if session := self._session:
            self._session = None
            self._candidate.close(session)
        self._proxy.link_failed(self._target, problem)
        self._up.batches.clear()
        self._down.batches.clear()

    def _end_silence(self) -> None:
        if self._silence:
            self._silence.cancel()
            self._silence = None

    def _at_candidate(self, messages: list[wire.ProxyMessage]) -> None:
        if session := self._session:
            for message in messages:
                self._candidate.receive(session, message)
            self.on_heard()

    def _at_proxy(self, messages: list[wire.CandidateMessage]) -> None:
        if self._session:
            for message in messages:
                self._proxy.receive(self._target, message)
