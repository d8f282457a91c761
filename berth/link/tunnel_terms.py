"""All that a tunnel may ask of a delegate."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from berth.link.v1 import link_pb2 as wire

LOG = "log"
SPDY, WEBSOCKET = "spdy/3.1", "websocket"
_STREAMS = frozenset({"container", "stdin", "stdout", "stderr", "tty"})
# By subresource.
PARAMETERS = {
    LOG: frozenset(
        {"container", "follow", "previous", "timestamps", "stream"}
        | {"sinceSeconds", "sinceTime", "tailLines", "limitBytes"}
    ),
    "exec": _STREAMS | {"command"},
    "attach": _STREAMS,
    "portforward": frozenset({"ports"}),
}
# No others, since an API server also takes a bearer token in the guise of a protocol.
PROTOCOL = re.compile(r"((v[1-9]\.)?(base64\.)?channel|(SPDY/3\.1\+)?portforward)\.k8s\.io")
MAX_PROTOCOLS = 16


class TunnelError(Exception):
    """Its text is for the person at kubectl."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Carrier(NamedTuple):
    """The headers by which a protocol is offered and agreed, for one kind of upgrade."""

    upgrade: str
    protocols: str


CARRIERS = {
    SPDY: Carrier("SPDY/3.1", "X-Stream-Protocol-Version"),
    WEBSOCKET: Carrier("websocket", "Sec-WebSocket-Protocol"),
}


def success(request: wire.TunnelRequest) -> int:
    """The one status that data may follow."""
    return 200 if request.subresource == LOG else 101


def checked_query(request: wire.TunnelRequest) -> str:
    """Raises TunnelError if anything in the request is off the lists."""
    if (allowed := PARAMETERS.get(request.subresource)) is None:
        raise TunnelError(
            400, f"{request.subresource[:40]!r} is not one of {', '.join(PARAMETERS)}"
        )
    for parameter in request.parameters:
        if parameter.name not in allowed:
            raise TunnelError(400, f"{request.subresource} takes no {parameter.name[:40]!r}")
    if request.subresource == LOG:
        if request.upgrade or request.protocols:
            raise TunnelError(400, "a log takes no upgrade")
    elif request.upgrade not in CARRIERS:
        raise TunnelError(400, f"{request.subresource} needs an upgrade to SPDY/3.1 or websocket")
    if len(request.protocols) > MAX_PROTOCOLS or not all(
        map(PROTOCOL.fullmatch, request.protocols)
    ):
        raise TunnelError(400, "it offers a protocol that is not one of Kubernetes' streams")
    return urlencode([(parameter.name, parameter.value) for parameter in request.parameters])
