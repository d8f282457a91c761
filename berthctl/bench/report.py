"""A benchmark's results, as tables or as JSON."""

from collections.abc import Callable, Sequence

import msgspec
from rich.console import Console
from rich.table import Column, Table

from berthctl.bench.contest import CONTENDERS, Result
from berthctl.bench.workloads import Workload


def print_json(load: Workload, results: Sequence[Result]) -> None:
    document = {"nodes": len(load.nodes), "pods": len(load.pods), "results": results}
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def print_tables(load: Workload, results: Sequence[Result]) -> None:
    rows: dict[str, Callable[[Result], str]] = {
        "Pods placed": lambda r: f"{r.placed:,}",
        "Seconds to the last placement": lambda r: f"{r.seconds:.1f}",
        "Seconds to the last pod write": lambda r: f"{r.seconds_until_quiet:.1f}",
        "Pods/s": lambda r: f"{r.pods_per_second:.0f}",
        "Idle create-to-placed p50, ms": lambda r: _tenths(r.idle_p50_ms),
        "Idle create-to-placed p99, ms": lambda r: _tenths(r.idle_p99_ms),
        "Overcommitted nodes": lambda r: str(r.audit.overcommitted_nodes),
        "Pods placed twice": lambda r: str(r.audit.pods_placed_twice),
        "Broken constraints": lambda r: str(r.audit.broken_constraints),
        "Waiting pods that would fit": lambda r: str(r.audit.waiting_pods_that_fit),
        "API writes in losing targets": lambda r: (
            "-" if r.losing_writes is None else str(r.losing_writes)
        ),
    }
    if gpus := sum(node.size.gpus for node in load.nodes):
        rows[f"GPUs allocated, of {gpus:,}"] = lambda r: f"{r.audit.gpus_allocated:,}"
    if largest := load.largest_pods():
        label = f"{largest[0].size.gpus}-GPU pods placed, of {len(largest):,}"
        rows[label] = lambda r: f"{r.largest_placed:,}"
    outcome = _table(f"{len(load.pods):,} pods, {len(load.nodes):,} nodes", results)
    for label, cell in rows.items():
        outcome.add_row(label, *map(cell, results))

    usage = _table("CPU ms per pod / peak MiB", results)
    for process in sorted({name for result in results for name in result.processes}):
        used = [result.processes.get(process) for result in results]
        cells = (f"{u.cpu_ms_per_pod:.2f} / {u.peak_mib:4.0f}" if u else "-" for u in used)
        usage.add_row(process, *cells)

    console = Console()
    console.print(outcome, usage)
    rates = {result.contender: result.pods_per_second for result in results}
    for name, rate in rates.items():
        if name != "berth" and "berth" in rates and rate:
            console.print(
                f"Berth's rate is {rates['berth'] / rate:.2f} times that of {CONTENDERS[name]}."
            )


def _table(title: str, results: Sequence[Result]) -> Table:
    columns = (Column(CONTENDERS[result.contender], justify="right") for result in results)
    return Table(Column(title, no_wrap=True), *columns)


def _tenths(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"
