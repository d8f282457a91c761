"""The command `berthctl`. Each command imports what it needs, so that `--help` is quick."""

from typing import Annotated

import typer

from berthctl.bench.commands import bench
from berthctl.habits import Commands
from berthctl.inspection.commands import doctor, explain, status
from berthctl.link.commands import link, unlink
from berthctl.sandbox.commands import app as sandbox
from berthctl.sandbox.commands import demo
from berthctl.scenario.live.commands import app as live_scenarios
from berthctl.scenario.snapshot.commands import snapshot
from berthctl.simulation.commands import simulate

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Importing rich would double the time of --help.
    rich_markup_mode=None,
    help="Link, inspect, try and measure Berth.",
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
app.command()(demo)
app.command()(bench)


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


if __name__ == "__main__":
    app()
