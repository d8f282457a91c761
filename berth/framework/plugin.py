"""The extension points, in the order in which a pod meets them, and what plugins are given.

A plugin subclasses Plugin and has the methods of the points that it needs. None may block.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from berth.framework.permits import WaitingRoom
from berth.framework.verdicts import Hold, Mask, Refusal, Scores, Skip, Veto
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


class Plugin(Generic[Lister]):
    name: ClassVar[str]
    weight: ClassVar[int] = 1
    # The model of its `pluginConfig` args, whose kind is NAME + `Args`.
    args_model: ClassVar[type[Section]] = Section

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
    # From Reserve on: the name of the node or target.
    place: str = ""
    # For Bind, and in the candidate for PreBind to edit: the Binding, or the delegate.
    manifest: Json = field(default_factory=dict)
    # For plugins' own use, by plugin name.
    notes: dict[str, Any] = field(default_factory=dict)


class QueueSort(Protocol):
    def queue_sort(self, pod: Pod) -> tuple[Any, ...]:
        """Lower keys go first, and equal ones in order of arrival. Runs in the proxy."""


class PreFilter(Protocol):
    def pre_filter(self, pod: Pod) -> Any:
        """A Refusal, SKIP, or the state that Filter and Score get.

        Runs once per template, so it must not depend on the snapshot or on the pod's name.
        """


class Filter(Protocol):
    def filter(self, pod: Pod, state: Any) -> Iterable[Veto]:
        """Judges all rows at once. The verdict counts for every pod of the template."""


class PostFilter(Protocol):
    def post_filter(self, pod: Pod, refusal: Refusal) -> Refusal | None:
        """Runs when there is no place. It may act, and may replace the refusal."""


class PreScore(Protocol):
    def pre_score(self, cycle: Cycle, state: Any, feasible: Mask) -> Skip | None: ...


class Score(Protocol):
    def score(self, cycle: Cycle, state: Any) -> Scores | float:
        """0 to 100, per row or for all. No row's score may depend on which others exist."""


class NormalizeScore(Protocol):
    def normalize_score(self, scores: Scores, feasible: Mask) -> Scores | float:
        """Optional for a Score. Rescales for the choice among these rows alone."""


class Reserve(Protocol):
    def reserve(self, cycle: Cycle) -> Refusal | None: ...

    def unreserve(self, cycle: Cycle) -> None:
        """Called whenever the attempt ends without a bind, even if `reserve` was not reached."""


class Permit(Protocol):
    def permit(self, cycle: Cycle) -> Refusal | Hold | None: ...


class PreBind(Protocol):
    def pre_bind(self, cycle: Cycle) -> Refusal | None:
        """The last chance to refuse: before step 5 in the proxy, at Commit in the candidate."""


class Bind(Protocol):
    def bind(self, cycle: Cycle) -> Request | None:
        """The call that binds, or None to leave it to the next plugin."""


class PostBind(Protocol):
    def post_bind(self, cycle: Cycle) -> None: ...
