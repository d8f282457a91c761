"""The objects of a link, and the marks that tell them from anyone else's."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from berth.api import names
from berth.errors import UserError
from berth.kube.calls import Request, delete, patch
from berth.kube.client import ApiError
from berth.kube.objects import Json
from berthctl.access.cluster import Cluster
from berthctl.link.installation import RBAC
from berthctl.objects import collection_of

Say = Callable[[str], object]

_VERSIONS = {"Secret": "v1", "Role": RBAC, "RoleBinding": RBAC}


class Mark(NamedTuple):
    source_uid: str
    target_uid: str
    # The Target, as NAME or NAMESPACE/NAME.
    key: str

    def on(self, name: str, namespace: str) -> Json:
        # With the object's own name, so that a copy of it does not count as the link's.
        return {
            "labels": {names.LINKED_FROM: self.source_uid},
            "annotations": {names.LINKED_TO: f"{self.target_uid} {self.key} {namespace}/{name}"},
        }

    @classmethod
    def of(cls, found: Json) -> "Mark | None":
        meta = found["metadata"]
        source = meta.get("labels", {}).get(names.LINKED_FROM)
        match meta.get("annotations", {}).get(names.LINKED_TO, "").split():
            case [target, key, own] if own == f"{meta.get('namespace', '')}/{meta['name']}":
                return cls(source, target, key) if source else None
        return None


def collection(kind: str, namespace: str = "") -> str:
    version = _VERSIONS.get(kind, names.API_VERSION)
    return collection_of(
        {"apiVersion": version, "kind": kind, "metadata": {"namespace": namespace}}
    )


@dataclass
class Part:
    """One object. Its writes fail if it has changed since it was read."""

    cluster: Cluster
    kind: str
    namespace: str
    name: str
    found: Json | None = None

    def __str__(self) -> str:
        place = f"{self.namespace}/" if self.namespace else ""
        return f"context {self.cluster.context}: {self.kind} {place}{self.name}"

    @property
    def path(self) -> str:
        return f"{collection(self.kind, self.namespace)}/{quote(self.name, safe='')}"

    @property
    def spec(self) -> Json:
        return dict((self.found or {}).get("spec", {}))

    @property
    def annotations(self) -> dict[str, str]:
        return dict((self.found or {}).get("metadata", {}).get("annotations", {}))

    @property
    def files(self) -> dict[str, bytes]:
        data = (self.found or {}).get("data", {})
        return {name: base64.b64decode(content) for name, content in data.items()}

    async def read(self) -> "Part":
        self.found = await self.cluster.find(self.path)
        return self

    def claim(self, mark: Mark, remedy: str) -> None:
        if self.found and (other := Mark.of(self.found)) != mark:
            whose = "belongs to another link" if other else "was not made by berthctl link"
            raise UserError(f"{self} exists, and {whose}; {remedy}")
        if self.found and self.found["metadata"].get("deletionTimestamp"):
            raise UserError(f"{self} is being deleted; try again once it is gone")

    async def write(self, fields: Json, say: Say, mark: Mark | None = None) -> None:
        """Creates it, or merges `fields` into it. `mark` is for a new one."""
        if not self.found:
            metadata = {"name": self.name} | (
                {"namespace": self.namespace} if self.namespace else {}
            )
            new = {"apiVersion": _VERSIONS.get(self.kind, names.API_VERSION), "kind": self.kind}
            new = _merged(new | {"metadata": metadata}, fields)
            if mark:
                new = _merged(new, {"metadata": mark.on(self.name, self.namespace)})
            path = collection(self.kind, self.namespace)
            await self._send(Request("POST", path, new, query="fieldValidation=Strict"))
            say(f"{self} created")
        elif _merged(self.found, fields) != self.found:
            meta = self.found["metadata"]
            # The daemons write the status of Berth's kinds at any time.
            pin = "resourceVersion" if self.kind in _VERSIONS else "uid"
            await self._send(patch(self.path, _merged(fields, {"metadata": {pin: meta[pin]}})))
            say(f"{self} configured")
        else:
            say(f"{self} unchanged")

    async def remove(self, say: Say) -> None:
        assert self.found
        try:
            await self.cluster.call(delete(self.path, self.found["metadata"]["uid"]))
        except ApiError as error:
            if error.reply.code != 404:
                raise
        say(f"{self} deleted")

    async def _send(self, request: Request) -> None:
        try:
            self.found = await self.cluster.call(request)
        except ApiError as error:
            if error.reply.code == 409:
                raise UserError(f"{self} was changed meanwhile; run link again") from None
            if "strict decoding error" in error.reply.message:
                raise UserError(f"{self}: its CRD is too old; apply the chart's crds/") from None
            raise


async def parts_of(cluster: Cluster, kind: str, **selectors: str) -> list[Part]:
    """In all namespaces. A kind that is not installed has none."""
    found = await cluster.items_if_served(collection(kind), **selectors)
    return [
        Part(cluster, kind, item["metadata"].get("namespace", ""), item["metadata"]["name"], item)
        for item in found
    ]


def _merged(old: Json, new: Json) -> Json:
    return old | {
        key: _merged(old.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in new.items()
    }
