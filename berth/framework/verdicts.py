"""What plugins answer. "No" is a value; exceptions are for faults."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# One element per row of the snapshot.
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]


class Retry(enum.IntEnum):
    """When to try again. The numbers are the protocol's."""

    # Holds for every pod of the template until the snapshot changes.
    ON_ROOM = 1
    # Holds for every pod of the template, and nobody will say when it ends.
    TEMPLATE_LATER = 2
    POD_LATER = 3


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: str
    retry: Retry = Retry.ON_ROOM
    # How many rows each cause ruled out.
    counts: Mapping[str, int] = field(default_factory=dict)


class Veto(NamedTuple):
    """Rules out some rows."""

    reason: str
    rows: Mask
    # Preempting pods on a node might lift it. In the proxy: other pods' placement might.
    preemptible: bool = False
    # The rows are those that have less of this resource free than the pod requests.
    lacks: str = ""


class Preference(NamedTuple):
    """From the proxy's Filter: a target gets pods only while none of a lower rank has room.

    A later plugin's ranks break the ties of an earlier one's.
    """

    # Per row.
    ranks: Sequence[float]
    # The ranks follow where pods are. Each pod is then offered to one target at a time, and
    # `count_pods(with_offered=True)` counts it there.
    shifting: bool = False


class Prospect(enum.IntEnum):
    """From best to worst. The numbers are the protocol's."""

    FITS = 0
    MAY_FIT = 1
    PREEMPTS = 2
    WAITS = 3


class Handover(NamedTuple):
    """From a candidate's Filter or PostFilter: leave the pod to the target's own scheduler.

    From Filter it counts only if the vetoes leave some node.
    """

    reason: str
    prospect: Prospect = Prospect.MAY_FIT
    # From PostFilter: the node to charge meanwhile.
    row: int | None = None
    # From Filter: that scheduler may use the reserved node alone. If it refuses the node, the
    # delegate is withdrawn, and the pod's next one is not pinned.
    pinned: bool = False


class Skip(enum.Enum):
    SKIP = enum.auto()


# From PreFilter or PreScore: this plugin's Filter or Score has nothing to say about the pod.
SKIP = Skip.SKIP


@dataclass(frozen=True, slots=True)
class Hold:
    """From Permit: keep the place until `handle.waiting` allows or rejects, or time runs out."""

    seconds: float
