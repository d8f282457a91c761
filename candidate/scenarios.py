"""The candidate's part in live scenarios: it tells how it judged their pods, and catches up."""

import asyncio
import zlib

import msgspec

from berth.api.names import SCENARIO
from berth.api.scenarios.turns import Trace
from berth.framework.profile import Ranking
from berth.kube.client import ApiError
from berth.kube.retry import persistently
from berth.link.v1 import link_pb2 as wire
from berth.runtime.leadership import Term
from candidate.core.delegates.manifest import Identity
from candidate.core.reserving.admission import Admitted
from candidate.core.reserving.tracing import trace_nodes
from candidate.core.scheduler import CandidateScheduler
from candidate.core.sources.session import Session

_CATCH_UP_SECONDS = 120.0


class Scenarios:
    def __init__(self, term: Term, core: CandidateScheduler) -> None:
        self._term = term
        self._core = core
        # Each stream's latest request.
        self._asked: dict[Session, int] = {}
        self._wanted = asyncio.Event()
        core.on_catch_up, core.fitter.on_judged = self._ask, self._judged

    async def run(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            asked, self._asked = self._asked, {}
            await persistently("catching up", ApiError, TimeoutError)(self._catch_up)
            self._core.announce_room()
            for session, number in asked.items():
                session.send(wire.CandidateMessage(caught_up=number))

    async def _catch_up(self) -> None:
        async with asyncio.timeout(_CATCH_UP_SECONDS):
            await self._term.client.catch_up()

    def _ask(self, session: Session, number: int) -> None:
        self._asked[session] = number
        self._wanted.set()

    def _judged(self, identity: Identity, admitted: Admitted, ranking: Ranking | None) -> None:
        if SCENARIO not in admitted.template.pod.metadata.labels:
            return
        if session := self._core.session_of(identity):
            nodes = trace_nodes(self._core.snapshot, admitted, ranking)
            trace = msgspec.json.encode(Trace(identity.uid, identity.attempt, nodes=nodes))
            told = wire.Trace(pod_uid=identity.uid, content=zlib.compress(trace, 1))
            session.send(wire.CandidateMessage(trace=told))
