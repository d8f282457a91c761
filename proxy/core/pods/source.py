"""A source pod, and the marks on it from which a restarted proxy carries on."""

import msgspec
from msgspec.structs import replace

from berth.api.names import CHOICE, PLACED_ON, PLACING_FINALIZER
from berth.api.references import Outline, outline_of
from berth.api.wishes import wishes_in_labels
from berth.kube.calls import resource_path
from berth.kube.objects import Fields, Meta, Pod, decode_pod


class Choice(Fields, frozen=True):
    """The annotation `berth.dev/choice`: the one attempt that may have a delegate."""

    # A choice that was copied from another pod does not count.
    uid: str
    # Empty once the attempt is known to have come to nothing.
    target: str = ""
    attempt: int = 0
    # As the candidate's Welcome named them.
    ledger: str = ""
    session: str = ""
    # The tolerations that step 5 changed, by index: their seconds, or None if it added them.
    lifted: tuple[tuple[int, int | None], ...] = ()
    # The kubelet turned its delegate away before it ran.
    rejected: bool = False
    # The key of the namespace's `self` Target that bound the pod, which has no delegate.
    direct: str = ""


_decode_choice = msgspec.json.Decoder(Choice).decode


class SourcePod(msgspec.Struct, frozen=True, gc=False):
    view: Pod
    metadata: Meta
    # All of its JSON, for as long as a delegate may have to be made from it.
    raw: bytes
    choice: Choice | None
    # A delegate has existed, so its absence now means that it vanished.
    placed: bool
    outline: Outline

    @classmethod
    def parse(cls, raw: bytes | msgspec.Raw, view: Pod | None = None) -> "SourcePod":
        view = view or decode_pod(raw)
        if labelled := wishes_in_labels(view.metadata):
            meta = replace(view.metadata, annotations=view.metadata.annotations | labelled)
            view = replace(view, metadata=meta)
        choice = read_choice(view.metadata)
        # An emptied mark says that the kubelet rejected the delegate, which is being replaced.
        replacing = choice is not None and view.metadata.annotations.get(PLACED_ON) == ""
        placed = bool(view.spec.node_name) and not replacing
        kept = b"" if placed else bytes(raw)
        return cls(view, view.metadata, kept, choice, placed, outline_of(raw))

    @property
    def deleting(self) -> bool:
        return self.view.metadata.deletion_timestamp is not None

    @property
    def finished(self) -> bool:
        return self.view.status.finished

    @property
    def has_finalizer(self) -> bool:
        return PLACING_FINALIZER in self.view.metadata.finalizers

    @property
    def grace_seconds(self) -> int | None:
        """How long its delegate gets to stop.

        The API gives unbound and force-deleted pods 0, which would take the delegate out of
        sight while it still runs.
        """
        return self.view.metadata.deletion_grace_period_seconds or None

    @property
    def placed_in(self) -> str:
        """For a pod on a real node, the key of its target. Empty unless Berth has placed it."""
        if self.choice and self.choice.direct:
            return self.choice.direct
        return self.metadata.annotations.get(PLACED_ON, "").partition("/")[0]

    def path(self, subresource: str = "") -> str:
        return resource_path("pods", self.metadata.namespace, self.metadata.name, subresource)


def read_choice(meta: Meta) -> Choice | None:
    if CHOICE not in meta.annotations:
        return None
    try:
        choice = _decode_choice(meta.annotations[CHOICE])
    except (msgspec.DecodeError, RecursionError):
        return None
    return choice if choice.uid == meta.uid and 0 <= choice.attempt < 2**53 else None
