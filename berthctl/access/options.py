"""kubectl's options, and connecting with them. `--help` imports this, so it must stay light.

async with connect(kubeconfig, context) as cluster:
    pod = await cluster.find(resource_path("pods", namespace or cluster.namespace, name))
"""

from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from berth.errors import UserError

if TYPE_CHECKING:
    from berthctl.access.cluster import Cluster


def complete_context(ctx: typer.Context, incomplete: str) -> list[str]:
    from berthctl.access.kubeconfig import context_names, read_kubeconfig

    with suppress(UserError):
        known = context_names(read_kubeconfig(ctx.params.get("kubeconfig")))
        return [name for name in known if name.startswith(incomplete)]
    return []


def output_option(description: str) -> Any:
    return typer.Option(
        "--output",
        "-o",
        metavar="|".join(_FORMATS),
        callback=_format,
        autocompletion=lambda: _FORMATS,
        help=description,
    )


def _format(given: str | None) -> str | None:
    form = given and given.strip().lower()
    if form is not None and form not in _FORMATS:
        raise typer.BadParameter(f"{form[:80]!r} is not json, yaml or wide")
    return form


# The formats that `print_as` writes. All else is for people to read.
DOCUMENTS = ("json", "yaml")
_FORMATS = (*DOCUMENTS, "wide")
Kubeconfig = Annotated[Path | None, typer.Option(help="Default: $KUBECONFIG, or ~/.kube/config.")]
Context = Annotated[
    str | None, typer.Option(help="Default: the current one.", autocompletion=complete_context)
]
Clusters = Annotated[
    list[str] | None,
    typer.Option(
        "--cluster",
        metavar="NAME=CONTEXT",
        help="A target's context, if it is not named as the target is. May be repeated.",
    ),
]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Default: the context's.")]
Output = Annotated[str | None, output_option("Default: wide, a table.")]


def connect(kubeconfig: Path | None, context: str | None) -> AbstractAsyncContextManager["Cluster"]:
    """Gives a Client whose faults are UserErrors that name the context."""
    from berthctl.access.cluster import open_cluster

    return open_cluster(kubeconfig, context)


def print_as(form: str, document: object) -> None:
    """`document` may hold dataclasses and Structs."""
    import msgspec

    if form == "json":
        print(msgspec.json.format(msgspec.json.encode(document)).decode())
    else:
        print(msgspec.yaml.encode(document).decode(), end="")
