"""What differs between two runs."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from berth.api.scenarios.results import Result, Status
from berth.observability.logs import printable
from berthctl.inspection.text import counted, paragraphs
from berthctl.scenario import printing


class Difference(NamedTuple):
    what: str
    # Each is empty where that run has no such thing.
    first: str
    second: str


def differences(first: Result, second: Result) -> tuple[list[Difference], list[Difference]]:
    """Those in figures, and those in single pods."""
    return _unequal(_figures(first), _figures(second)), _unequal(_fates(first), _fates(second))


def print_comparison(runs: Mapping[str, Status]) -> None:
    figures, pods = differences(*(status.scenario_result for status in runs.values()))
    titles = tuple(map(printable, runs))
    notes = (note for status in runs.values() for note in status.scenario_result.notes)
    print(
        paragraphs(
            printing.some_rows(("WHAT", *titles), list(figures)),
            printing.some_rows(("POD", *titles), list(pods)),
            f"{counted(len(pods), 'pod')} fared differently."
            if figures or pods
            else "Nothing differs.",
            printing.notes(dict.fromkeys(notes)),
            "\n".join(printing.outcome(title, status) for title, status in runs.items()),
        )
    )


def _unequal(first: dict[str, str], second: dict[str, str]) -> list[Difference]:
    pairs = (Difference(key, first.get(key, ""), second.get(key, "")) for key in first | second)
    return [pair for pair in pairs if pair.first != pair.second]


def _figures(result: Result) -> dict[str, str]:
    figures = {f"expectation {f.id}": "met" if f.met else "not met" for f in result.expectations}
    for step in result.steps:
        figures |= {
            f"step {step.step}: ends at": printing.seconds(step.time),
            f"step {step.step}: placed": printing.placed(step),
            f"step {step.step}: pending": str(sum(step.pending.values())),
            f"step {step.step}: median and longest wait": printing.waits(step.waits),
        }
    for last in result.steps[-1:]:
        for name, usage in last.clusters.items():
            for resource in printing.resources_of(last.clusters):
                figures[f"at the end: {resource} of {name}"] = printing.share(usage, resource)
        figures |= {f"pending: {why[:80]}": str(pods) for why, pods in last.pending.items()}
    return figures


def _fates(result: Result) -> dict[str, str]:
    """A name that is used again gets a number."""
    uses: Counter[str] = Counter()
    fates = {}
    for pod in result.pods:
        name = f"{pod.namespace}/{pod.name}"
        uses[name] += 1
        fates[name if uses[name] == 1 else f"{name} ({uses[name]})"] = printing.fate(pod)
    return fates
