"""A Scenario's status. Times are seconds from the start of the run."""

from typing import Literal

import msgspec

from berth.api.decision import Decision

# Paused: the operations ran out with no doneOperation.
Phase = Literal["Pending", "Running", "Paused", "Succeeded", "Failed", "Unknown"]
StepPhase = Literal[
    "Operating",
    "OperatingCompleted",
    "ControllerRunning",
    "ControllerPaused",
    "ControllerCompleted",
    "Finished",
]
PodState = Literal["Pending", "Placed", "Succeeded", "Failed"]
# A Filter plugin's verdict, unless it is the reason for a veto.
PASSED = "passed"


class _Record(msgspec.Struct, gc=False, omit_defaults=True, rename="camel"):
    pass


class Step(_Record):
    major: int
    # Rises with each pod that the schedulers place or turn down.
    minor: int


class PluginScore(_Record):
    raw_score: float
    normalized_score: float
    final_score: float


class PluginResults(_Record):
    """By node, then by plugin."""

    filter: dict[str, dict[str, str]] = {}
    score: dict[str, dict[str, PluginScore]] = {}


class NodeResults(_Record):
    all_candidate_nodes: list[str] = []
    # Those that passed.
    all_filtered_nodes: list[str] = []
    plugin_results: PluginResults | None = None


class ScheduleResult(NodeResults, kw_only=True):
    """One attempt. Its own "nodes" are the targets, and `targets` has the real ones."""

    step: Step | None = None
    time: float = 0.0
    chosen: str = ""
    # By target, of those that were asked.
    answers: dict[str, str] = {}
    targets: dict[str, NodeResults] = {}


class PodEvent(_Record):
    # NAMESPACE/NAME, and its place in Result.pods.
    pod: str
    index: int
    # TARGET/NODE.
    bound_to: str = ""
    message: str = ""
    # The attempts since the pod's last event.
    schedule_result: list[ScheduleResult] = []


class OperationEvent(_Record):
    verb: str
    cluster: str = ""
    summary: str = ""


class Event(_Record):
    id: str
    step: Step
    time: float
    operation: OperationEvent | None = None
    pod_scheduled: PodEvent | None = None
    pod_unscheduled: PodEvent | None = None
    pod_ended: PodEvent | None = None
    pod_removed: PodEvent | None = None


class PodResult(_Record):
    namespace: str
    name: str
    state: PodState
    created_at: Step
    created_time: float
    labels: dict[str, str] = {}
    target: str = ""
    node: str = ""
    bound_at: Step | None = None
    # From its creation until it was first placed.
    wait: float | None = None
    # Why it waits or failed: in short, and as the pod says it.
    reason: str = ""
    message: str = ""
    deleted: bool = False
    decision: Decision | None = None


class Usage(_Record):
    """CPU is in millicores, and the rest in units."""

    nodes: int
    allocatable: dict[str, int]
    requested: dict[str, int]
    # Up, Down or Silent.
    link: str = ""


class Waits(_Record):
    count: int
    median: float
    p90: float
    p99: float
    longest: float


class StepSummary(_Record):
    """As things stood when the step ended."""

    step: int
    time: float
    clusters: dict[str, Usage]
    # Numbers of pods, by target and by reason.
    placed: dict[str, int]
    pending: dict[str, int]
    # Of the pods that were placed in this step.
    waits: Waits | None = None


class Finding(_Record):
    id: str
    step: int
    met: bool
    message: str


class Result(_Record):
    simulator_version: str
    # By major step.
    timeline: dict[int, list[Event]] = {}
    steps: list[StepSummary] = []
    pods: list[PodResult] = []
    expectations: list[Finding] = []
    # What the run could not show.
    notes: list[str] = []


class StepStatus(_Record):
    step: Step
    phase: StepPhase


class Status(_Record):
    phase: Phase
    step_status: StepStatus
    scenario_result: Result
    message: str = ""
