"""Writes the status of each Source and ClusterSource, when it changes."""

import asyncio
import itertools
import logging
import time
from collections import Counter

from berth.api import kinds
from berth.clock import timestamp
from berth.kube.calls import patch
from berth.kube.client import Client
from berth.kube.objects import Json, Object, with_condition
from candidate.core.scheduler import CandidateScheduler

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
# Delegates are counted less often, or a burst would cost a write each second.
_TICKS_PER_CENSUS = 5
# A new leader's sources get this long to dial again, before they count as not connected.
_REDIAL_SECONDS = 6.0
_RETRY_SECONDS = 10.0


def status_of(source: Object, problem: str, links: int, delegates: int, now: str) -> Json:
    old = source.status
    if problem:
        reason, message = "InvalidSpec", problem
    elif links:
        reason, message = "Connected", "connected"
    elif old.get("dial", kinds.CONNECTED) != kinds.CONNECTED and "dial" in source.spec:
        reason, message = "NoLink", old["dial"]
    else:
        reason, message = "NoLink", "no proxy is connected with a certificate of this name"
    ready = {
        "type": "Ready",
        "status": str(reason == "Connected"),
        "reason": reason,
        "message": message,
    }
    conditions = with_condition(tuple(old.get("conditions", ())), ready, now)
    return old | {"conditions": list(conditions), "links": links, "delegates": delegates}


async def keep_source_statuses(client: Client, core: CandidateScheduler) -> None:
    settled_at, last_fault = time.monotonic() + _REDIAL_SECONDS, ""
    delegates: Counter[tuple[str, str]] = Counter()
    for tick in itertools.count():
        if tick % _TICKS_PER_CENSUS == 0:
            delegates = core.ledger.census()
            for (name, _), count in list(delegates.items()):
                delegates[name, ""] += count
        links, fault = core.links_by_source(), ""
        for source in list(core.grants.objects.values()):
            meta = source.metadata
            if (
                source.status.get("links")
                and not links[meta.name]
                and time.monotonic() < settled_at
            ):
                continue
            counts = links[meta.name], delegates[meta.name, meta.namespace]
            problem = core.grants.problem(meta.uid)
            status = status_of(source, problem, *counts, timestamp(time.time()))
            if status != source.status:
                fault = await _write(client, source, status) or fault
        if fault and fault != last_fault:
            log.warning("a source's status was not written (`berthctl doctor` may help): %s", fault)
        last_fault = fault
        await asyncio.sleep(_RETRY_SECONDS if fault else _TICK_SECONDS)


async def _write(client: Client, source: Object, status: Json) -> str:
    """What went wrong, if anything."""
    meta = source.metadata
    kind = kinds.SOURCE if meta.namespace else kinds.CLUSTER_SOURCE
    body = {"metadata": {"resourceVersion": meta.resource_version}, "status": status}
    reply = await client.send(patch(kind.path(meta.namespace, meta.name, "status"), body))
    return "" if reply.ok or reply.code == 409 else reply.message
