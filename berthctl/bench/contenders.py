"""Who can take part in a benchmark, and under which conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

from berth.errors import UserError
from berth.kube.objects import Json

_PACKING = {
    "pluginConfig": [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    ]
}


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    berth: bool = True
    # Between the proxy and each candidate.
    round_trip: str = ""
    # Unschedulable pods that wait throughout. With any, some pods of the burst finish early.
    crowd: int = 0
    # A second proxy serves half of the pods, which are in a namespace of their own.
    split: bool = False
    follows_policy: bool = True
    # For kube-scheduler.
    rate_limited: bool = False
    profile: Json | None = None


_ALL = (
    Contender("berth", "Berth"),
    Contender("distant", "Berth, targets 100 ms away", round_trip="100ms"),
    Contender("crowded", "Berth, 10,000 pods waiting", crowd=10_000),
    Contender("split", "Berth, two proxies", split=True),
    Contender("no-policy", "Berth, no policy", follows_policy=False),
    Contender("lifted", "kube-scheduler, limit lifted", berth=False),
    Contender("shipped", "kube-scheduler as shipped", berth=False, rate_limited=True),
    Contender("packing", "kube-scheduler, MostAllocated", berth=False, profile=_PACKING),
)
CONTENDERS = {contender.name: contender for contender in _ALL}
_USUAL = ("berth", "lifted", "shipped")


def chosen(only: Sequence[str] | None) -> list[Contender]:
    if unknown := set(only or ()) - CONTENDERS.keys():
        raise UserError(f"--only: {min(unknown)!r} is not one of {', '.join(CONTENDERS)}")
    return [contender for contender in _ALL if contender.name in (only or _USUAL)]
