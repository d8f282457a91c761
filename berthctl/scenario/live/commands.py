"""The commands under `berthctl scenario`. `--help` imports this, so it must stay light."""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from berth.errors import UserError, plain_errors
from berthctl.access.options import (
    DOCUMENTS,
    Clusters,
    Context,
    Kubeconfig,
    connect,
    output_option,
    print_as,
)
from berthctl.habits import Commands

if TYPE_CHECKING:
    from berthctl.scenario.live.hosting import Host

T = TypeVar("T")

app = typer.Typer(cls=Commands, no_args_is_help=True, help="Run scenarios on real clusters.")

StepTimeout = Annotated[str, typer.Option(help="How long a step may take to come to rest.")]
Report = Annotated[Path | None, typer.Option(dir_okay=False, help="Write an HTML page here.")]
Output = Annotated[
    str | None,
    output_option("wide lists every pod. The others print the Scenario with its status."),
]
_CLEAN_UP = "If anything was left, `berthctl scenario clean` removes it."


@app.command()
def run(
    file: Annotated[Path, typer.Argument(help="A Scenario, as YAML or JSON.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    cluster: Clusters = None,
    output: Output = None,
    report: Report = None,
    step_timeout: StepTimeout = "5m",
) -> None:
    """Run a file, show its results and clean up. Exits with 1 if the scenario failed."""
    from berthctl.scenario import printing
    from berthctl.scenario.reading import read_scenario
    from berthctl.scenario.recording import as_document

    with plain_errors():
        scenario = read_scenario(file)
        if report and not report.parent.is_dir():
            raise UserError(f"{report}: its folder does not exist")
    status = _hosting(
        lambda host: host.run_file(scenario), kubeconfig, context, cluster, step_timeout
    )
    if output in DOCUMENTS:
        print_as(output, as_document(scenario, status))
        print(printing.outcome(scenario.name, status), file=sys.stderr)
    else:
        printing.print_summary(scenario.name, status, pods=output == "wide")
    if report:
        from berthctl.scenario.report import write_report

        with plain_errors():
            write_report(report, {scenario.name: status})
    raise typer.Exit(status.phase == "Failed")


@app.command()
def controller(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    cluster: Clusters = None,
    in_cluster: Annotated[
        bool, typer.Option("--in-cluster", help="Reach the source as the pod's service account.")
    ] = False,
    results: Annotated[
        Path,
        typer.Option(
            exists=True,
            file_okay=False,
            writable=True,
            help="The folder for results that are too large for an object.",
        ),
    ] = Path(),
    step_timeout: StepTimeout = "5m",
) -> None:
    """Run the Scenarios that are created in a cluster, until stopped."""
    import logging
    from dataclasses import replace

    from berth.observability.logs import set_up_logs
    from berthctl.scenario.live.controller import Controller

    set_up_logs()
    log = logging.getLogger(Controller.__module__)

    def work(host: "Host") -> Awaitable[None]:
        return Controller(replace(host, results=results, progress=log.info)).run()

    _hosting(work, kubeconfig, context, cluster, step_timeout, in_cluster)


@app.command()
def clean(kubeconfig: Kubeconfig = None, context: Context = None, cluster: Clusters = None) -> None:
    """Remove what scenarios made whose runner has crashed."""
    from berthctl.scenario.live.controller import clean_abandoned

    _hosting(clean_abandoned, kubeconfig, context, cluster)


@app.command("report")
def report_on(
    results: Annotated[Path, typer.Argument(help="A Scenario with its status, as JSON.")],
    page: Annotated[Path, typer.Argument(dir_okay=False, help="Where to write the HTML.")],
) -> None:
    """Make the page for the results of an earlier run, offline or live."""
    from berthctl.scenario.report import read_results, write_report

    with plain_errors():
        write_report(page, read_results(results))


def _hosting(
    work: Callable[["Host"], Awaitable[T]],
    kubeconfig: Path | None,
    context: str | None,
    pairs: list[str] | None,
    step_timeout: str = "5m",
    in_cluster: bool = False,
) -> T:
    from berth.settings.durations import parse_duration
    from berthctl import terminal
    from berthctl.access.cluster import open_own_cluster
    from berthctl.scenario.contexts import Contexts
    from berthctl.scenario.live.hosting import Host

    async def hosted() -> T:
        contexts = Contexts.parse(kubeconfig, pairs or ())
        try:
            seconds = parse_duration(step_timeout)
        except ValueError as error:
            raise UserError(f"--step-timeout: {error}") from None
        async with open_own_cluster() if in_cluster else connect(kubeconfig, context) as source:
            return await work(Host(source, contexts, seconds, terminal.progress_printer()))

    return terminal.run(hosted(), interrupted=_CLEAN_UP)
