"""kubectl's options, and connecting with them. `--help` imports this, so it must stay light.

async with connect(kubeconfig, context) as cluster:
    pod = await cluster.find(resource_path("pods", namespace or cluster.namespace, name))
"""

from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from berth.errors import UserError

if TYPE_CHECKING:
    from berthctl.cluster import Cluster


def complete_context(ctx: typer.Context, incomplete: str) -> list[str]:
    from berthctl.kubeconfig import context_names, read_kubeconfig

    with suppress(UserError):
        known = context_names(read_kubeconfig(ctx.params.get("kubeconfig")))
        return [name for name in known if name.startswith(incomplete)]
    return []


Kubeconfig = Annotated[Path | None, typer.Option(help="Default: $KUBECONFIG, or ~/.kube/config.")]
Context = Annotated[
    str | None, typer.Option(help="Default: the current one.", autocompletion=complete_context)
]
Namespace = Annotated[str | None, typer.Option("--namespace", "-n", help="Default: the context's.")]
Format = Literal["json", "yaml"]
Output = Annotated[
    Format | None, typer.Option("--output", "-o", case_sensitive=False, help="Default: a table.")
]


def connect(kubeconfig: Path | None, context: str | None) -> AbstractAsyncContextManager["Cluster"]:
    """Gives a Client whose faults are UserErrors that name the context."""
    from berthctl.cluster import open_cluster

    return open_cluster(kubeconfig, context)


def print_as(form: Format, document: object) -> None:
    """`document` may hold dataclasses and Structs."""
    import msgspec

    if form == "json":
        print(msgspec.json.format(msgspec.json.encode(document)).decode())
    else:
        print(msgspec.yaml.encode(document).decode(), end="")
