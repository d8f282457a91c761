"""Takes the proxy's turns in live scenarios (see berth.api.scenarios.turns)."""

import asyncio
import itertools
from base64 import b64encode
from collections.abc import Callable

import msgspec

from berth.api import names
from berth.api.scenarios.spec import SCENARIO
from berth.api.scenarios.turns import PART_KEY, Answer, ScenarioView, decode_scenario
from berth.kube.calls import Request, patch, resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Meta
from berth.kube.retry import persistently
from berth.kube.watch import Watch
from berth.link.v1 import link_pb2 as wire
from berth.runtime.leadership import Term
from proxy.core.scenarios.pausing import MAX_HEARD_BYTES, Run, ScenarioPods
from proxy.core.scheduler import ProxyScheduler, Settings
from proxy.core.targets.fleet import Target

# A ConfigMap holds 1 MiB.
_PART_BYTES = 900_000
_LOOK_SECONDS = 0.02


class Scenarios:
    def __init__(self, term: Term, core: ProxyScheduler, settings: Settings) -> None:
        self._term = term
        self._core = core
        self._settings = settings
        self._pods = ScenarioPods(term.clock, core)
        # By the Scenario's UID. A turn lasts until it is answered, or the Scenario moves on.
        self._turns: dict[str, tuple[int, asyncio.Task[None]]] = {}
        self._numbers = itertools.count(1)
        self._caught_up: dict[str, int] = {}
        core.for_scenarios = self._receive

    async def run(self) -> None:
        client, path = self._term.client, SCENARIO.path()
        await Watch(client, path, decode_scenario, self._changed, self._removed).run()

    def _changed(self, scenario: ScenarioView) -> None:
        meta, status = scenario.metadata, scenario.status
        ours = all(map(self._settings.share.covers, status.schedulers.namespaces))
        if not ours or meta.deletion_timestamp or status.phase not in ("Running", "Paused"):
            return self._removed(meta.uid, None)
        self._pods.follow(meta.uid, status.paused)
        turn, task = self._turns.get(meta.uid, (0, None))
        if turn != status.schedulers.turn:
            if task:
                task.cancel()
            retrying = persistently(f"answering Scenario {meta.name}", ApiError)
            task = self._term.tasks.create_task(retrying(self._answer, scenario))
            self._turns[meta.uid] = status.schedulers.turn, task

    def _removed(self, uid: str, last: ScenarioView | None) -> None:
        if turn := self._turns.pop(uid, None):
            turn[1].cancel()
        self._pods.forget(uid)

    def _receive(self, target: Target, message: wire.CandidateMessage) -> None:
        if message.HasField("trace"):
            self._pods.traced(target, message.trace)
        else:
            self._caught_up[target.key] = message.caught_up

    async def _answer(self, scenario: ScenarioView) -> None:
        meta = scenario.metadata
        if scenario.status.step_status.phase == "OperatingCompleted":
            # So that every target knows of the step's nodes before the first of its pods comes.
            await self._catch_up()
        elif not scenario.status.paused:
            await self._come_to_rest(meta.uid)
        run = self._pods.runs[meta.uid]
        heard = list(run.heard)
        parts = await self._store(meta, msgspec.msgpack.encode(heard) if heard else b"")
        answer = Answer(
            scenario.status.schedulers.turn,
            self._term.clock.now(),
            tuple(self._settings.filter_waits),
            self._settings.namespace,
            parts,
            self._pods.usage(),
            self._notes(run),
        )
        status = {"schedulers": {"answer": msgspec.json.encode(answer).decode()}}
        body = {"metadata": {"uid": meta.uid}, "status": status}
        del run.heard[: len(heard)]
        run.size = 0
        run.tries.clear()
        await self._term.client.call(patch(SCENARIO.path("", meta.name, "status"), body))

    async def _come_to_rest(self, uid: str) -> None:
        """Until nothing has changed while all sides caught up, and told each other of room."""
        before = None
        while True:
            await _until(lambda: self._pods.at_rest(uid))
            if before == (before := self._pods.outcomes(uid)):
                return
            self._pods.reconsider(uid)
            await self._catch_up()

    async def _catch_up(self) -> None:
        number = next(self._numbers)
        links = {t: t.link for t in self._core.fleet.targets if t.link and t.link.welcome.scenarios}
        for link in links.values():
            link.send(wire.ProxyMessage(catch_up=number))
        await self._term.client.catch_up()
        await _until(
            lambda: all(
                target.link is not link or self._caught_up.get(target.key, 0) >= number
                for target, link in links.items()
            )
        )

    async def _store(self, owner: Meta, content: bytes) -> tuple[str, ...]:
        """The runner deletes each part once it is read. If it cannot, they go with the Scenario."""
        kind = {"apiVersion": names.API_VERSION, "kind": SCENARIO.name}
        metadata = {
            "generateName": "berth-scenario-",
            "labels": {names.SCENARIO: owner.uid},
            "ownerReferences": [kind | {"name": owner.name, "uid": owner.uid}],
        }
        path, parts = resource_path("configmaps", self._settings.namespace), []
        for start in range(0, len(content), _PART_BYTES):
            data = {PART_KEY: b64encode(content[start : start + _PART_BYTES]).decode()}
            part = Request("POST", path, {"metadata": metadata, "binaryData": data})
            parts.append((await self._term.client.call(part))["metadata"]["name"])
        return tuple(parts)

    def _notes(self, run: Run) -> tuple[str, ...]:
        notes = [
            f"The candidate of {target.key} takes no part in scenarios, so its nodes' verdicts are "
            "missing, and a step may end before it has seen a change"
            for target in self._core.fleet.targets
            if target.link and not target.link.welcome.scenarios
        ]
        if run.size > MAX_HEARD_BYTES:
            notes.append(f"A step's attempts past the first {MAX_HEARD_BYTES >> 20} MiB are lost")
        return (*notes, *sorted(run.remarks))


async def _until(holds: Callable[[], bool]) -> None:
    """Looks, so that the path of every other pod has nothing to notify."""
    while not holds():  # noqa: ASYNC110
        await asyncio.sleep(_LOOK_SECONDS)
