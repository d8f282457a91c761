"""A runner's hold on a Scenario: its heartbeat, its status, and its turns with the proxy."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Collection
from itertools import count

import msgspec

from berth.api.names import SCENARIO_FINALIZER
from berth.api.scenarios.results import Status
from berth.api.scenarios.spec import SCENARIO
from berth.api.scenarios.turns import Answer, Made, ScenarioView, decode_scenario
from berth.errors import UserError
from berth.kube.calls import Request, patch
from berth.kube.client import ApiError
from berth.kube.objects import Json
from berth.kube.retry import repeat_if_safe
from berth.kube.watch import Watch
from berthctl.access.cluster import Cluster

_BEAT_SECONDS = 3.0
# A Scenario that is held, and has not changed for this long, has lost its runner.
ABANDONED_SECONDS = 15.0


class Claim:
    def __init__(self, source: Cluster, scenario: ScenarioView) -> None:
        self.source = source
        self.seen = scenario
        self.name, self.uid = scenario.metadata.name, scenario.metadata.uid
        self.made = dict(scenario.status.runner.made)
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._turns = count(scenario.status.schedulers.turn + 1)
        self._changed = asyncio.Event()

    async def take(self) -> bool:
        """False if the Scenario has changed since it was seen, so that another may have it."""
        meta = self.seen.metadata
        version = {"resourceVersion": meta.resource_version}
        try:
            if SCENARIO_FINALIZER not in meta.finalizers:
                held = version | {"finalizers": [*meta.finalizers, SCENARIO_FINALIZER]}
                taken = await self.source.call(patch(self._path(), {"metadata": held}))
                version = {"resourceVersion": taken["metadata"]["resourceVersion"]}
            body = {"metadata": version, "status": {"runner": {"identity": self._identity}}}
            taken = await self.source.call(patch(self._path("status"), body))
        except ApiError as error:
            if error.reply.code not in (404, 409):
                raise
            return False
        self.seen = msgspec.convert(taken, ScenarioView)
        return True

    async def keep(self) -> None:
        """Beats and watches, until cancelled."""
        only = {"fieldSelector": f"metadata.name={self.name}"}
        watch = Watch(
            self.source, SCENARIO.path(), decode_scenario, self._saw, self._gone, selectors=only
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            for beat in count(1):
                await asyncio.sleep(_BEAT_SECONDS)
                # A beat that fails is made up for by the next.
                await self.source.send(self._status_patch({"runner": {"beat": beat}}))

    async def raise_when_lost(self) -> None:
        await self.until(
            lambda seen: (
                bool(seen.metadata.deletion_timestamp)
                or seen.status.runner.identity != self._identity
            )
        )
        deleted = self.seen.metadata.deletion_timestamp
        cause = "was deleted" if deleted else "was given up, as this runner had fallen silent"
        raise UserError(f"the Scenario {self.name} {cause}")

    async def until(self, holds: Callable[[ScenarioView], bool]) -> None:
        while not holds(self.seen):
            await self._changed.wait()

    async def note(self, name: str, made: Made) -> None:
        self.made[name] = made
        await self.write({"runner": {"made": {name: made}}})

    async def show(self, status: Status, **more: object) -> None:
        progress = {"phase": status.phase, "stepStatus": status.step_status}
        await self.write(progress | {"message": status.message or None} | more)

    async def turn(self, status: Status, namespaces: Collection[str]) -> Answer:
        """Shows the step's phase, and waits until the proxy has done what that calls for."""
        number = next(self._turns)
        await self.show(status, schedulers={"turn": number, "namespaces": sorted(namespaces)})
        await self.until(lambda seen: _answer(seen).turn == number)
        return _answer(self.seen)

    async def write(self, status: Json) -> None:
        await self._call(self._status_patch(status))

    async def let_go(self) -> None:
        """For when nothing is left to clean up."""
        found = await self.source.find(self._path())
        if found and found["metadata"]["uid"] == self.uid:
            others = [f for f in found["metadata"].get("finalizers", ()) if f != SCENARIO_FINALIZER]
            body = {"metadata": {"uid": self.uid, "finalizers": others}}
            await self._call(patch(self._path(), body))

    async def _call(self, request: Request) -> None:
        reply = await repeat_if_safe(request, lambda: self.source.send(request))
        if not reply.ok and reply.code != 404:
            raise ApiError(request, reply)

    def _status_patch(self, status: Json) -> Request:
        return patch(self._path("status"), {"metadata": {"uid": self.uid}, "status": status})

    def _path(self, subresource: str = "") -> str:
        return SCENARIO.path("", self.name, subresource)

    def _saw(self, scenario: ScenarioView) -> None:
        meta = scenario.metadata
        if meta.uid == self.uid and meta.version >= self.seen.metadata.version:
            self.seen = scenario
            self._changed.set()
            self._changed = asyncio.Event()

    def _gone(self, uid: str, last: ScenarioView | None) -> None:
        if uid == self.uid:
            meta = msgspec.structs.replace(self.seen.metadata, deletion_timestamp="gone")
            self._saw(msgspec.structs.replace(self.seen, metadata=meta))


def _answer(scenario: ScenarioView) -> Answer:
    return msgspec.json.decode(scenario.status.schedulers.answer or "{}", type=Answer)
