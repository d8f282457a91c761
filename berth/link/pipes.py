"""The link's calls, and a stream as its two ends see it, whichever of them dialed.

A new kind of stream is a Method, a handler in the Listener's table, and a `Connection.open` at the
dialer. Only the dialer opens streams, so the other side asks for one with a message.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from google.protobuf.message import Message

from berth.link.transport import SERVICE, STANDBY
from berth.link.v1 import link_pb2 as wire

In = TypeVar("In", bound=Message)
Out = TypeVar("Out", bound=Message)


@dataclass(frozen=True)
class Method(Generic[In, Out]):
    name: str
    from_dialer: type[In]
    from_listener: type[Out]

    @property
    def path(self) -> str:
        return f"/{SERVICE}/{self.name}"


CONNECT = Method("Connect", wire.ProxyBatch, wire.CandidateBatch)
DIAL_IN = Method("DialIn", wire.CandidateBatch, wire.ProxyBatch)
TUNNEL = Method("Tunnel", wire.TunnelFrame, wire.TunnelFrame)
TUNNEL_IN = Method("TunnelIn", wire.TunnelFrame, wire.TunnelFrame)
RENEW = Method("Renew", wire.RenewRequest, wire.RenewResponse)


@dataclass(frozen=True)
class Pipe(Generic[In, Out]):
    incoming: AsyncIterator[In]
    write: Callable[[Out], Awaitable[object]]


class Ending(NamedTuple):
    """Why a stream ends."""

    # The name of a gRPC status code.
    code: str
    reason: str

    def __str__(self) -> str:
        return f"{self.code}: {self.reason}"


def standing_by(why: str) -> Ending:
    return Ending("UNAVAILABLE", f"{STANDBY}: {why or 'it is reading the cluster'}")


LAPSED = standing_by("its term has ended")
