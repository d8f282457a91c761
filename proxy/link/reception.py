"""Gives each candidate that dials in the Target that its certificate names."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from berth.api.names import PROXY_LINK, PROXY_SCHEDULER
from berth.kube.client import Client
from berth.link.credentials import SecretName, Trust
from berth.link.identity import Identity
from berth.link.listener import Handler, Listener, distrusted
from berth.link.pipes import DIAL_IN, LAPSED, TUNNEL_IN, Ending, standing_by
from berth.runtime.leadership import Leadership, Term
from proxy.core.targets.fleet import CONNECTING
from proxy.link.caller_trust import CallerTrust
from proxy.link.session import ProxyPipe, Sessions

# A candidate dials at most this far apart.
_FIRST_CALL_SECONDS = 5.0
_REVIEW_SECONDS = 0.5
_NO_CALL = "its candidate has not dialed in"
_NOT_LISTENING = "it dials in, but the proxy runs without --listen"


@dataclass(eq=False)
class _Expected:
    term: Term
    sessions: Sessions
    secret: SecretName
    stream: asyncio.Task[Ending] | None = None

    def hang_up(self) -> None:
        """The stream handles no message after this."""
        if self.stream:
            self.stream.cancel()
            self.stream = None


class Reception:
    """Open on every replica, so that a standby can tell the candidate to dial again."""

    def __init__(self, client: Client, leadership: Leadership, namespace: str) -> None:
        self._client = client
        self._leadership = leadership
        self._own_secret = SecretName(namespace, PROXY_LINK)
        self._no_call = _NO_CALL
        if leadership.name != PROXY_SCHEDULER:
            self._no_call += f" to {leadership.name}; see its ClusterSource's dial.shareEndpoints"
        self._identity: Identity | None = None
        self._trust = CallerTrust(client, namespace)
        self._expected: dict[str, _Expected] = {}

    @asynccontextmanager
    async def listening(
        self, address: str | None, tls_dir: Path | None, tunnels: Handler
    ) -> AsyncIterator[None]:
        if not address:
            yield
            return
        self._identity = Identity(tls_dir or self._own_secret)
        listener = Listener(self._identity, self, {DIAL_IN: self._attend, TUNNEL_IN: tunnels})
        async with listener.listening(address), asyncio.TaskGroup() as tasks:
            chores = self._identity.keep_current(self._client), self._trust.keep_current()
            helpers = [tasks.create_task(chore) for chore in chores]
            yield
            for helper in helpers:
                helper.cancel()

    async def expect(self, term: Term, sessions: Sessions, secret: SecretName) -> None:
        """Takes the calls of one target, until cancelled."""
        target, expected = sessions.target, _Expected(term, sessions, secret)
        self._expected[target.key] = expected
        self._trust.want(expected, secret)
        patient_until, told = time.monotonic() + _FIRST_CALL_SECONDS, ""
        try:
            while True:
                obstacle = self._obstacle(secret)
                if not expected.stream:
                    overdue = target.link_problem == CONNECTING and time.monotonic() > patient_until
                    if obstacle != told or overdue:
                        sessions.failed(obstacle or self._no_call)
                    told = obstacle
                await asyncio.sleep(_REVIEW_SECONDS)
        finally:
            expected.hang_up()
            self._trust.drop(expected)
            if self._expected.get(target.key) is expected:
                del self._expected[target.key]

    def roots(self) -> bytes:
        return self._trust.roots

    def trust_for(self, name: str) -> Trust | Ending:
        if self._leadership.problem:
            return standing_by(self._leadership.problem)
        expected = self._expected.get(name)
        if expected and not expected.term.holds():
            return LAPSED
        trust = expected and self._trust.of.get(expected.secret)
        # The caller may belong to another namespace, so it is not told whether the Target exists.
        return trust if isinstance(trust, Trust) else distrusted(name)

    def _obstacle(self, secret: SecretName) -> str:
        if not self._identity:
            return _NOT_LISTENING
        if not self._identity.own:
            return f"the proxy has no certificate of its own in {self._own_secret}"
        trust = self._trust.of.get(secret)
        return trust if isinstance(trust, str) else ""

    async def _attend(self, name: str, pipe: ProxyPipe) -> Ending:
        expected = self._expected.get(name)
        if not expected or not expected.term.holds():
            return LAPSED
        expected.hang_up()
        if expected.sessions.target.link:
            expected.sessions.failed("its candidate is dialing in anew")
        stream = expected.term.tasks.create_task(expected.sessions.run(pipe, lambda: None))
        expected.stream = stream
        ending = Ending("ABORTED", "the stream was cut off")
        try:
            await asyncio.wait([stream])
            if stream.cancelled() or stream.exception():
                return Ending("ABORTED", "a newer stream, Target or proxy has taken over")
            ending = stream.result()
            return ending
        finally:
            if expected.stream is stream:
                expected.hang_up()
                expected.sessions.failed(f"{_NO_CALL} again: {ending.reason}")
