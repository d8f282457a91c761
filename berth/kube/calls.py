"""API calls as values, so that deciding code can ask for one without doing I/O."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote

import msgspec

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

LEASES = "coordination.k8s.io/v1"

# The API server is told to give up after this long, and the client gives up a moment later.
REQUEST_TIMEOUT = 15.0

# Reply codes for when the server gave none.
NOT_SENT = -1
NO_ANSWER = 0


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    body: object = None
    content_type: str = JSON
    query: str = ""
    # Calls wait only for those of their own lane.
    lane: str = ""
    # For a call that no precondition protects. It takes effect within REQUEST_TIMEOUT of a moment
    # when its sender led, or never, however long the sender or the network pauses.
    fenced: bool = False
    accept: str = "*/*"

    def worth_repeating(self, reply: "Reply") -> bool:
        """Whether the fault may pass in a moment, and a repeat cannot take effect twice."""
        if reply.code == NOT_SENT:
            return not self.fenced
        return reply.code == 429 or (self.method == "GET" and not 0 < reply.code < 500)


class _Status(msgspec.Struct):
    message: str


@dataclass(frozen=True, slots=True)
class Reply:
    code: int
    body: bytes = b""

    @property
    def ok(self) -> bool:
        return 200 <= self.code < 300

    @property
    def message(self) -> str:
        try:
            return msgspec.json.decode(self.body, type=_Status).message
        except msgspec.DecodeError:
            return self.body[:500].decode(errors="replace").strip() or f"HTTP {self.code}"

    @property
    def changed_nothing(self) -> bool:
        """Whether this call is certain to have had no effect, now or later."""
        if self.code == 500:
            # Admission comes before storage.
            return "failed calling webhook" in self.message
        return self.code == NOT_SENT or (400 <= self.code < 500 and self.code not in (408, 499))


class Api(Protocol):
    @property
    def pending(self) -> int:
        """Calls submitted and not yet answered."""

    def submit(self, request: Request, done: Callable[[Reply], object]) -> None:
        """The request takes effect at most once. `done` is called once, and never from here."""


def resource_path(
    plural: str,
    namespace: str = "",
    name: str = "",
    subresource: str = "",
    *,
    group_version: str = "v1",
) -> str:
    path = "/api/v1" if group_version == "v1" else f"/apis/{group_version}"
    if namespace:
        path += f"/namespaces/{_segment(namespace)}"
    path += f"/{plural}"
    if name:
        path += f"/{_segment(name)}"
    return f"{path}/{subresource}" if subresource else path


def _segment(text: str) -> str:
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%252E")


def create_pod(manifest: dict[str, Any], *, dry_run: bool = False) -> Request:
    # Strict, or an older server would silently drop the fields that it does not know.
    query = "fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
    path = resource_path("pods", manifest["metadata"]["namespace"])
    return Request("POST", path, manifest, query=query)


def patch(path: str, body: object, kind: str = MERGE_PATCH) -> Request:
    # The default check for unknown fields makes the server parse the object once more.
    return Request("PATCH", path, body, kind, "fieldValidation=Ignore")


def delete(
    path: str, uid: str, grace_seconds: int | None = None, version: str | None = None
) -> Request:
    """Deletes this very object, never a successor of the same name."""
    options = {
        "preconditions": {"uid": uid, "resourceVersion": version},
        "gracePeriodSeconds": grace_seconds,
    }
    return Request("DELETE", path, options)
