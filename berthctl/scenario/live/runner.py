"""Takes a scenario through its steps, on real clusters."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping

from msgspec import convert

from berth.api.names import PROXY_SCHEDULER
from berth.api.scenarios.results import StepPhase, Usage
from berth.api.scenarios.spec import SOURCE_CLUSTER, Operation, ScenarioSpec
from berth.api.scenarios.turns import Answer
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Meta, Pod
from berthctl.access.cluster import Cluster
from berthctl.inspection.reading import key_of
from berthctl.overlap import together
from berthctl.scenario.contexts import targets_of
from berthctl.scenario.live.attempts import Attempts, Change, fetch
from berthctl.scenario.live.checks import schedulers_of
from berthctl.scenario.live.claim import Claim
from berthctl.scenario.live.objects import Objects
from berthctl.scenario.live.site import Site
from berthctl.scenario.plan import Action, Step, actions, mistake, plan
from berthctl.scenario.recording import Recorder

_GREETING_SECONDS = 15.0
_NO_PROXY = (
    f"no proxy answered within {_GREETING_SECONDS:g}s; it takes part only if its chart has "
    "scenarios.enabled=true, and if it serves all of the scenario's namespaces"
)


class _Stopwatch:
    """The scenario's time. As it does offline, it stands still while the pods are paused."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._stopped_at: float | None = None

    def now(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._start

    def stop(self) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()

    def resume(self) -> None:
        self._start, self._stopped_at = time.monotonic() - self.now(), None


class Runner:
    def __init__(
        self, claim: Claim, recorder: Recorder, step_seconds: float, progress: Callable[[str], None]
    ) -> None:
        self._claim = claim
        self._recorder = recorder
        self._step_seconds = step_seconds
        self._progress = progress
        self._sites: dict[str, Site] = {}
        self._clock = _Stopwatch()
        self._attempts = Attempts(recorder)
        self._changes: list[Change] = []
        self._namespaces: set[str] = set()
        # By the key of each target that the proxy has reported.
        self._is_self: dict[str, bool] = {}
        # The proxy's latest. None while Berth has no part in the scenario.
        self._answer: Answer | None = None

    async def run(
        self, spec: ScenarioSpec, clusters: Mapping[str, Cluster], tasks: asyncio.TaskGroup
    ) -> None:
        """Takes the steps that it has not taken yet."""
        for name in [name for name in clusters if name not in self._sites]:
            site = self._sites[name] = Site(
                Objects(name, clusters[name], self._claim), self._claim.uid
            )
            if name == SOURCE_CLUSTER:
                site.on_pod = self._saw
            await site.follow(tasks)
        asked = set(schedulers_of(spec))
        self._namespaces = {namespace for _, namespace in asked}
        taken = self._recorder.result.steps
        try:
            for step in plan(spec):
                if not taken or step.major > taken[-1].step:
                    self._progress(f"Step {step.major}")
                    self._recorder.begin_step(step.major)
                    await self._pause({scheduler for scheduler, _ in asked})
                    await self._take(step)
        finally:
            self._record()

    async def _pause(self, schedulers: set[str]) -> None:
        if self._answer:
            self._clock.stop()
            return await self._in_time(self._enter("Operating"))
        if not schedulers or (self._recorder.result.steps and PROXY_SCHEDULER not in schedulers):
            return await self._enter("Operating")
        self._clock.stop()
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                self._answer = await self._claim.turn(self._recorder.status, self._namespaces)
        except TimeoutError:
            if PROXY_SCHEDULER in schedulers:
                raise UserError(_NO_PROXY) from None
            self._recorder.note(f"Only outcomes are recorded: {_NO_PROXY}")
            self._clock.resume()
        else:
            parts = resource_path("configmaps", self._answer.namespace)
            await self._sites[SOURCE_CLUSTER].objects.expect_in(parts)

    async def _take(self, step: Step) -> None:
        for operation in step.operations:
            self._record()
            self._recorder.operated(operation, self._clock.now())
            for action in actions(operation):
                await self._act(operation, action)
        await self._in_time(self._prepare())
        self._clock.resume()
        await self._in_time(self._schedule())
        for operation in step.waits:
            assert operation.wait_operation
            self._recorder.operated(operation, self._clock.now())
            await asyncio.sleep(operation.wait_operation.duration)
            await self._in_time(self._schedule())
        usage = await self._usage()
        self._recorder.enter("ControllerCompleted")
        await self._claim.show(self._recorder.status)
        self._recorder.end_step(step, self._clock.now(), usage)

    async def _usage(self) -> dict[str, Usage]:
        """The proxy's figures, and for clusters that it does not report, what they show."""
        usage = dict(self._answer.usage) if self._answer else {}
        if not usage.keys() <= self._is_self.keys():
            self._is_self = dict.fromkeys(usage, False) | {
                key_of(convert(target["metadata"], Meta)): bool(target["spec"].get("self"))
                for target in await targets_of(self._claim.source)
            }
        # A `self` target's figures are the source's.
        shown = {*usage, *(SOURCE_CLUSTER for key in usage if self._is_self[key])}
        others = [name for name in self._sites if name not in shown]
        found = await together(self._sites[name].usage() for name in others)
        return usage | {name: own for name, own in zip(others, found, strict=True) if own.nodes}

    async def _act(self, operation: Operation, action: Action) -> None:
        objects = self._sites[action.cluster].objects
        try:
            if operation.patch_operation:
                await objects.patch(action, operation.patch_operation)
            elif operation.delete_operation:
                await objects.delete(action)
            else:
                await objects.create(action.manifest)
        except UserError as error:
            cause = error.reply.message if isinstance(error, ApiError) else error
            where = f"{operation.verb}Operation in {action.cluster}"
            raise mistake(operation, f"{where}: {cause}") from None

    async def _prepare(self) -> None:
        """Lets the clusters do what they would by themselves, while Berth's pods are paused."""
        source = self._sites[SOURCE_CLUSTER]
        await together(site.await_controllers() for site in self._sites.values())
        namespaces = sorted({pod.metadata.namespace for pod in source.pods.values()})

        async def prepare(target: Site) -> None:
            for namespace in namespaces:
                await target.objects.ensure_namespace(namespace)
            await target.await_schedulers(())

        await together(prepare(site) for site in self._sites.values() if site is not source)
        await self._enter("OperatingCompleted")

    async def _schedule(self) -> None:
        """Until a round leaves the controllers with no pod to make, and no other pod placed."""
        source = self._sites[SOURCE_CLUSTER]
        while True:
            before = set(source.pods)
            await self._enter("ControllerRunning")
            await source.cluster.catch_up()
            await source.await_schedulers(self._answer.profiles if self._answer else ())
            await source.await_controllers()
            if source.pods.keys() == before:
                return self._record()

    async def _enter(self, phase: StepPhase) -> None:
        self._recorder.enter(phase)
        if not self._answer:
            return await self._claim.show(self._recorder.status)
        answer = self._answer = await self._claim.turn(self._recorder.status, self._namespaces)
        shift = self._clock.now() - answer.at
        self._attempts.add(await fetch(self._claim.source, answer), shift)
        for note in answer.notes:
            self._recorder.note(note)

    async def _in_time(self, work: Awaitable[None]) -> None:
        try:
            async with asyncio.timeout(self._step_seconds):
                await work
        except TimeoutError:
            causes = (site.awaited for site in self._sites.values())
            awaited = next(filter(None, causes), "the proxy's word")
            step, limit = self._recorder.step.major, f"{self._step_seconds:g}s (--step-timeout)"
            raise UserError(f"step {step}: waited {limit} for {awaited}") from None

    def _saw(self, uid: str, pod: Pod | None) -> None:
        self._changes.append(Change(self._clock.now(), uid, pod))

    def _record(self) -> None:
        changes, self._changes = self._changes, []
        self._attempts.record(changes)
