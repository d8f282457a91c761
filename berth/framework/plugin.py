"""The extension points, in the order in which a pod meets them, and what plugins are given.

A plugin subclasses Plugin and has the methods of the points that it needs. None may block.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from berth.framework.dra import DraManager
from berth.framework.listers import Change, Occupant
from berth.framework.permits import WaitingRoom
from berth.framework.verdicts import Handover, Hold, Mask, Preference, Refusal, Scores, Skip, Veto
from berth.kube.calls import Api, Request
from berth.kube.events import EventRecorder
from berth.kube.objects import Json, Pod
from berth.settings.config import Section

Lister = TypeVar("Lister")


@dataclass(frozen=True)
class Handle(Generic[Lister]):
    """All that a plugin may touch."""

    snapshot: Lister
    client: Api
    events: EventRecorder
    waiting: WaitingRoom
    # In the candidate.
    dra: DraManager | None = None


class Plugin(Generic[Lister]):
    name: ClassVar[str]
    weight: ClassVar[int] = 1
    # The model of its `pluginConfig` args, whose kind is NAME + `Args`.
    args_model: ClassVar[type[Section]] = Section
    # The queueing hint: a candidate looks again at a pod that this plugin vetoed only after one
    # of these, and tells the source only if the pod then fits.
    wakes_on: ClassVar[frozenset[Change]] = frozenset(Change)

    def __init__(self, args: Any, handle: Handle[Lister]) -> None:
        self.args = args
        self.handle = handle
        self.snapshot = handle.snapshot


@dataclass(slots=True)
class Template:
    """What all pods with equal labels, annotations and spec share."""

    pod: Pod
    # PreFilter's results, by plugin name.
    states: dict[str, Any] = field(default_factory=dict)
    refusal: Refusal | None = None


@dataclass(slots=True, eq=False)
class Cycle:
    """One attempt to place one pod, from PreScore on."""

    # The source pod's UID, on both sides.
    uid: str
    template: Template
    # In the proxy: the score of each reservation, by the row of its target.
    offered_scores: Mapping[int, float] = field(default_factory=dict)
    # From Reserve on: the name and the row of the node or target. A pod that would wait for
    # an autoscaler or in a queue has none, and meets neither Reserve nor Permit.
    place: str = ""
    row: int = -1
    # For Bind, and in the candidate for PreBind to edit: the Binding, or the delegate.
    manifest: Json = field(default_factory=dict)
    # In the proxy, until PreBind ends: for the source pod. They ride on a write that is due anyway.
    annotations: dict[str, str] = field(default_factory=dict)
    # For plugins' own use, by plugin name.
    notes: dict[str, Any] = field(default_factory=dict)


class QueueSort(Protocol):
    def queue_sort(self, pod: Pod) -> tuple[float, ...]:
        """Lower keys go first, and equal ones in order of arrival. Runs in the proxy."""


class PreFilter(Protocol):
    def pre_filter(self, pod: Pod) -> Any:
        """A Refusal, SKIP, or the state that Filter and Score get.

        Runs once per template, so it must not depend on the snapshot or on the pod's name.
        """


class Filter(Protocol):
    def filter(self, pod: Pod, state: Any) -> Iterable[Veto | Preference | Handover | Refusal]:
        """Judges all rows at once, for every pod of the template. A Refusal rules out all.

        A candidate runs it again at Commit, with the pod's own charge lifted.
        """


class Trial(NamedTuple):
    """Lets a candidate's PostFilter try what preemption would do."""

    # The rows against which all vetoes are preemptible.
    hopeful: Mask
    # Whether the pod would pass every filter on the row, without the occupants that are picked.
    fits_without: Callable[[int, Callable[[Occupant], bool]], bool]


class PostFilter(Protocol):
    def post_filter(
        self, pod: Pod, refusal: Refusal, trial: Trial | None
    ) -> Refusal | Handover | None:
        """Runs when there is no place. It may replace the refusal."""

    def may_help(self, pod: Pod) -> bool:
        """Optional. While it is False, a pod that no node has room for is not judged again."""


class PreScore(Protocol):
    def pre_score(self, cycle: Cycle, state: Any, feasible: Mask) -> Skip | None: ...


class Score(Protocol):
    def score(self, cycle: Cycle, state: Any) -> Scores | float:
        """Per row, or one for all. 0 to 100, unless the plugin is a NormalizeScore too."""


class NormalizeScore(Protocol):
    def normalize_score(self, cycle: Cycle, scores: Scores, feasible: Mask) -> Scores | float:
        """Brings the scores to 0 to 100, for the choice among these rows alone."""

    def comparable_score(self, cycle: Cycle, score: float, row: int) -> float:
        """Brings one score to 0 to 100 without regard to other rows, so that clusters compare.

        The score is 0 if PreScore skipped.
        """


class Reserve(Protocol):
    def reserve(self, cycle: Cycle) -> Refusal | None: ...

    def unreserve(self, cycle: Cycle) -> None:
        """Called whenever the attempt ends without a PostBind, even if `reserve` was not reached.

        After a handover, that is when the target's scheduler has had its say.
        """


class Permit(Protocol):
    def permit(self, cycle: Cycle) -> Refusal | Hold | None: ...


class PreBind(Protocol):
    def pre_bind(self, cycle: Cycle) -> Refusal | None:
        """The last chance to refuse: before step 5 in the proxy, at Commit in the candidate."""


class Bind(Protocol):
    def bind(self, cycle: Cycle) -> Request | None:
        """The call that binds, or None to leave it to the plugin that was enabled before."""


class PostBind(Protocol):
    def post_bind(self, cycle: Cycle) -> None: ...
