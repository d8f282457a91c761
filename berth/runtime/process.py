"""What the two daemons share: options, start-up, and how they end."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
import uvloop

from berth.errors import UserError
from berth.framework.assembly import ProfilePlan, Registry, plan_profiles
from berth.observability.logs import Format, set_up_logs
from berth.settings.config import ConfigError, Configuration, load_configuration
from berth.settings.waits import Wait, daemon_wait
from berth.tasks import cancel_until_done

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 8.0

ClusterName = Annotated[str, typer.Option(envvar="CLUSTER_NAME", help="This cluster's name.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", help="A KubeSchedulerConfiguration file.")
]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="Default: the pod's service account, or else kubectl's file.")
]
Namespace = Annotated[str, typer.Option(envvar="POD_NAMESPACE", help="Berth's own namespace.")]
HttpListen = Annotated[
    str | None, typer.Option(help="HOST:PORT for /healthz, /readyz and /metrics. Default: off.")
]
TlsDir = Annotated[
    Path | None,
    typer.Option(help="Certificates for --listen. Default: the Secret that `berthctl link` makes."),
]
LogFormat = Annotated[Format, typer.Option(case_sensitive=False, help="How to write logs.")]
Scenarios = Annotated[bool, typer.Option("--scenarios", help="Take part in live scenarios.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log each pod's steps.")]


def load_profiles(file: Path | None, registry: Registry) -> tuple[Configuration, list[ProfilePlan]]:
    configuration = load_configuration(file)
    try:
        return configuration, plan_profiles(configuration, registry)
    except ConfigError as error:
        raise UserError(f"{file}: {error}") from None


def profile_waits(
    plans: Iterable[ProfilePlan],
    environment: Mapping[str, str],
    variable: str,
    from_args: Callable[[Any], float | None],
) -> dict[str, Wait]:
    """By profile name. `from_args` picks the wait from a profile's args, by plugin name."""
    return {plan.name: daemon_wait(environment, variable, from_args(plan.args)) for plan in plans}


def run_daemon(main: Coroutine[Any, Any, None]) -> None:
    """Runs until SIGTERM or SIGINT.

    A fault in any callback ends the process, since a restart rebuilds its state from the API.
    """
    set_up_logs()
    # With the default, a burst of pods sets off full collections over every cached object.
    gc.set_threshold(20_000, 20, 50)
    uvloop.run(_supervise(main))


async def _supervise(main: Coroutine[Any, Any, None]) -> None:
    loop = asyncio.get_running_loop()
    task = loop.create_task(main)
    faults: list[BaseException] = []

    def on_fault(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if _is_abandoned_handshake(context):
            return log.debug("a connection was given up just as its handshake ended")
        loop.default_exception_handler(context)
        if "handle" in context and "exception" in context:
            faults.append(context["exception"])
            cancel_until_done([task], _GOODBYE_SECONDS)

    loop.set_exception_handler(on_fault)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, cancel_until_done, [task], _GOODBYE_SECONDS)
    await asyncio.wait([task])
    if faults:
        raise faults[0]
    if not task.cancelled():
        task.result()


def _is_abandoned_handshake(context: dict[str, Any]) -> bool:
    """uvloop closes the socket of a cancelled connect without telling its TLS layer.

    If the loop was stalled, the handshake may have ended meanwhile, and its last message then meets
    the closed socket. No request was sent, and the caller has had its timeout.
    """
    error = context.get("exception")
    return (
        context["message"] == "Fatal error on SSL protocol"
        and isinstance(error, RuntimeError)
        and str(error).endswith("the handler is closed")
    )
