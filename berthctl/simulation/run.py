"""Runs a scenario offline, step by step."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from berth.api.scenarios.results import Status
from berth.api.scenarios.spec import ScenarioSpec
from berth.errors import UserError
from berthctl.scenario import plan
from berthctl.scenario.recording import Recorder
from berthctl.simulation.attempts import Attempts, Detail
from berthctl.simulation.operations import Operator
from berthctl.simulation.settling import Settling
from berthctl.simulation.store import Stored
from berthctl.simulation.vetting import vetted
from berthctl.simulation.world import Settings, World

_WAIT_SLICES = 100


class Progress:
    """This one shows nothing."""

    def begin(self, task: str, total: int) -> None:
        pass

    def advance(self) -> None:
        pass


def simulate(
    spec: ScenarioSpec,
    settings: Settings,
    detail: Detail = "auto",
    progress: Progress | None = None,
    *,
    trusted: bool = False,
) -> Status:
    """Raises UserError for a mistake that shows before the run. A later one fails the run.

    `trusted` says that its objects are valid and complete.
    """
    recorder = Recorder(decisions=detail != "none")
    with _without_logs():
        spec = spec if trusted else vetted(spec, recorder.note)
        try:
            run = _Run(spec, settings, recorder, detail, progress or Progress())
            for step in plan.plan(spec):
                run.take(step)
            run.note_empty_clusters()
        except UserError as error:
            recorder.fail(str(error))
    return recorder.finish()


@contextmanager
def _without_logs() -> Iterator[None]:
    """The daemons' warnings are about the faults that the scenario asked for."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


class _Run:
    def __init__(
        self,
        spec: ScenarioSpec,
        settings: Settings,
        recorder: Recorder,
        detail: Detail,
        progress: Progress,
    ) -> None:
        self._world = world = World(settings)
        self._recorder = recorder
        self._progress = progress
        # The pending pods that the progress has not counted in this step.
        self._untried: set[str] = set()
        Attempts(world, recorder, detail)
        world.proxy.core.pods.placing.on_remark = lambda _, remark: recorder.note(remark)
        world.source.api.watch("Pod", self._pod_changed)
        self._operator = Operator(world, spec, recorder.note)

    def take(self, step: plan.Step) -> None:
        world, recorder = self._world, self._recorder
        self._start_pods()
        recorder.begin_step(step.major)
        self._operate(step)
        recorder.enter("ControllerRunning")
        self._progress.begin(f"Step {step.major}: placing", len(self._untried))
        world.proxy.resume()
        self._settle()
        for operation in step.waits:
            assert operation.wait_operation
            recorder.operated(operation, world.clock.now())
            self._wait(step, operation.wait_operation.duration)
        self._take_notes()
        recorder.end_step(step, world.clock.now(), world.usage())

    def _operate(self, step: plan.Step) -> None:
        world = self._world
        world.proxy.pause()
        self._progress.begin(
            f"Step {step.major}: operating", sum(map(plan.size_of, step.operations))
        )
        self._operator.introduce(name for o in step.operations for name in plan.clusters_for(o))
        world.deliver_news()
        for operation in step.operations:
            self._recorder.operated(operation, world.clock.now())
            self._operator.carry_out(operation, self._progress.advance)
        world.tend_links()
        for candidate in world.candidates.values():
            candidate.core.report_capacity()
        world.clock.advance()

    def _wait(self, step: plan.Step, seconds: float) -> None:
        clock = self._world.clock
        start = clock.now()
        self._progress.begin(f"Step {step.major}: waiting", _WAIT_SLICES)
        self._untried.clear()
        for part in range(1, _WAIT_SLICES + 1):
            self._start_pods()
            clock.run_until(start + seconds * part / _WAIT_SLICES)
            self._progress.advance()
        self._settle()

    def _start_pods(self) -> None:
        for cluster in self._world.clusters.values():
            cluster.start_pods()
        self._world.clock.advance()

    def _settle(self) -> None:
        if not Settling(self._world).run():
            self._recorder.note(
                f"Step {self._recorder.step.major} was ended after an hour in which no pod was "
                "placed, though the proxy kept trying"
            )

    def _pod_changed(self, stored: Stored, last: bool) -> None:
        pod, recorder, now = stored.view, self._recorder, self._world.clock.now()
        uid = pod.metadata.uid
        if uid not in recorder.indexes:
            self._untried.add(uid)
        if recorder.pod_changed(pod, now) or last:
            self._world.progress += 1
        if last:
            recorder.pod_removed(uid, now)
        if uid in self._untried and (pod.status.conditions or last):
            self._untried.remove(uid)
            self._progress.advance()

    def note_empty_clusters(self) -> None:
        """A mistyped name makes one."""
        steps = self._recorder.result.steps
        used = {name for step in steps for name, usage in step.clusters.items() if usage.nodes}
        for name in (name for name in self._world.weather if name not in used):
            self._recorder.note(f"The target {name} never has a node")

    def _take_notes(self) -> None:
        for name, candidate in self._world.candidates.items():
            for reason in candidate.handovers:
                self._recorder.note(
                    f"Some pods need the own scheduler of {name}, as {reason}. That is not "
                    "simulated, so they stay pending and take no room"
                )
        for name, cluster in self._world.clusters.items():
            if name != self._world.source.name and cluster.rejection:
                self._recorder.note(f"In {name}, a kubelet turned away {cluster.rejection}")
