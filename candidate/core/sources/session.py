"""The open streams from proxies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from berth.api.shares import WHOLE, Share
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.manifest import Identity, LinkId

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
    share: Share = WHOLE


class Sessions:
    """Those of one link have no namespace in common."""

    def __init__(self) -> None:
        self.by_link: dict[LinkId, list[Session]] = {}

    def __iter__(self) -> Iterator[Session]:
        """They may be removed meanwhile."""
        return iter([session for sessions in self.by_link.values() for session in sessions])

    def __contains__(self, session: Session) -> bool:
        return session in self.by_link.get(session.link, ())

    def add(self, session: Session) -> None:
        self.by_link.setdefault(session.link, []).append(session)

    def remove(self, session: Session) -> None:
        self.by_link[session.link].remove(session)
        if not self.by_link[session.link]:
            del self.by_link[session.link]

    def serving(self, link: LinkId, namespace: str) -> Session | None:
        for session in self.by_link.get(link, ()):
            if session.share.covers(namespace):
                return session
        return None

    def owning(self, delegate: Identity) -> Session | None:
        return self.serving(delegate.link, delegate.namespace)

    def overlapping(self, link: LinkId, share: Share) -> list[Session]:
        return [session for session in self.by_link.get(link, ()) if session.share.overlap(share)]


class StreamRefusedError(Exception):
    def __init__(self, code: EndCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code
