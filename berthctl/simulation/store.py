"""One collection of an API server: versions, preconditions, patches, bindings and deletion."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from berth.clock import timestamp
from berth.kube.calls import STRATEGIC_PATCH, Reply, Request
from berth.kube.objects import Json, Meta, Pod, decode_pod, with_condition
from berthctl.simulation.patches import merged

_encode, _decode = msgspec.json.encode, msgspec.json.decode


class Stored(NamedTuple):
    """One version of an object. Nothing changes it."""

    json: Json
    raw: bytes
    # A Pod, a Node or an Object.
    view: Any


# Gets the actor, the old version, the new one, and whether that is the last.
Observer = Callable[[object, Stored | None, Stored, bool], object]


def refusal(code: int, message: str) -> Reply:
    return Reply(code, _encode({"message": message}))


NOT_FOUND = refusal(404, "not found")
_CONFLICT = refusal(409, "the precondition failed")


class Store:
    """One kind in one namespace. Each change names the actor who made it."""

    def __init__(
        self,
        name: str,
        wall: Callable[[], float],
        decode: Callable[[bytes], Any] = decode_pod,
        versions: Iterator[int] | None = None,
    ) -> None:
        self.name = name
        self.objects: dict[str, Stored] = {}
        self.observers: list[Observer] = []
        self._wall = wall
        self._decode = decode
        self._versions = versions or itertools.count(1)
        self._second, self._stamp = 0, ""

    def find(self, name: str, uid: str) -> Any:
        stored = self.objects.get(name)
        return stored.view if stored and stored.view.metadata.uid == uid else None

    def views(self) -> list[Any]:
        return [stored.view for stored in self.objects.values()]

    def serve(self, actor: object, request: Request, name: str, subresource: str) -> Reply:
        # A patch may hold structs. A manifest is shared, so like pods take little memory.
        body: Any = _decode(_encode(request.body)) if request.method == "PATCH" else request.body
        match request.method, subresource:
            case "GET", "":
                return Reply(200, self.objects[name].raw) if name in self.objects else NOT_FOUND
            case "POST", "":
                return self.create(actor, body, dry_run="dryRun=All" in request.query)
            case "POST", "binding":
                return self.bind(actor, name, body["target"]["name"], body["metadata"])
            case "PATCH", _:
                strategic = request.content_type == STRATEGIC_PATCH
                return self.patch(actor, name, body, subresource, strategic)
            case "PUT", "":
                return self.update(actor, name, body)
            case "DELETE", "":
                return self.delete(actor, name, body["gracePeriodSeconds"], body["preconditions"])
        return refusal(405, f"{request.method} {request.path} is not simulated")

    def create(self, actor: object, manifest: Json, dry_run: bool = False) -> Reply:
        if manifest["metadata"]["name"] in self.objects:
            return refusal(409, "the name already exists")
        uid = f"{self.name}-{next(self._versions)}"
        new = _with_meta(manifest, uid=uid, creationTimestamp=self._now())
        if self._decode is decode_pod:
            new["status"] = {"phase": "Pending"}
        else:
            new["metadata"]["generation"] = 1
        return Reply(201, _encode(new) if dry_run else self._put(actor, new).raw)

    def update(self, actor: object, name: str, manifest: Json) -> Reply:
        if not (old := self.objects.get(name)):
            return NOT_FOUND
        if not _holds(manifest["metadata"], old.view.metadata):
            return _CONFLICT
        kept = {key: old.json["metadata"][key] for key in ("uid", "creationTimestamp")}
        if generation := old.view.metadata.generation:
            kept["generation"] = generation + (manifest.get("spec") != old.json.get("spec"))
        return Reply(200, self._put(actor, _with_meta(manifest, **kept)).raw)

    def patch(
        self, actor: object, name: str, change: Json, subresource: str = "", strategic: bool = False
    ) -> Reply:
        if not (old := self.objects.get(name)):
            return NOT_FOUND
        meta, marks = old.view.metadata, dict(change.get("metadata", {}))
        if marks.pop("resourceVersion", meta.resource_version) != meta.resource_version:
            return _CONFLICT
        if marks.pop("uid", meta.uid) != meta.uid:
            return refusal(422, "metadata.uid: field is immutable")
        if meta.deletion_timestamp and set(marks.get("finalizers", ())) - set(meta.finalizers):
            return refusal(422, "no new finalizers can be added if the object is being deleted")
        part = "status" if subresource == "status" else "spec"
        new = merged(old.json, {"metadata": marks, part: change.get(part, {})}, strategic)
        if meta.deletion_grace_period_seconds == 0 and not new["metadata"].get("finalizers"):
            # The update is never stored: only its sender sees it, under the old version.
            self._put(actor, old.json, last=True)
            return Reply(200, _encode(new))
        return Reply(200, old.raw if new == old.json else self._put(actor, new).raw)

    def bind(self, actor: object, name: str, node: str, marks: Json) -> Reply:
        if not (old := self.objects.get(name)):
            return NOT_FOUND
        pod = old.view
        if not _holds(marks, pod.metadata) or pod.spec.node_name or pod.metadata.deletion_timestamp:
            return _CONFLICT
        scheduled = {"type": "PodScheduled", "status": "True"}
        change = {
            "metadata": {"annotations": marks.get("annotations", {})},
            "spec": {"nodeName": node},
            "status": {"conditions": with_condition(pod.status.conditions, scheduled, self._now())},
        }
        self._put(actor, merged(old.json, change))
        return Reply(201, b"{}")

    def delete(
        self, actor: object, name: str, grace: int | None = None, preconditions: Json | None = None
    ) -> Reply:
        if not (stored := self.objects.get(name)):
            return NOT_FOUND
        view, meta = stored.view, stored.view.metadata
        if not _holds(preconditions or {}, meta):
            return _CONFLICT
        if meta.deletion_timestamp:
            if grace is None or grace >= meta.deletion_grace_period_seconds:
                return Reply(200, stored.raw)
        elif not isinstance(view, Pod) or not view.spec.node_name or view.status.finished:
            grace = 0
        elif grace is None:
            grace = stored.json["spec"].get("terminationGracePeriodSeconds", 30)
        due = timestamp(self._wall() + grace)
        marked = _with_meta(stored.json, deletionTimestamp=due, deletionGracePeriodSeconds=grace)
        stored = self._put(actor, marked)
        if grace == 0 and not meta.finalizers:
            stored = self._put(actor, marked, last=True)
        return Reply(200, stored.raw)

    def _put(self, actor: object, json: Json, last: bool = False) -> Stored:
        json = _with_meta(json, resourceVersion=str(next(self._versions)))
        raw = _encode(json)
        new = Stored(json, raw, self._decode(raw))
        name = new.view.metadata.name
        old = self.objects.get(name)
        if last:
            del self.objects[name]
        else:
            self.objects[name] = new
        for observer in tuple(self.observers):
            observer(actor, old, new, last)
        return new

    def _now(self) -> str:
        if (second := int(self._wall())) != self._second:
            self._second, self._stamp = second, timestamp(second)
        return self._stamp


def _holds(preconditions: Json, meta: Meta) -> bool:
    uid, version = preconditions.get("uid"), preconditions.get("resourceVersion")
    return uid in (None, meta.uid) and version in (None, meta.resource_version)


def _with_meta(json: Json, **fields: object) -> Json:
    return json | {"metadata": json["metadata"] | fields}
