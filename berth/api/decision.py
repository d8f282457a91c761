"""The annotation `berth.dev/decision`: how the pod's last attempt went, for `berthctl explain`.

It rides on writes that happen anyway. Berth itself never acts on it.
"""

from typing import Literal

import msgspec

from berth.api.names import DECISION
from berth.kube.objects import Fields, Meta

Outcome = Literal["Chosen", "Reserved", "Refused", "NoAnswer", "Filtered", "NotReady", "NotAsked"]


class Verdict(Fields, frozen=True):
    target: str
    outcome: Outcome
    reason: str = ""
    node: str = ""
    # The candidate's, from 0 to 100.
    score: float | None = None
    # By the name of the proxy's plugin: why it ruled the target out, and its weighted score.
    vetoes: dict[str, str] = msgspec.field(default_factory=dict)
    points: dict[str, float] = msgspec.field(default_factory=dict)
    filter_wait: str = ""
    # Only the candidate knows it, so it is empty until that has answered.
    pre_bind_wait: str = ""
    # By the name of each plugin that prefers some targets: this one's place, from 1.
    ranks: dict[str, int] = msgspec.field(default_factory=dict)


class Decision(Fields, frozen=True):
    # One that was copied from another pod does not count.
    uid: str
    # The proxy's Filter plugins that judged the pod, and those that had nothing to say of it.
    filters: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    # How many more targets there were.
    omitted: int = 0
    # What spoke against all targets at once, or undid the choice.
    refusal: str = ""


def read_decision(meta: Meta) -> Decision | None:
    try:
        decision = msgspec.json.decode(meta.annotations.get(DECISION, ""), type=Decision)
    except (msgspec.DecodeError, RecursionError):
        return None
    return decision if decision.uid == meta.uid else None
