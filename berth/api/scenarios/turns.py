"""How a scenario's runner and the proxy take turns, in the Scenario's status.

The runner sets the step's phase and raises `schedulers.turn`. The proxy answers once the scenario's
pods are paused or, in ControllerRunning, once it can place no more of them.
"""

import msgspec

from berth.api.scenarios.results import NodeResults, ScheduleResult, Usage
from berth.kube.objects import Fields, Meta

# In the binaryData of each part.
PART_KEY = "traces"


class Trace(Fields, frozen=True):
    """The proxy's part of an attempt, or one candidate's."""

    uid: str
    attempt: int
    choice: ScheduleResult | None = None
    nodes: NodeResults | None = None


class Heard(Fields, frozen=True):
    # Empty for the proxy's own.
    target: str
    # By the proxy's clock.
    at: float
    # A Trace as JSON, deflated.
    content: bytes


class Answer(Fields, frozen=True):
    turn: int = 0
    at: float = 0.0
    profiles: tuple[str, ...] = ()
    # Joined, these ConfigMaps hold a list of Heard, as MessagePack.
    namespace: str = ""
    parts: tuple[str, ...] = ()
    usage: dict[str, Usage] = msgspec.field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Turns(Fields, frozen=True):
    turn: int = 0
    # Those of its pods. The proxy that serves them all takes part.
    namespaces: tuple[str, ...] = ()
    # An Answer as JSON text, so that a merge patch replaces it whole.
    answer: str = ""


class Stage(Fields, frozen=True):
    phase: str = ""


class Made(Fields, frozen=True):
    """Where to look for what a scenario made in one cluster. It is written down beforehand."""

    cluster_uid: str
    context: str
    # As API paths.
    collections: tuple[str, ...]


class Runner(Fields, frozen=True):
    identity: str = ""
    # Rises for as long as the runner lives.
    beat: int = 0
    # By the scenario's name for the cluster.
    made: dict[str, Made] = msgspec.field(default_factory=dict)


class Progress(Fields, frozen=True):
    phase: str = ""
    step_status: Stage = Stage()
    schedulers: Turns = Turns()
    runner: Runner = Runner()

    @property
    def paused(self) -> bool:
        return self.phase == "Running" and self.step_status.phase != "ControllerRunning"


class ScenarioView(Fields, frozen=True):
    metadata: Meta
    status: Progress = Progress()


decode_scenario = msgspec.json.Decoder(ScenarioView).decode
