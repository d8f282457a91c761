"""An API server's pods and Anchor: versions, preconditions, patches, bindings and deletion."""

import itertools
from functools import partial
from typing import NamedTuple

import msgspec

from berth.clock import timestamp
from berth.kube.calls import STRATEGIC_PATCH, Reply
from berth.kube.objects import Pod, decode_pod, with_condition
from tests.simulation.wording import describe_pod

_DROP_FINALIZERS = "$deleteFromPrimitiveList/finalizers"


class Stored(NamedTuple):
    """One version of an object. Nothing changes it."""

    json: dict
    raw: bytes
    view: Pod

    @classmethod
    def of(cls, json):
        raw = msgspec.json.encode(json)
        return cls(json, raw, decode_pod(raw))


def refusal(code, message):
    return Reply(code, msgspec.json.encode({"message": message}))


_NOT_FOUND = refusal(404, "not found")
_CONFLICT = refusal(409, "the precondition failed")


class Store:
    """One collection, in one namespace. Each change names the actor who made it."""

    def __init__(self, timeline, name):
        self.name = name
        self.objects = {}
        # Each is called with the actor, the old version, the new one, and whether it is the last.
        self.observers = []
        self._timeline = timeline
        self._versions = itertools.count(1)

    def find(self, name, uid):
        stored = self.objects.get(name)
        return stored.view if stored and stored.view.metadata.uid == uid else None

    def views(self):
        return [stored.view for stored in self.objects.values()]

    def serve(self, actor, request, name, subresource):
        body = msgspec.json.decode(msgspec.json.encode(request.body))
        match request.method, subresource:
            case "GET", "":
                return Reply(200, self.objects[name].raw) if name in self.objects else _NOT_FOUND
            case "POST", "":
                return self.create(actor, body, dry_run="dryRun=All" in request.query)
            case "POST", "binding":
                return self.bind(actor, name, body["target"]["name"], body["metadata"])
            case "PATCH", "" | "status":
                strategic = request.content_type == STRATEGIC_PATCH
                return self.patch(actor, name, body, subresource, strategic)
            case "DELETE", "":
                return self.delete(actor, name, body["gracePeriodSeconds"], body["preconditions"])
        raise NotImplementedError(f"{request.method} {request.path}")

    def create(self, actor, manifest, dry_run=False):
        if manifest["metadata"]["name"] in self.objects:
            return refusal(409, "the name already exists")
        uid = f"{self.name}-{next(self._versions)}"
        new = _with_meta(manifest, uid=uid, creationTimestamp=self._now())
        new["status"] = {"phase": "Pending"}
        return Reply(201, msgspec.json.encode(new) if dry_run else self._put(actor, new).raw)

    def patch(self, actor, name, change, subresource="", strategic=False):
        if not (old := self.objects.get(name)):
            return _NOT_FOUND
        meta, marks = old.view.metadata, dict(change.get("metadata", {}))
        if marks.pop("resourceVersion", meta.resource_version) != meta.resource_version:
            return _CONFLICT
        if marks.pop("uid", meta.uid) != meta.uid:
            return refusal(422, "metadata.uid: field is immutable")
        if strategic:
            dropped = marks.pop(_DROP_FINALIZERS, ())
            names = dict.fromkeys([*meta.finalizers, *marks.get("finalizers", ())])
            marks["finalizers"] = [name for name in names if name not in dropped]
        if meta.deletion_timestamp and set(marks.get("finalizers", ())) - set(meta.finalizers):
            return refusal(422, "no new finalizers can be added if the object is being deleted")
        part = subresource or "spec"
        new = _merged(old.json, {"metadata": marks, part: change.get(part, {})})
        if meta.deletion_grace_period_seconds == 0 and not new["metadata"].get("finalizers"):
            # The update is never stored: only its sender sees it, under the old version.
            self._put(actor, old.json, last=True)
            return Reply(200, msgspec.json.encode(new))
        return Reply(200, old.raw if new == old.json else self._put(actor, new).raw)

    def bind(self, actor, name, node, marks):
        if not (old := self.objects.get(name)):
            return _NOT_FOUND
        pod = old.view
        if not _holds(marks, pod) or pod.spec.node_name or pod.metadata.deletion_timestamp:
            return _CONFLICT
        scheduled = {"type": "PodScheduled", "status": "True"}
        change = {
            "metadata": {"annotations": marks.get("annotations", {})},
            "spec": {"nodeName": node},
            "status": {"conditions": with_condition(pod.status.conditions, scheduled, self._now())},
        }
        self._put(actor, _merged(old.json, change))
        return Reply(201, b"{}")

    def delete(self, actor, name, grace=None, preconditions=None):
        if not (stored := self.objects.get(name)):
            return _NOT_FOUND
        pod = stored.view
        if not _holds(preconditions or {}, pod):
            return _CONFLICT
        if pod.metadata.deletion_timestamp:
            if grace is None or grace >= pod.metadata.deletion_grace_period_seconds:
                return Reply(200, stored.raw)
        elif not pod.spec.node_name or pod.status.finished:
            grace = 0
        elif grace is None:
            grace = stored.json["spec"].get("terminationGracePeriodSeconds", 30)
        due = timestamp(self._timeline.wall() + grace)
        marked = _with_meta(stored.json, deletionTimestamp=due, deletionGracePeriodSeconds=grace)
        stored = self._put(actor, marked)
        if grace == 0 and not pod.metadata.finalizers:
            stored = self._put(actor, marked, last=True)
        return Reply(200, stored.raw)

    def _put(self, actor, json, last=False):
        new = Stored.of(_with_meta(json, resourceVersion=str(next(self._versions))))
        name = new.view.metadata.name
        old = self.objects.get(name)
        if last:
            del self.objects[name]
        else:
            self.objects[name] = new
        self._timeline.note(self.name, partial(describe_pod, new.view, last), "by", actor)
        for observer in list(self.observers):
            observer(actor, old, new, last)
        return new

    def _now(self):
        return timestamp(self._timeline.wall())


def _holds(preconditions, pod):
    uid, version = preconditions.get("uid"), preconditions.get("resourceVersion")
    return uid in (None, pod.metadata.uid) and version in (None, pod.metadata.resource_version)


def _with_meta(json, **fields):
    return json | {"metadata": json["metadata"] | fields}


def _merged(json, change):
    """A JSON merge patch. Empty lists and maps are left out, as a server leaves them out."""
    result = dict(json)
    for key, value in change.items():
        if isinstance(value, dict):
            value = _merged(result.get(key) or {}, value)
        if value in (None, [], {}):
            result.pop(key, None)
        else:
            result[key] = list(value) if isinstance(value, tuple) else value
    return result
