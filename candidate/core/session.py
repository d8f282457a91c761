"""One open stream from a proxy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from berth.link.v1 import link_pb2 as wire
from candidate.core.manifest import LinkId

# Named as gRPC's status codes are.
EndCode = Literal["PERMISSION_DENIED", "FAILED_PRECONDITION", "ABORTED"]


@dataclass(eq=False)
class Session:
    link: LinkId
    # PROCESS.NUMBER
    id: str
    epoch: int
    opened_at: float
    send: Callable[[wire.CandidateMessage], None]
    end: Callable[[EndCode, str], None]


class StreamRefusedError(Exception):
    def __init__(self, code: EndCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code
