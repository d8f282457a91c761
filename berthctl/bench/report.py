"""A benchmark's results, as tables or as JSON."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median

import msgspec
from rich.console import Console
from rich.table import Column, Table

from berthctl.bench.contenders import CONTENDERS
from berthctl.bench.ratios import ratios
from berthctl.bench.trial import Result
from berthctl.bench.workloads import Workload

# For each run, a result per contender.
Runs = Sequence[Sequence[Result]]
_Figure = Callable[[Result], float | None]


def print_json(load: Workload, runs: Runs) -> None:
    document = {
        "nodes": len(load.nodes),
        "pods": len(load.pods),
        "results": [result for run in runs for result in run],
        "ratios": ratios(runs),
    }
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def print_tables(load: Workload, runs: Runs) -> None:
    console = Console()
    console.print(_outcomes(load, runs), _usage(runs))
    for label, each in ratios(runs).items():
        spread = f" ({min(each):.2f} to {max(each):.2f})" if len(each) > 1 else ""
        console.print(f"{label}: {median(each):.2f}{spread}", highlight=False)
    if len(runs) > 1:
        console.print(f"Medians of {len(runs)} runs. Faults are summed.", highlight=False)


def _outcomes(load: Workload, runs: Runs) -> Table:
    table = _table(f"{len(load.pods):,} pods, {len(load.nodes):,} nodes", runs)

    def row(
        label: str, figure: _Figure, digits: int = 0, over: Callable[[list[float]], float] = median
    ) -> None:
        cells = (_cell(map(figure, each), digits, over) for each in zip(*runs, strict=True))
        table.add_row(label, *cells)

    row("Pods placed", lambda r: r.placed)
    row("Seconds to the last placement", lambda r: r.seconds, 1)
    row("Seconds to the last pod write", lambda r: r.seconds_until_quiet, 1)
    row("Pods/s", lambda r: r.pods_per_second)
    row("Idle create-to-placed p50, ms", lambda r: r.idle_p50_ms, 1)
    row("Idle create-to-placed p99, ms", lambda r: r.idle_p99_ms, 1)
    if load.whole_life:
        row("Seconds until all run", lambda r: r.seconds_to_run, 1)
        row("Seconds to delete all", lambda r: r.seconds_to_delete, 1)
    row("Overcommitted nodes", lambda r: r.audit.overcommitted_nodes, over=sum)
    row("Pods placed twice", lambda r: r.audit.pods_placed_twice, over=sum)
    row("Broken constraints", lambda r: r.audit.broken_constraints, over=sum)
    row("Waiting pods that would fit", lambda r: r.audit.waiting_pods_that_fit, over=sum)
    row("API writes in losing targets", lambda r: r.losing_writes, over=sum)
    if gpus := sum(node.size.gpus for node in load.nodes):
        row(f"GPUs allocated, of {gpus:,}", lambda r: r.audit.gpus_allocated)
    if largest := load.largest_pods():
        label = f"{largest[0].size.gpus}-GPU pods placed, of {len(largest):,}"
        row(label, lambda r: r.largest_placed)
    return table


def _usage(runs: Runs) -> Table:
    table = _table("CPU ms per pod / % at rest / peak MiB", runs)
    for process in sorted({name for result in runs[0] for name in result.processes}):
        cells = []
        for each in zip(*runs, strict=True):
            used = [result.processes[process] for result in each if process in result.processes]
            cpu = _cell((usage.cpu_ms_per_pod for usage in used), 2)
            rest = _cell((usage.cpu_percent_at_rest for usage in used), 1)
            peak = _cell((usage.peak_mib for usage in used), 0)
            cells.append(f"{cpu} / {rest} / {peak:>5}" if used else "-")
        table.add_row(process, *cells)
    return table


def _table(title: str, runs: Runs) -> Table:
    columns = (Column(CONTENDERS[result.contender].label, justify="right") for result in runs[0])
    return Table(Column(title, no_wrap=True), *columns)


def _cell(
    figures: Iterable[float | None], digits: int, over: Callable[[list[float]], float] = median
) -> str:
    known = [figure for figure in figures if figure is not None]
    return f"{over(known):,.{digits}f}" if known else "-"
