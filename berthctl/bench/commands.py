"""The command `bench`. `--help` imports this, so it must stay light."""

from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Annotated, Literal

import typer

from berth.errors import UserError, plain_errors
from berthctl.sandbox.commands import check_extra


def bench(
    nodes: Annotated[int, typer.Option(min=6, max=50_000, help="Nodes in all.")] = 100,
    pods: Annotated[int, typer.Option(min=1, max=500_000, help="Pods in the burst.")] = 3000,
    seed: Annotated[int, typer.Option(help="Picks the pods' sizes.")] = 1,
    workload: Annotated[
        Literal["plain", "spread", "anti-affinity", "distinct", "dra"],
        typer.Option(help="What the pods ask for."),
    ] = "plain",
    policy: Annotated[
        Literal["spread", "weights", "affinity"] | None,
        typer.Option(help="Give every pod a PlacementPolicy of this kind."),
    ] = None,
    gang: Annotated[
        int | None,
        typer.Option(min=1, max=2048, help="In place of --pods: one gang of this many."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(help="Take nodes and pods from the CSV files in this folder.")
    ] = None,
    shuffle: Annotated[
        int | None, typer.Option(help="Create the pods in an order that this seed picks.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The candidates' --config.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="berth, distant, crowded, split, no-policy, lifted, shipped or packing. "
            "Repeatable."
        ),
    ] = None,
    runs: Annotated[
        int, typer.Option(min=1, max=99, help="Repeat with the next seeds, and give medians.")
    ] = 1,
    whole_life: Annotated[
        bool, typer.Option("--whole-life", help="Then time the pods' start and their deletion.")
    ] = False,
    targets: Annotated[
        int | None,
        typer.Option(
            min=3, max=250, help="Compare the proxy's CPU with 2 and this many simulated targets."
        ),
    ] = None,
    cold: Annotated[
        bool, typer.Option("--cold-start", help="Time a start on a cluster that holds the pods.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Put one load through Berth and through kube-scheduler, and compare them."""
    check_extra()
    from berthctl import terminal
    from berthctl.bench import cold_start, contenders, contest, fleet, report, workloads
    from berthctl.bench.trace import read_trace

    def load_of(run: int) -> workloads.Workload:
        count = gang or pods
        load = (
            read_trace(trace) if trace else workloads.synthetic(nodes, count, seed + run, workload)
        )
        if shuffle is not None:
            Random(shuffle + run).shuffle(load.pods)
        load = replace(load, candidate_config=config.read_bytes() if config else b"")
        return replace(load, policy=policy, gang=bool(gang), whole_life=whole_life)

    with plain_errors():
        if gang and (trace or workload == "dra"):
            raise UserError("--gang goes with neither --trace nor --workload dra")
        if targets and (only or whole_life or cold or workload == "dra"):
            raise UserError(
                "--targets goes with none of --only, --whole-life, --cold-start and --workload dra"
            )
        if targets and not trace and nodes < targets:
            raise UserError(f"--nodes: {targets} targets need at least {targets} nodes")
        taking_part = contenders.chosen(only)
        if any(each.split for each in taking_part) and (gang or policy or workload == "dra"):
            raise UserError("--only split goes with none of --gang, --policy and --workload dra")
        loads = [load_of(run) for run in range(runs)]
    progress = terminal.progress_printer()
    if targets:
        return fleet.report(terminal.run(fleet.run(loads, targets, progress)), as_json)
    if cold:
        starts = terminal.run(cold_start.run(loads[0], runs, progress))
        return cold_start.report(loads[0], starts, as_json)
    results = terminal.run(contest.run(loads, taking_part, progress))
    report.report(loads[0], results, as_json)
    if any(result.audit.faults for run in results for result in run):
        raise typer.Exit(1)
