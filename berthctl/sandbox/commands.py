"""The commands `sandbox` and `demo`. `--help` imports this, so it must stay light."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from berth.errors import UserError, plain_errors

app = typer.Typer(no_args_is_help=True, help="Real clusters on this machine, with Berth in them.")

Dir = Annotated[Path, typer.Option("--dir", help="The sandbox's folder.", show_default=False)]


@app.callback()
def check_extra() -> None:
    with plain_errors():
        if not (find_spec("rattler") and find_spec("psutil")):
            raise UserError("this command needs the extra: install berth-scheduler[sandbox]")


@app.command()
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


@app.command()
def start(name: Annotated[str, typer.Argument(help="Such as proxy.")], folder: Dir) -> None:
    """Start an ended process, or an installed chart's daemon, with this command's environment."""
    from berthctl import terminal
    from berthctl.sandbox import bring_up
    from berthctl.sandbox.processes import Folder

    terminal.run(bring_up.start_again(Folder(folder), name))


@app.command()
def down(folder: Dir) -> None:
    """End everything that the sandbox started. Its logs stay."""
    from berthctl.sandbox.processes import Folder

    with plain_errors():
        Folder(folder).down()


def demo() -> None:
    """Run a Deployment and a Job across three clusters, then clean up."""
    check_extra()
    from berthctl import terminal
    from berthctl.demo import run_demo

    terminal.run(run_demo(terminal.progress_printer()))
