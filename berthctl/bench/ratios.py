"""How contenders compare. The machine's speed drifts, so a ratio is taken within one run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from berthctl.bench.contenders import CONTENDERS
from berthctl.bench.trial import Result


class _Ratio(NamedTuple):
    what: str
    figure: Callable[[Result], float | None]
    of: str
    to: str


def _rate(result: Result) -> float:
    return result.pods_per_second


def _node_level_cpu(result: Result) -> float:
    """Both candidates together judge each pod on all nodes, as the one kube-scheduler does."""
    deciding = ("candidate", "scheduler-source")
    return sum(u.cpu_ms_per_pod for n, u in result.processes.items() if n.startswith(deciding))


_RATIOS = (
    _Ratio("Rate", _rate, "berth", "lifted"),
    _Ratio("Rate", _rate, "berth", "shipped"),
    _Ratio("Rate", _rate, "berth", "packing"),
    _Ratio("Rate", _rate, "berth", "no-policy"),
    _Ratio("Rate", _rate, "distant", "berth"),
    _Ratio("Rate", _rate, "crowded", "berth"),
    _Ratio("Rate", _rate, "split", "berth"),
    _Ratio("Idle p50", lambda result: result.idle_p50_ms, "berth", "lifted"),
    _Ratio("Candidates' CPU", _node_level_cpu, "berth", "lifted"),
)


def ratios(runs: Sequence[Sequence[Result]]) -> dict[str, list[float]]:
    """By label, the ratio in each run."""
    found: dict[str, list[float]] = {}
    for what, figure, of, to in _RATIOS:
        label = f"{what} of {CONTENDERS[of].label}, over that of {CONTENDERS[to].label}"
        for run in runs:
            figures = {result.contender: figure(result) for result in run}
            if (mine := figures.get(of)) is not None and (theirs := figures.get(to)):
                found.setdefault(label, []).append(mine / theirs)
    return found
