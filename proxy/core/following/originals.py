"""The source's objects that its pods use. Of ConfigMaps and Secrets it reads no others."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from berth.api import names
from berth.api.contents import Content, Ingress, Marks, Secret, Service, content_of
from berth.api.references import LOCAL_SECRET_TYPES, Followed, Ref
from berth.api.wishes import YES, as_word
from berth.clock import Clock, backoff
from berth.kube.calls import Api, Reply, Request
from berth.kube.objects import Meta, decode_object

_LANE = "originals"
# What the source's tools and controllers note on an object means nothing in a target.
_LOCAL_MARKS = (
    f"{names.GROUP}/",
    "kubectl.kubernetes.io/",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "applyset.kubernetes.io/",
)


class Version(NamedTuple):
    """One state of an original."""

    metadata: Meta = Meta()
    # None if there is none, or it may not leave.
    content: Content | None = None

    @classmethod
    def parse(cls, kind: Followed, raw: bytes | msgspec.Raw) -> "Version":
        meta, content = decode_object(raw).metadata, content_of(kind, raw)
        brief = Meta(meta.name, meta.namespace, meta.uid, meta.resource_version)
        if _kept_here(meta):
            return cls(brief)
        if isinstance(content, Secret) and content.type in LOCAL_SECRET_TYPES:
            return cls(brief)
        if isinstance(content, Service | Ingress):
            marks = Marks(_portable(meta.labels), _portable(meta.annotations))
            content = replace(content, metadata=marks)
        return cls(brief, content)


def _portable(marks: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in marks.items() if not key.lower().startswith(_LOCAL_MARKS)}


@dataclass(slots=True, eq=False)
class Original:
    ref: Ref
    # By the UID of each pod that names it.
    users: dict[str, None]
    # None until it has been read.
    version: Version | None = None
    problem: str = ""
    reading: bool = False
    stale: bool = True
    failures: int = 0


class Originals:
    """Those that pods name. A watch of metadata says when to read one again."""

    def __init__(self, clock: Clock, api: Api, changed: Callable[[Original], None]) -> None:
        self.by_ref: dict[Ref, Original] = {}
        self._clock = clock
        self._api = api
        self._changed = changed

    def hold(self, ref: Ref, user: str) -> None:
        original = self.by_ref.setdefault(ref, Original(ref, {}))
        original.users[user] = None
        self._read(original)

    def release(self, ref: Ref, user: str) -> None:
        users = self.by_ref[ref].users
        del users[user]
        if not users:
            del self.by_ref[ref]

    def touched(self, kind: Followed, meta: Meta) -> None:
        """It was created, changed or deleted."""
        if original := self.by_ref.get(Ref(kind, meta.namespace, meta.name)):
            original.stale = True
            self._read(original)

    def doubt(self, kind: Followed) -> None:
        """The watch had a gap."""
        for ref in [ref for ref in self.by_ref if ref.kind is kind]:
            self.touched(kind, Meta(ref.name, ref.namespace))

    def _read(self, original: Original) -> None:
        if original.stale and original.users and not original.reading:
            original.stale, original.reading = False, True
            request = Request("GET", original.ref.path, lane=_LANE)
            self._api.submit(request, partial(self._replied, original))

    def _replied(self, original: Original, reply: Reply) -> None:
        def resume() -> None:
            original.reading = False
            self._read(original)

        before = (original.version and original.version[1:], original.problem)
        if reply.ok or reply.code == 404:
            kind = original.ref.kind
            original.version = Version.parse(kind, reply.body) if reply.ok else Version()
            original.problem, original.failures = "", 0
            resume()
        else:
            if not original.version:
                original.problem = f"reading its {original.ref}: {reply.message}"
            original.stale = True
            original.failures += 1
            self._clock.after(backoff(original.failures), resume)
        after = (original.version and original.version[1:], original.problem)
        if original.users and after != before:
            self._changed(original)


def _kept_here(meta: Meta) -> bool:
    """To send is the riskier mistake, so a label or a mistyped key counts, and only a clear yes."""
    return any(
        SequenceMatcher(None, key.lower(), names.FOLLOW).ratio() >= 0.85
        and as_word(text) not in YES
        for key, text in (*meta.annotations.items(), *meta.labels.items())
        if len(key) < 2 * len(names.FOLLOW)
    )
