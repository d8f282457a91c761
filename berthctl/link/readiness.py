"""Waits until a link is Ready, or says why it is not."""

import asyncio
import time

from berth.api.kinds import CONNECTED
from berth.errors import UserError
from berth.kube.calls import LEASES, resource_path
from berth.kube.objects import Json, find_condition
from berth.observability.logs import printable
from berthctl.link.installation import Installation, where_it_listens
from berthctl.link.linking import Link
from berthctl.link.parts import Part

# For the proxy to notice an edit, and correct a status from before it.
_SETTLE_SECONDS = 1.0


async def await_ready(link: Link, seconds: float) -> str:
    """What to tell the user."""
    begun = time.monotonic()
    daemons = link.proxy, link.candidate
    first_beats = [await _heartbeat(daemon) for daemon in daemons]
    while True:
        waited = time.monotonic() - begun
        beats = [await _heartbeat(daemon) for daemon in daemons]
        silent = [d for d, a, b in zip(daemons, first_beats, beats, strict=True) if a == b]
        status = await _status(link.target)
        ready = find_condition(status.get("conditions", ()), "Ready")
        # A proxy that is down leaves its last status behind.
        current = link.new or (waited > _SETTLE_SECONDS and link.proxy not in silent)
        if ready.get("status") == "True" and current:
            granted = ", ".join(link.granted) or "none"
            return f"{link.target} is Ready, by way of {link.endpoint}. Namespaces: {granted}"
        if waited > seconds:
            # A lease is renewed every 2 s.
            why = _not_running(silent[0]) if silent and waited > 4 else await _why(link, ready)
            raise UserError(printable(f"{link.target} is not Ready after {seconds:g}s: {why}"))
        await asyncio.sleep(0.2)


async def _status(part: Part) -> Json:
    await part.read()
    if not part.found:
        raise UserError(f"{part} was deleted meanwhile")
    return dict(part.found.get("status", {}))


async def _heartbeat(daemon: Installation) -> object:
    path = resource_path("leases", daemon.namespace, daemon.chart, group_version=LEASES)
    return (await daemon.cluster.find(path) or {}).get("spec", {}).get("renewTime")


def _not_running(daemon: Installation) -> str:
    pods = f"kubectl --context {daemon.cluster.context} -n {daemon.namespace} get pods"
    return f"{daemon.chart} is not running; see `{pods}`"


async def _why(link: Link, ready: Json) -> str:
    why = ready.get("message") if ready.get("status") == "False" else "no word from the proxy yet"
    if link.dials_in and (dial := (await _status(link.source)).get("dial", CONNECTED)) != CONNECTED:
        why = f"{why}; the candidate says: {dial}"
    if link.found_by == "ClusterIP" and link.proxy.cluster_uid != link.candidate.cluster_uid:
        return (
            f"{why}. Other clusters seldom reach a ClusterIP: set service.type=LoadBalancer on "
            f"{link.listener.chart} and link again, or give --endpoint"
        )
    if not link.found_by and f"no link to {link.endpoint}" in str(why):
        advice = f"{why}. The endpoint was set by hand, and stays until you give another --endpoint"
        return "; ".join(filter(None, (advice, await where_it_listens(link.listener))))
    return str(why)
