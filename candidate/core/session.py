"""One open stream from a proxy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from berth.link.v1 import link_pb2 as wire
from candidate.core.manifest import LinkId

# Named as gRPC's status codes are.
EndCode = Literal[
    "ABORTED",
    "FAILED_PRECONDITION",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "UNAUTHENTICATED",
    "UNAVAILABLE",
]


class SessionId(NamedTuple):
    """A proxy stores this with each choice, and quotes it when it asks what became of that."""

    process: str = ""
    number: str = ""
    era: str = ""

    @classmethod
    def parse(cls, text: str) -> "SessionId":
        return cls(*text.split(".", 2))

    def __str__(self) -> str:
        return ".".join(self)


@dataclass(eq=False)
class Session:
    link: LinkId
    id: SessionId
    epoch: int
    opened_at: float
    send: Callable[[wire.CandidateMessage], None]
    end: Callable[[EndCode, str], None]


class StreamRefusedError(Exception):
    def __init__(self, code: EndCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code
