"""The command `simulate`. `--help` imports this, so it must stay light."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from berth.errors import plain_errors


def simulate(
    file: Annotated[
        Path | None, typer.Argument(help="A Scenario, as YAML or JSON.", show_default=False)
    ] = None,
    output: Annotated[
        Literal["json", "wide"] | None,
        typer.Option(
            "--output",
            "-o",
            case_sensitive=False,
            help="json prints the Scenario with its status, and wide lists every pod.",
        ),
    ] = None,
    config: Annotated[
        list[Path] | None,
        typer.Option(help="A KubeSchedulerConfiguration. Give one for each daemon, or for both."),
    ] = None,
    compare: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="A B",
            help="Run under two configurations, and show what differs. With no FILE and no "
            "--trace, A and B are scenarios.",
        ),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(help="In place of FILE: the CSV files in this folder.")
    ] = None,
    targets: Annotated[
        int, typer.Option(min=1, max=1000, help="How many targets share the nodes of --trace.")
    ] = 2,
    detail: Annotated[
        Literal["auto", "nodes", "targets", "none"],
        typer.Option(case_sensitive=False, help="Whose verdicts and scores to keep."),
    ] = "auto",
    report: Annotated[Path | None, typer.Option(help="Write the results as a web page.")] = None,
) -> None:
    """Run a scenario offline, with Berth's own schedulers on simulated clusters."""
    from berthctl.simulation.options import Options, run_command

    with plain_errors():
        options = Options(file, output, config or [], compare, trace, targets, detail, report)
        if not run_command(options):
            raise typer.Exit(1)
