"""Reads a request to a kubelet, and words the answer."""

import hashlib
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

import h11

from berth.link import tunnel_terms as terms
from berth.link.tunnel_terms import TunnelError
from berth.link.v1 import link_pb2 as wire

_SUBRESOURCES = {
    "containerLogs": terms.LOG,
    "exec": "exec",
    "attach": "attach",
    "portForward": "portforward",
}
# Where an API server names a parameter otherwise than a kubelet.
_RENAMED = {"input": "stdin", "output": "stdout", "error": "stderr", "port": "ports"}
# From RFC 6455.
_WEBSOCKET_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Asked(NamedTuple):
    namespace: str
    pod: str
    # Empty unless the caller named one.
    uid: str
    # Still without its session and attempt.
    request: wire.TunnelRequest

    @property
    def verb(self) -> str:
        """On nodes/proxy. A kubelet goes by the method, and so lets `get` run commands."""
        return "get" if self.request.subresource == terms.LOG else "create"


def header(head: h11.Request, name: str) -> list[str]:
    wanted = name.lower().encode()
    return [value.decode("latin-1") for key, value in head.headers if key == wanted]


def parse(head: h11.Request) -> Asked:
    """Raises TunnelError."""
    path, _, query = head.target.decode("latin-1").partition("?")
    endpoint, *parts = map(unquote, path.removeprefix("/").split("/"))
    subresource = _SUBRESOURCES.get(endpoint, "")
    request = wire.TunnelRequest(subresource=subresource)
    if parts and subresource != "portforward":
        request.parameters.add(name="container", value=parts.pop().encode())
    is_log = subresource == terms.LOG
    if not (subresource and all(parts) and len(parts) in ((2,) if is_log else (2, 3))):
        raise TunnelError(404, "a virtual node serves only logs, exec, attach and port-forward")
    if head.method not in ((b"GET",) if is_log else (b"GET", b"POST")):
        raise TunnelError(405, f"{endpoint} does not take this method")
    # As a kubelet does, it ignores what it does not know. Latin-1 keeps the bytes as they are.
    for given, value in parse_qsl(query, keep_blank_values=True, encoding="latin-1"):
        name = _RENAMED.get(given, given)
        if name in terms.PARAMETERS[subresource] and name != "container":
            request.parameters.add(name=name, value=value.encode("latin-1"))
    upgrade = "".join(header(head, "Upgrade")).lower()
    if not is_log and (carrier := terms.CARRIERS.get(upgrade)):
        request.upgrade = upgrade
        offered = map(str.strip, ",".join(header(head, carrier.protocols)).split(","))
        request.protocols.extend(filter(terms.PROTOCOL.fullmatch, offered))
    terms.checked_query(request)
    return Asked(parts[0], parts[1], "".join(parts[2:]), request)


def opening(
    head: h11.Request, request: wire.TunnelRequest, response: wire.TunnelResponse
) -> h11.Response | h11.InformationalResponse:
    """A target picks no status and no header, so it cannot redirect. Raises TunnelError."""
    if response.status != terms.success(request):
        # An API server passes on the text of these three alone.
        status = response.status if response.status in (400, 403) else 500
        raise TunnelError(status, response.reason or f"it answered with status {response.status}")
    if not (carrier := terms.CARRIERS.get(request.upgrade)):
        return plain_response(200)
    headers = [("Connection", "Upgrade"), ("Upgrade", carrier.upgrade)]
    if response.protocol:
        if response.protocol not in request.protocols:
            raise TunnelError(500, "it chose a protocol that was not offered")
        headers.append((carrier.protocols, response.protocol))
    if request.upgrade == terms.WEBSOCKET:
        key = "".join(header(head, "Sec-WebSocket-Key")).encode("latin-1")
        digest = hashlib.sha1(key + _WEBSOCKET_SALT, usedforsecurity=False).digest()
        headers.append(("Sec-WebSocket-Accept", b64encode(digest).decode()))
    return h11.InformationalResponse(status_code=101, reason="Switching Protocols", headers=headers)


def plain_response(status: int) -> h11.Response:
    headers = {"Content-Type": "text/plain", "X-Content-Type-Options": "nosniff"}
    return h11.Response(status_code=status, headers=[*headers.items(), ("Connection", "close")])
