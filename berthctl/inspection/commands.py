"""The options of the three commands. `--help` imports this, so it must stay light."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from berth.errors import UserError
from berthctl.access.options import (
    DOCUMENTS,
    Context,
    Kubeconfig,
    Namespace,
    Output,
    connect,
    print_as,
)

if TYPE_CHECKING:
    from berthctl.access.cluster import Cluster

T = TypeVar("T")

Scope = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="Only what bears on this namespace. Default: all."),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="The default.")]
_COMPLETION_SECONDS = 3


def _complete_pod(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    from berthctl.inspection.reading import source_pods

    async def names() -> list[str]:
        given = ctx.params
        async with (
            asyncio.timeout(_COMPLETION_SECONDS),
            connect(given.get("kubeconfig"), given.get("context")) as cluster,
        ):
            pods = source_pods(cluster, given.get("namespace") or cluster.namespace)
            return [pod.metadata.name async for pod in pods]

    with suppress(UserError, TimeoutError):
        found = asyncio.run(names())
        return [name for name in found if name.startswith(incomplete)]
    return []


def status(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Scope = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
) -> None:
    """Show a source's targets, links, free room and pods, or a target's sources."""
    import time

    from berthctl.inspection.status import read_status
    from berthctl.inspection.status_text import describe

    scope = "" if all_namespaces else namespace or ""
    found = _read(kubeconfig, context, lambda cluster: read_status(cluster, scope))
    print_as(output, found) if output in DOCUMENTS else print(describe(found, time.time()))


def explain(
    pod: Annotated[
        list[str],
        typer.Argument(
            metavar="POD", help="NAME, pod/NAME or pod NAME.", autocompletion=_complete_pod
        ),
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    output: Output = None,
) -> None:
    """Show why a pod waits, is not Ready or has failed, and why it went where it did."""
    from berthctl.inspection.explain import describe, read_explanation

    name = " ".join(pod)
    found = _read(kubeconfig, context, lambda cluster: read_explanation(cluster, namespace, name))
    print_as(output, found) if output in DOCUMENTS else print(describe(found))


def doctor(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Scope = None,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
) -> None:
    """Name what is broken in a cluster's Berth, and its fix. Exits with 1 if anything is."""
    from berthctl.inspection.doctor import examine
    from berthctl.inspection.findings import describe

    scope = "" if all_namespaces else namespace or ""
    findings = _read(kubeconfig, context, lambda cluster: examine(cluster, scope))
    healthy = all(finding.level != "broken" for finding in findings)
    if output in DOCUMENTS:
        print_as(output, {"healthy": healthy, "findings": findings})
    else:
        print(describe(findings))
    raise typer.Exit(0 if healthy else 1)


def _read(
    kubeconfig: Path | None, context: str | None, read: Callable[["Cluster"], Awaitable[T]]
) -> T:
    from berthctl import terminal

    async def work() -> T:
        async with connect(kubeconfig, context) as cluster:
            return await read(cluster)

    return terminal.run(work(), interrupted="Nothing was changed.")
