"""Brings one copy in line with its original, from a live read. It touches no other object."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from berth.api import names
from berth.api.contents import ClaimTemplate, Content, Ingress, Marks, Secret, Service, content_of
from berth.api.references import Followed, Ref
from berth.kube.calls import Reply, Request, delete
from berth.kube.objects import Json, Meta, decode_object
from candidate.core.delegates.manifest import LinkId, anchor_reference
from candidate.core.sources.lanes import Lanes

_READS = 4
# An older server drops the fields that it does not know, and would so change the object's meaning.
_STRICT = "fieldValidation=Strict"


class Origin(NamedTuple):
    """The cluster that an original is in. Several links may lead there."""

    source: str
    cluster_uid: str

    @staticmethod
    @lru_cache(maxsize=256)
    def of_link(link: LinkId) -> "Origin":
        return Origin(link.source, link.route.partition("/")[0])

    @classmethod
    def of_copy(cls, meta: Meta) -> "Origin | None":
        """None for the target's own objects, among them those that someone made from a copy."""
        cluster_uid, _, name = meta.annotations.get(names.COPY_OF, "").partition("/")
        if names.SOURCE not in meta.labels or name != f"{meta.namespace}/{meta.name}":
            return None
        return cls(meta.labels[names.SOURCE], cluster_uid)


class Outcome(NamedTuple):
    # Why a pod cannot rely on the object of that name.
    problem: str = ""
    copy: Meta | None = None


@dataclass(frozen=True, slots=True)
class Writing:
    origin: Origin
    ref: Ref
    content: Content
    anchor_uid: str

    def run(self, lanes: Lanes, done: Callable[[Outcome], None], reads: int = _READS) -> None:
        call = partial(lanes.submit, self.origin.source)

        def read(reply: Reply) -> None:
            if not reply.ok and reply.code != 404:
                return done(self._failure(reply))
            step = self.plan(reply.body if reply.ok else None)
            if isinstance(step, Outcome):
                return done(step)
            call(step, partial(written, step))

        def written(request: Request, reply: Reply) -> None:
            if reply.ok and request.method != "DELETE":
                done(Outcome(copy=decode_object(reply.body).metadata))
            elif (reply.ok or reply.code in (404, 409)) and reads > 1:
                self.run(lanes, done, reads - 1)
            else:
                done(Outcome("it keeps changing") if reply.ok else self._failure(reply))

        call(Request("GET", self.ref.path), read)

    def plan(self, live: bytes | None) -> Request | Outcome:
        kind = self.ref.kind
        if live is None:
            if not self.anchor_uid:
                return Outcome("the Anchor that owns copies is missing")
            path = kind.path(self.ref.namespace)
            return Request("POST", path, self._manifest(Meta()), query=_STRICT)
        meta, present = decode_object(live).metadata, content_of(kind, live)
        if (owner := Origin.of_copy(meta)) != self.origin:
            return Outcome(self._clash(present, owner))
        if meta.deletion_timestamp:
            return Outcome("its last copy is still being deleted", meta)
        if _immutable_part(present) != _immutable_part(self.content):
            return delete(self.ref.path, meta.uid, version=meta.resource_version)
        if _as_copied(present) == self.content:
            return Outcome(copy=meta)
        return Request("PUT", self.ref.path, self._manifest(meta), query=_STRICT)

    def _clash(self, present: Content, owner: Origin | None) -> str:
        """Contents are compared only where the pod could read them anyway."""
        kind = self.ref.kind
        if kind is Followed.ACCOUNT:
            return ""
        if owner:
            return "the target has one of that name from another source"
        if kind.routes:
            return "the target has its own of that name, which is left as it is"
        if kind is Followed.CLAIM_TEMPLATE or present == self.content:
            return ""
        return (
            "the target has its own of that name, with different content. Rename yours, or "
            f"annotate it {names.FOLLOW}=false to use the target's"
        )

    def _manifest(self, live: Meta) -> Json:
        ref, content = self.ref, self.content
        marks = content.metadata if isinstance(content, Service | Ingress) else Marks(live.labels)
        copied = live.annotations.get(names.COPIED_ANNOTATIONS, "").split(",")
        annotations = {k: v for k, v in live.annotations.items() if k not in copied}
        annotations |= marks.annotations
        annotations[names.COPY_OF] = f"{self.origin.cluster_uid}/{ref.namespace}/{ref.name}"
        if ref.kind.routes:
            annotations[names.COPIED_ANNOTATIONS] = ",".join(sorted(marks.annotations))
        metadata = {
            "name": ref.name,
            "namespace": ref.namespace,
            "uid": live.uid,
            "resourceVersion": live.resource_version,
            "labels": marks.labels | {names.SOURCE: self.origin.source},
            "annotations": annotations,
            "finalizers": live.finalizers,
            "ownerReferences": [anchor_reference(self.anchor_uid)] if self.anchor_uid else [],
        }
        body: Json = msgspec.to_builtins(content)
        return body | {"apiVersion": ref.kind.api_version, "kind": ref.kind, "metadata": metadata}

    def _failure(self, reply: Reply) -> Outcome:
        # A webhook or a policy may quote what it refuses.
        quota = f'secrets "{self.ref.name}" is forbidden: exceeded quota: '
        if self.ref.kind is Followed.SECRET and reply.code > 0:
            why = "a quota is used up" if reply.message.startswith(quota) else f"HTTP {reply.code}"
            return Outcome(f"the target's API server refused it ({why})")
        return Outcome(reply.message)


def _immutable_part(content: Content) -> object:
    match content:
        case Secret():
            return content.type
        case Service():
            return content.spec.cluster_ip
        case ClaimTemplate():
            return content.spec
    return None


def _as_copied(present: Content) -> Content:
    """Less Berth's own marks, and the annotations that the target's controllers added."""
    if not isinstance(present, Service | Ingress):
        return present
    labels, annotations = present.metadata.labels, present.metadata.annotations
    copied = annotations.get(names.COPIED_ANNOTATIONS, "").split(",")
    marks = Marks(
        {key: text for key, text in labels.items() if key != names.SOURCE},
        {key: text for key, text in annotations.items() if key in copied},
    )
    return msgspec.structs.replace(present, metadata=marks)
