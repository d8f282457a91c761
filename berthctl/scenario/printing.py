"""A run's results as text."""

from collections.abc import Iterable, Mapping
from itertools import islice

from berth.api.scenarios.results import PodResult, Result, Status, StepSummary, Usage, Waits
from berth.kube.quantity import format_amount
from berth.observability.logs import printable
from berthctl.inspection.text import paragraphs, table

MAX_ROWS = 20
_UNSHOWN = ("pods", "ephemeral-storage")


def print_summary(name: str, status: Status, *, pods: bool = False) -> None:
    result = status.scenario_result
    last = result.steps[-1] if result.steps else None
    steps = [
        (s.step, seconds(s.time), placed(s), sum(s.pending.values()), waits(s.waits))
        for s in result.steps
    ]
    header = ("STEP", "ENDS AT", "PLACED", "PENDING", "WAITS: MEDIAN, LONGEST")
    print(
        paragraphs(
            table(header, steps) if steps else "",
            _clusters(last) if last and last.clusters else "",
            _pods(result) if pods else "",
            some_rows(("PENDING", "REASON"), [(n, why) for why, n in last.pending.items()])
            if last
            else "",
            _expectations(result),
            notes(result.notes),
            outcome(name, status),
        )
    )


def outcome(name: str, status: Status) -> str:
    why = ", as it has no doneOperation" if status.phase == "Paused" else ""
    return printable(f"{name}: {status.phase}{why}" + (status.message and f": {status.message}"))


def notes(texts: Iterable[str]) -> str:
    lines = [f"Note: {printable(text)}." for text in texts]
    return "\n".join(lines[:MAX_ROWS] + _more(len(lines)))


def some_rows(header: tuple[str, ...], rows: list[tuple[object, ...]]) -> str:
    return "\n".join([table(header, rows[:MAX_ROWS]), *_more(len(rows))]) if rows else ""


def seconds(time: float) -> str:
    return f"{round(time, 3):.10g}s"


def placed(step: StepSummary) -> str:
    total = sum(step.placed.values())
    if len(step.placed) > 5:
        return f"{total} in {len(step.placed)} targets"
    shares = ", ".join(f"{target} {pods}" for target, pods in step.placed.items())
    return f"{total} ({shares})" if total else "0"


def waits(times: Waits | None) -> str:
    return f"{seconds(times.median)}, {seconds(times.longest)}" if times else ""


def resources_of(clusters: Mapping[str, Usage]) -> list[str]:
    offered = {r for usage in clusters.values() for r, n in usage.allocatable.items() if n}
    ordered = sorted(offered - set(_UNSHOWN), key=lambda r: (r not in ("cpu", "memory"), r))
    return list(islice(ordered, 5))


def share(usage: Usage, resource: str) -> str:
    if not (total := usage.allocatable.get(resource)):
        return ""
    taken = usage.requested.get(resource, 0)
    return f"{taken / total:.0%} of {format_amount(resource, total)}"


def fate(pod: PodResult) -> str:
    place = f" on {pod.target}/{pod.node} (waited {seconds(pod.wait or 0)})" if pod.node else ""
    return f"{pod.state}{place}" + (", then deleted" if pod.deleted else "")


def _more(rows: int) -> list[str]:
    return [f"... and {rows - MAX_ROWS} more; see -o json"] if rows > MAX_ROWS else []


def _clusters(step: StepSummary) -> str:
    resources = resources_of(step.clusters)
    rows = [
        (name, u.link, u.nodes, u.requested.get("pods", 0), *(share(u, r) for r in resources))
        for name, u in step.clusters.items()
    ]
    titles = (printable(resource).upper() for resource in resources)
    return some_rows(("CLUSTER", "LINK", "NODES", "PODS", *titles), list(rows))


def _pods(result: Result) -> str:
    rows = [(f"{pod.namespace}/{pod.name}", fate(pod), pod.reason) for pod in result.pods]
    return table(("POD", "OUTCOME", "REASON"), rows) if rows else ""


def _expectations(result: Result) -> str:
    findings = sorted(result.expectations, key=lambda finding: finding.met)
    rows = [(f.id, f.step, "yes" if f.met else "NO", f.message) for f in findings]
    return some_rows(("EXPECTATION", "STEP", "MET", "FINDING"), list(rows))
