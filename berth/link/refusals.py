"""Refusals to and from the wire."""

from berth.framework.verdicts import Refusal, Retry
from berth.link.v1 import link_pb2 as wire

MAX_REASON = 1024
_RETRIES = {int(retry): retry for retry in Retry}


def to_wire(refusal: Refusal) -> wire.Refusal:
    return wire.Refusal(
        reason=refusal.reason[:MAX_REASON],
        retry=f"RETRY_{refusal.retry.name}",
        node_counts=refusal.counts,
    )


def from_wire(refusal: wire.Refusal) -> Refusal:
    retry = _RETRIES.get(refusal.retry, Retry.TEMPLATE_LATER)
    return Refusal(refusal.reason[:MAX_REASON], retry, dict(refusal.node_counts))
