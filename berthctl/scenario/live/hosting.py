"""Sees one Scenario through, from the claim on it to the clean-up, however the run ends."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from berth.api.names import API_VERSION, SCENARIO_FINALIZER
from berth.api.scenarios.results import Status
from berth.api.scenarios.spec import SCENARIO, SOURCE_CLUSTER, Scenario
from berth.api.scenarios.turns import ScenarioView
from berth.errors import UserError, first_of
from berth.kube.calls import Request, delete
from berth.kube.client import ApiError
from berth.kube.objects import Json
from berth.tasks import TrackedGroup, cancel_until_done, race
from berthctl.access.cluster import Cluster
from berthctl.scenario.contexts import Contexts
from berthctl.scenario.live.checks import check_live
from berthctl.scenario.live.claim import Claim
from berthctl.scenario.live.cleanup import clean_up
from berthctl.scenario.live.runner import Runner
from berthctl.scenario.plan import clusters_of
from berthctl.scenario.reading import parse_scenario
from berthctl.scenario.recording import Recorder

# etcd takes 1.5 MiB, and the server adds to what is written.
MAX_OBJECT_BYTES = 2**20
ENDED = ("Succeeded", "Failed")
# On the object that stands in for a file.
RUN_FROM_FILE = "scenario.berth.dev/from-file"


@dataclass(frozen=True)
class Host:
    source: Cluster
    contexts: Contexts
    step_seconds: float
    progress: Callable[[str], None]
    # Where results go that are too large for the object.
    results: Path = Path()

    async def run_file(self, scenario: Scenario) -> Status:
        """Its object is there only while it runs: for the proxy, and for a later clean-up."""
        check_live(scenario.spec)
        metadata = {
            "generateName": "run-",
            "labels": {RUN_FROM_FILE: ""},
            "finalizers": [SCENARIO_FINALIZER],
        }
        manifest = {"apiVersion": API_VERSION, "kind": SCENARIO.name, "metadata": metadata}
        await self.check_served()
        made = await self.source.call(Request("POST", SCENARIO.path(), manifest | {"spec": {}}))
        claim, recorder = Claim(self.source, msgspec.convert(made, ScenarioView)), Recorder()
        if not await claim.take():
            raise UserError(f"someone has changed the Scenario {claim.name}")
        await self._see_through(claim, recorder, scenario)
        return recorder.status

    async def run_object(self, seen: ScenarioView) -> None:
        if await (claim := Claim(self.source, seen)).take():
            self.progress(f"Scenario {claim.name} begins")
            await self._see_through(claim, recorder := Recorder(), None)
            self.progress(f"Scenario {claim.name}: {recorder.status.phase}")

    async def bury(self, seen: ScenarioView) -> bool:
        """Cleans up after a runner that is gone. False if the Scenario has changed meanwhile."""
        if not await (claim := Claim(self.source, seen)).take():
            return False
        if seen.status.phase not in ENDED:
            await claim.write({"phase": "Failed", "message": "its runner ended before it did"})
        await race(claim.keep(), self._clean_up(claim))
        return True

    async def check_served(self) -> None:
        served = await self.source.resources_of(API_VERSION)
        if not any(resource["kind"] == SCENARIO.name for resource in served):
            raise UserError(
                f"context {self.source.context} does not know the kind Scenario; add it with "
                "kubectl apply --server-side -f charts/berth-scenario/crds"
            )

    async def _see_through(self, claim: Claim, recorder: Recorder, given: Scenario | None) -> None:
        beating = asyncio.create_task(claim.keep())
        try:
            try:
                await race(claim.raise_when_lost(), self._run(claim, recorder, given))
            except* UserError as group:
                recorder.fail(str(first_of(group)))
        finally:
            if recorder.status.phase not in (*ENDED, "Paused"):
                recorder.fail("its runner was stopped")
            try:
                await self._end(claim, recorder.status, keep_results=not given)
            finally:
                cancel_until_done([beating])
                await asyncio.wait([beating])

    async def _run(self, claim: Claim, recorder: Recorder, given: Scenario | None) -> None:
        runner = Runner(claim, recorder, self.step_seconds, self.progress)
        clusters: dict[str, Cluster] = {}
        async with AsyncExitStack() as stack, TrackedGroup() as tasks:
            while True:
                generation = claim.seen.metadata.generation
                scenario = given or await self._read(claim)
                check_live(scenario.spec)
                more = [name for name in clusters_of(scenario.spec) if name not in clusters]
                clusters |= await stack.enter_async_context(self.contexts.open(self.source, more))
                await runner.run(scenario.spec, clusters, tasks)
                if recorder.finish().phase != "Paused" or given:
                    return cancel_until_done(tasks.alive)
                # All stays as it is, until there are more operations or the Scenario is deleted.
                await self._keep_results(claim, recorder.status)
                await claim.until(lambda seen, old=generation: seen.metadata.generation > old)  # type: ignore[misc]
                recorder.status.phase = "Running"

    async def _read(self, claim: Claim) -> Scenario:
        return parse_scenario(await self._document(claim), f"Scenario {claim.name}")

    async def _document(self, claim: Claim) -> Json:
        found = await self.source.find(SCENARIO.path("", claim.name)) or {}
        metadata = {"name": claim.name, "uid": claim.uid}
        return {"apiVersion": API_VERSION, "kind": SCENARIO.name, "metadata": metadata} | {
            "spec": found.get("spec", {})
        }

    async def _end(self, claim: Claim, status: Status, keep_results: bool) -> None:
        if status.phase == "Paused" and keep_results:
            status.phase, status.message = "Failed", "its runner was stopped"
        try:
            await (self._keep_results(claim, status) if keep_results else claim.show(status))
        finally:
            self.progress("Cleaning up")
            try:
                await self._clean_up(claim)
            except UserError as error:
                left = f"the clean-up failed: {error}; try again with `berthctl scenario clean`"
                status.phase, status.message = (
                    "Failed",
                    "; ".join(filter(None, (status.message, left))),
                )
                self.progress(left)
                with suppress(ApiError):
                    await claim.show(status)

    async def _clean_up(self, claim: Claim) -> None:
        used = {name: m.context for name, m in claim.made.items() if name != SOURCE_CLUSTER}
        contexts = Contexts(self.contexts.kubeconfig, used | dict(self.contexts.given))
        async with contexts.open(self.source, used) as clusters:
            await clean_up(claim.uid, claim.made, clusters)
        if RUN_FROM_FILE in claim.seen.metadata.labels:
            await self.source.send(delete(SCENARIO.path("", claim.name), claim.uid))
        await claim.let_go()

    async def _keep_results(self, claim: Claim, status: Status) -> None:
        whole = msgspec.json.encode(await self._document(claim) | {"status": status})
        result = status.scenario_result
        if len(whole) > MAX_OBJECT_BYTES:
            file = self.results.resolve() / f"{claim.name}-{claim.uid}.json"
            note = f"The results are too large for this object. They are whole in {file}"
            try:
                await asyncio.to_thread(file.write_bytes, whole)
            except OSError as error:
                note = f"The results are too large for this object, and {file}: {error.strerror}"
                status.phase, status.message = "Failed", note
            result = msgspec.structs.replace(
                result, timeline={}, pods=[], notes=[*result.notes, note]
            )
            spec_bytes = len(whole) - len(msgspec.json.encode(status))
            if spec_bytes + len(msgspec.json.encode(result)) > MAX_OBJECT_BYTES:
                result = msgspec.structs.replace(result, steps=[], expectations=[])
        # What a merge patch does not name would stay from before a pause.
        emptied = dict.fromkeys(("timeline", "steps", "pods", "expectations", "notes"))
        await claim.show(
            status, scenarioResult=emptied | msgspec.to_builtins(result, str_keys=True)
        )
