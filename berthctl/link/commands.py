"""The options of the two commands. `--help` imports this, so it must stay light."""

from pathlib import Path
from typing import Annotated

import typer

from berth.errors import UserError
from berthctl.access.options import Kubeconfig, complete_context, connect

Source = Annotated[
    str, typer.Option(help="The context whose pods are sent.", autocompletion=complete_context)
]
_TARGET = typer.Option(help="The context that runs them.", autocompletion=complete_context)
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", help="A link for this namespace alone. Default: for the cluster."
    ),
]
TargetName = Annotated[
    str | None, typer.Option(help="The Target's name. Default: the target's clusterName.")
]
Timeout = Annotated[str, typer.Option(help="How long to wait, such as 30s or 5m.")]


def link(
    source: Source,
    target: Annotated[str, _TARGET],
    kubeconfig: Kubeconfig = None,
    namespace: Namespace = None,
    grant: Annotated[
        list[str] | None,
        typer.Option(
            help="Namespaces of the target that the source may use, as in a,team-*. "
            "Default: the source context's namespace."
        ),
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Grant all but kube-* and Berth's own.")
    ] = False,
    dials_in: Annotated[
        bool, typer.Option("--dials-in", help="The target dials the source, as from behind NAT.")
    ] = False,
    endpoint: Annotated[
        str | None, typer.Option(help="HOST:PORT to dial. Default: found from the Service.")
    ] = None,
    target_name: TargetName = None,
    source_name: Annotated[
        str | None,
        typer.Option(help="The Source's name. Default: its clusterName, with -n plus -NAMESPACE."),
    ] = None,
    ca_cert: Annotated[Path | None, typer.Option(help="Your own CA, in PEM.")] = None,
    ca_key: Annotated[
        Path | None, typer.Option(help="Its key, which is stored in the cluster that is dialed.")
    ] = None,
    validity: Annotated[
        str | None, typer.Option(help="The life of certificates. Default: 2160h, or 90 days.")
    ] = None,
    timeout: Timeout = "60s",
) -> None:
    """Let the source place pods in the target, and wait until it can. A repeat is harmless."""
    from berthctl import terminal
    from berthctl.link import wishes
    from berthctl.link.linking import establish
    from berthctl.link.readiness import await_ready

    async def work() -> None:
        wish = wishes.Wish(
            namespace=wishes.name("--namespace", namespace),
            grants=wishes.grants([*(grant or ()), *"*" * all_namespaces]),
            dials_in=dials_in,
            endpoint=wishes.endpoint(endpoint),
            target_name=wishes.name("--target-name", target_name),
            source_name=wishes.name("--source-name", source_name),
            authority=wishes.authority(ca_cert, ca_key),
            validity=wishes.validity(validity),
            seconds=wishes.seconds(timeout),
        )
        async with connect(kubeconfig, source) as sender, connect(kubeconfig, target) as taker:
            print(await await_ready(await establish(sender, taker, wish, print), wish.seconds))

    terminal.run(work(), interrupted="Run link again to finish, or unlink to undo it.")


def unlink(
    source: Source,
    target: Annotated[str | None, _TARGET] = None,
    kubeconfig: Kubeconfig = None,
    namespace: Namespace = None,
    target_name: TargetName = None,
    force: Annotated[
        bool, typer.Option("--force", help="Cut off pods that are still placed. They run on.")
    ] = False,
    timeout: Timeout = "60s",
) -> None:
    """Remove what link made. While pods are placed, it only stops new ones."""
    from contextlib import nullcontext

    from berthctl import terminal
    from berthctl.link import wishes
    from berthctl.link.unlinking import dissolve

    async def work() -> None:
        if target is None and not target_name:
            raise UserError("give --target, or for a cluster that is gone, --target-name")
        scope = wishes.name("--namespace", namespace), wishes.name("--target-name", target_name)
        seconds = wishes.seconds(timeout)
        async with (
            connect(kubeconfig, source) as sender,
            nullcontext() if target is None else connect(kubeconfig, target) as taker,
        ):
            await dissolve(sender, taker, *scope, force=force, seconds=seconds, say=print)

    terminal.run(work(), interrupted="Run unlink again to finish.")
