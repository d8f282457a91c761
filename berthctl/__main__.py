"""The command `berthctl`. Each command imports what it needs, so that `--help` is quick."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import Annotated, Literal

import typer

from berth.errors import UserError, plain_errors
from berthctl.habits import Commands
from berthctl.inspection.commands import doctor, explain, status
from berthctl.link.commands import link, unlink
from berthctl.scenario.commands import simulate
from berthctl.scenario.live.commands import app as live_scenarios
from berthctl.scenario.snapshot.commands import snapshot

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Importing rich would double the time of --help.
    rich_markup_mode=None,
    help="Link, inspect, try and measure Berth.",
)
sandbox = typer.Typer(
    no_args_is_help=True, help="Real clusters on this machine, with Berth in them."
)
app.add_typer(sandbox, name="sandbox")
app.add_typer(live_scenarios, name="scenario")
app.command()(link)
app.command()(unlink)
app.command()(status)
app.command()(explain)
app.command()(doctor)
app.command()(simulate)
app.command()(snapshot)

Dir = Annotated[Path, typer.Option("--dir", help="The sandbox's folder.", show_default=False)]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"berthctl {version('berth-scheduler')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@sandbox.callback()
def _check_extra() -> None:
    with plain_errors():
        if not (find_spec("rattler") and find_spec("psutil")):
            raise UserError("this command needs the extra: install berth-scheduler[sandbox]")


@sandbox.command()
def up(
    folder: Dir,
    targets: Annotated[int, typer.Option(min=1, max=20, help="Target clusters.")] = 2,
    nodes: Annotated[int, typer.Option(min=0, max=10_000, help="Nodes in each target.")] = 3,
    kubelet: Annotated[bool, typer.Option(help="Simulate running the pods.")] = True,
    standbys: Annotated[bool, typer.Option(help="Run two replicas of each daemon.")] = False,
    kubernetes: Annotated[
        str, typer.Option(help="Versions, the source's first, such as 1.34,1.30.")
    ] = "1.34",
    berth: Annotated[bool, typer.Option(help="Install Berth, and link the clusters.")] = True,
) -> None:
    """Start a source and its targets, and return once pods can be placed."""
    from dataclasses import replace

    from berthctl import terminal
    from berthctl.sandbox import bring_up, programs
    from berthctl.sandbox.processes import Folder

    place, progress = Folder(folder), terminal.progress_printer()
    plan = bring_up.Plan.uniform(targets, nodes, kubelet, standbys)
    with plain_errors():
        if standbys and not berth:
            raise UserError("--standbys needs Berth; with --no-berth, start proxy-b yourself")
        versions = programs.parse_versions(kubernetes, len(plan.nodes))
    plan = replace(plan, berth=berth, versions=dict(zip(plan.nodes, versions, strict=True)))
    terminal.run(bring_up.up(place, plan, progress))
    progress("Ready")
    print(bring_up.shell_exports(place))


@sandbox.command()
def start(name: Annotated[str, typer.Argument(help="Such as proxy.")], folder: Dir) -> None:
    """Start an ended process, or an installed chart's daemon, with this command's environment."""
    from berthctl import terminal
    from berthctl.sandbox import bring_up
    from berthctl.sandbox.processes import Folder

    terminal.run(bring_up.start_again(Folder(folder), name))


@sandbox.command()
def down(folder: Dir) -> None:
    """End everything that the sandbox started. Its logs stay."""
    from berthctl.sandbox.processes import Folder

    with plain_errors():
        Folder(folder).down()


@app.command()
def demo() -> None:
    """Run a Deployment and a Job across three clusters, then clean up."""
    _check_extra()
    from berthctl import terminal
    from berthctl.demo import run_demo

    terminal.run(run_demo(terminal.progress_printer()))


@app.command()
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
            help="berth, distant, crowded, no-policy, lifted, shipped or packing. Repeatable."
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
    _check_extra()
    from berthctl import terminal
    from berthctl.bench import cold_start, contenders, contest, report, workloads
    from berthctl.bench.trace import read_trace

    with plain_errors():
        if gang and (trace or workload == "dra"):
            raise UserError("--gang goes with neither --trace nor --workload dra")
        if targets and (only or whole_life or workload == "dra"):
            raise UserError("--targets goes with none of --only, --whole-life and --workload dra")
        if targets and not trace and nodes < targets:
            raise UserError(f"--nodes: {targets} targets need at least {targets} nodes")
        taking_part = contenders.chosen(only)
        loads = []
        for run in range(runs):
            load = (
                read_trace(trace)
                if trace
                else workloads.synthetic(nodes, gang or pods, seed + run, workload)
            )
            if shuffle is not None:
                Random(shuffle + run).shuffle(load.pods)
            if config:
                load = replace(load, candidate_config=config.read_bytes())
            loads.append(replace(load, policy=policy, gang=bool(gang), whole_life=whole_life))
    if targets:
        from berthctl.bench import fleet

        measured = terminal.run(fleet.run(loads, targets, terminal.progress_printer()))
        return fleet.report(measured, as_json)
    if cold:
        starts = terminal.run(cold_start.run(loads[0], runs, terminal.progress_printer()))
        return (cold_start.print_json if as_json else cold_start.print_table)(loads[0], starts)
    results = terminal.run(contest.run(loads, taking_part, terminal.progress_printer()))
    (report.print_json if as_json else report.print_tables)(loads[0], results)
    if any(result.audit.faults for run in results for result in run):
        raise typer.Exit(1)


if __name__ == "__main__":
    app()
