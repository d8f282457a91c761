"""A benchmark's results, as tables or as JSON."""

from collections.abc import Sequence
from statistics import median

from rich.console import Console
from rich.table import Table

from berthctl.bench.contenders import CONTENDERS
from berthctl.bench.printing import Figures, cell, print_json
from berthctl.bench.ratios import ratios
from berthctl.bench.trial import Result
from berthctl.bench.workloads import Workload

# For each run, a result per contender.
Runs = Sequence[Sequence[Result]]


def report(load: Workload, runs: Runs, as_json: bool) -> None:
    if as_json:
        results = [result for run in runs for result in run]
        return print_json(load.size() | {"results": results, "ratios": ratios(runs)})
    console = Console()
    console.print(_outcomes(load, runs), _usage(runs))
    for label, each in ratios(runs).items():
        spread = f" ({min(each):.2f} to {max(each):.2f})" if len(each) > 1 else ""
        console.print(f"{label}: {median(each):.2f}{spread}", highlight=False)
    if len(runs) > 1:
        console.print(f"Medians of {len(runs)} runs. Faults are summed.", highlight=False)


def _outcomes(load: Workload, runs: Runs) -> Table:
    figures = _by_contender(f"{len(load.pods):,} pods, {len(load.nodes):,} nodes", runs)
    row = figures.row
    row("Pods placed", lambda r: r.placed)
    row("Seconds to the last placement", lambda r: r.seconds, 1)
    row("Seconds to the last pod write", lambda r: r.seconds_until_quiet, 1)
    row("Pods/s", lambda r: r.pods_per_second)
    row("Idle create-to-placed p50, ms", lambda r: r.idle_p50_ms, 1)
    row("Idle create-to-placed p99, ms", lambda r: r.idle_p99_ms, 1)
    if load.whole_life:
        row("Seconds until all run", lambda r: r.seconds_to_run, 1)
        row("  the daemons' CPU per pod, ms", lambda r: r.cpu_ms_per_pod_to_run, 2)
        row("Seconds to delete all", lambda r: r.seconds_to_delete, 1)
        row("  the daemons' CPU per pod, ms", lambda r: r.cpu_ms_per_pod_to_delete, 2)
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
    return figures.table


def _usage(runs: Runs) -> Table:
    figures = _by_contender("CPU ms per pod / % at rest / peak MiB", runs)
    for process in sorted({name for result in runs[0] for name in result.processes}):
        cells = []
        for each in figures.columns:
            used = [result.processes[process] for result in each if process in result.processes]
            cpu = cell((usage.cpu_ms_per_pod for usage in used), 2)
            rest = cell((usage.cpu_percent_at_rest for usage in used), 1)
            peak = cell((usage.peak_mib for usage in used), 0)
            cells.append(f"{cpu} / {rest} / {peak:>5}" if used else "-")
        figures.table.add_row(process, *cells)
    return figures.table


def _by_contender(title: str, runs: Runs) -> Figures[Result]:
    columns = zip(*runs, strict=True)
    return Figures(title, {CONTENDERS[each[0].contender].label: each for each in columns})
