"""Runs a cluster's Scenarios, oldest first, and cleans up after runners that are gone."""

import asyncio
import logging
import time

from berth.api.names import SCENARIO_FINALIZER
from berth.api.scenarios.spec import SCENARIO
from berth.api.scenarios.turns import ScenarioView, decode_scenario
from berth.errors import UserError, first_of
from berth.kube.watch import Watch, list_all, start_watch
from berthctl.scenario.live.claim import ABANDONED_SECONDS
from berthctl.scenario.live.hosting import Host

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
# Each keeps its objects, its watches and its results in memory.
_MAX_PAUSED = 16


class Controller:
    def __init__(self, host: Host) -> None:
        self._host = host
        # By UID, with when this version was first seen.
        self._seen: dict[str, tuple[ScenarioView, float]] = {}
        self._in_hand: set[str] = set()

    async def run(self) -> None:
        await self._host.check_served()
        async with asyncio.TaskGroup() as tasks:
            watch = Watch(
                self._host.source, SCENARIO.path(), decode_scenario, self._saw, self._gone
            )
            await start_watch(tasks, watch)
            log.info("watching Scenarios")
            while True:
                if scenario := self._next():
                    self._in_hand.add(scenario.metadata.uid)
                    tasks.create_task(self._attend(scenario))
                await asyncio.sleep(_LOOK_SECONDS)

    def _next(self) -> ScenarioView | None:
        """One runs at a time, or each would take the other's room."""
        known = sorted(self._seen.values(), key=lambda e: e[0].metadata.creation_timestamp or "")
        held = [(scenario, since) for scenario, since in known if _is_held(scenario)]
        for scenario, since in held:
            silent = time.monotonic() - since > ABANDONED_SECONDS
            if silent and scenario.metadata.uid not in self._in_hand:
                return scenario
        paused = {s.metadata.uid for s, _ in held if s.status.phase == "Paused"}
        if len(held) > len(paused) or self._in_hand - paused or len(paused) >= _MAX_PAUSED:
            return None
        return next((scenario for scenario, _ in known if _is_new(scenario)), None)

    async def _attend(self, scenario: ScenarioView) -> None:
        meta = scenario.metadata
        try:
            if not _is_held(scenario):
                await self._host.run_object(scenario)
            elif await self._host.bury(scenario):
                log.info("cleaned up after Scenario %s", meta.name)
        except* UserError as group:
            log.warning("Scenario %s: %s", meta.name, first_of(group))
            await asyncio.sleep(ABANDONED_SECONDS)
        finally:
            self._in_hand.remove(meta.uid)

    def _saw(self, scenario: ScenarioView) -> None:
        self._seen[scenario.metadata.uid] = scenario, time.monotonic()

    def _gone(self, uid: str, last: ScenarioView | None) -> None:
        self._seen.pop(uid, None)


async def clean_abandoned(host: Host) -> None:
    await host.check_served()
    held = list(filter(_is_held, await list_all(host.source, SCENARIO.path(), decode_scenario)))
    if not held:
        return host.progress("No scenario has left anything behind")
    host.progress(f"Listening for {ABANDONED_SECONDS:g}s, for runners that are still at work")
    await asyncio.sleep(ABANDONED_SECONDS)
    for scenario in held:
        outcome = "cleaned up" if await host.bury(scenario) else "in other hands"
        host.progress(f"Scenario {scenario.metadata.name} is {outcome}")


def _is_held(scenario: ScenarioView) -> bool:
    return SCENARIO_FINALIZER in scenario.metadata.finalizers


def _is_new(scenario: ScenarioView) -> bool:
    untouched = not (scenario.status.phase or scenario.metadata.deletion_timestamp)
    return untouched and not _is_held(scenario)
