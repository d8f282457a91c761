"""What the candidate knows of one delegate, and what it owes it."""

from dataclasses import dataclass

import msgspec

from berth.api.names import HANDOVER_REASON, HISTORY_FINALIZER, PARTS, PINNED_TO, TEMPLATE
from berth.api.parts import revision
from berth.framework.verdicts import Refusal
from berth.kube.calls import STRATEGIC_PATCH, Request, delete, patch
from berth.kube.objects import Meta, Pod, find_condition
from berth.link.refusals import MAX_REASON, to_wire
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.manifest import Identity
from candidate.core.nodes.snapshot import Charge
from candidate.core.reserving.reserved import Reserved

_KUBELET_REJECTION = "Pod was rejected: "


@dataclass(slots=True, eq=False)
class Delegate:
    identity: Identity
    known_since: float = 0.0
    # Until the create's outcome is known.
    creating: Reserved | None = None
    # The reservation's charge, from the create until the watch shows the pod.
    assumed: Charge | None = None
    # After a handover: the likely node stays charged until the target's scheduler has its say.
    estimate: Reserved | None = None
    handover: str = ""
    template_digest: str = ""
    revision: str = ""
    # Its mark of what it uses, as the copies last heard it.
    uses: str | None = None
    # This and `status` are JSON, which takes a fraction of the memory.
    sizes: bytes = b""
    watched: bool = False

    meta: Meta | None = None
    node: str = ""
    status: bytes = b"null"
    gone: bool = False
    # Last seen untouched by a kubelet, with no gap in the watch since.
    untouched: bool = False
    never_ran: bool = False
    interrupted: bool = False

    settle_wanted: bool = False
    withdrawal_wanted: bool = False
    deletion: wire.Deletion | None = None
    calling: bool = False
    failures: int = 0

    def observe(self, pod: Pod, *, from_watch: bool) -> bool:
        """Takes in a state of the pod. True if the source should hear of it."""
        old, meta, status = self.meta, pod.metadata, pod.status
        if self.gone or (old and meta.version <= old.version):
            return False
        # A restarted kubelet rejects pods that it has run in the same words, and wipes their
        # status. So only a rejection that follows an untouched status proves that nothing ran.
        if self.untouched and status.phase == "Failed" and not status.admitted:
            if not from_watch:
                # A reply may have skipped the versions in which it ran. The watch skips none.
                return False
            self.never_ran = status.message.startswith(_KUBELET_REJECTION)
        # Once it is being deleted it cannot be bound.
        self.never_ran |= meta.deletion_timestamp is not None and not pod.spec.node_name
        self.handover = meta.annotations.get(HANDOVER_REASON, self.handover)
        self.template_digest = self.template_digest or meta.annotations.get(TEMPLATE, "")
        if PINNED_TO in meta.annotations and not status.nominated_node_name:
            verdict = find_condition(status.conditions, "PodScheduled")
            self.withdrawal_wanted |= verdict.get("reason") == "Unschedulable"
        self.untouched = status.phase == "Pending" and not status.admitted
        self.interrupted |= meta.deletion_timestamp is not None and not status.finished
        told = self.node, self.status, self.revision, self.sizes
        self.node, self.status = pod.spec.node_name, msgspec.json.encode(status)
        self.revision = revision(meta.annotations.get(PARTS, ""))
        containers = pod.spec.containers + pod.spec.init_containers
        self.sizes = msgspec.json.encode([container.resources for container in containers])
        self.meta = msgspec.structs.replace(meta, labels={}, annotations={}, owner_references=())
        news = not old or meta.deletion_timestamp != old.deletion_timestamp
        return news or told != (self.node, self.status, self.revision, self.sizes)

    @property
    def awaits_node(self) -> bool:
        return not (self.node or self.never_ran or self.gone)

    @property
    def held_back(self) -> bool:
        """It is deleted, and stays only until its source has recorded that it existed."""
        if not self.meta or self.gone or self.settle_wanted:
            return False
        return bool(self.meta.deletion_timestamp) and HISTORY_FINALIZER in self.meta.finalizers

    def next_call(self) -> Request | None:
        meta = self.meta
        if not meta or self.gone:
            return None
        if (wish := self.deletion) is not None:
            grace = wish.grace_seconds if wish.HasField("grace_seconds") else None
            running = meta.deletion_grace_period_seconds
            if running is None or (grace is not None and 0 <= grace < running):
                return delete(self.identity.path, meta.uid, grace)
        elif self.withdrawal_wanted and self.awaits_node:
            # A bind changes the version, so exactly one of the two succeeds.
            return delete(self.identity.path, meta.uid, version=meta.resource_version)
        if (self.settle_wanted or wish is not None) and HISTORY_FINALIZER in meta.finalizers:
            change = {"uid": meta.uid, "$deleteFromPrimitiveList/finalizers": [HISTORY_FINALIZER]}
            return patch(self.identity.path, {"metadata": change}, STRATEGIC_PATCH)
        return None

    def report(self) -> wire.CandidateMessage:
        meta = self.meta or Meta()
        return _report(
            self.identity,
            state=wire.DELEGATE_STATE_GONE if self.gone else wire.DELEGATE_STATE_PRESENT,
            node=self.node,
            status=self.status,
            never_ran=self.never_ran,
            interrupted=self.interrupted,
            handover=self.handover,
            revision=self.revision,
            deleting=meta.deletion_timestamp is not None,
            unsettled=HISTORY_FINALIZER in meta.finalizers,
        )

    def warning(self, reason: str, message: str) -> wire.CandidateMessage:
        attempt = wire.Attempt(pod_uid=self.identity.uid, number=self.identity.attempt)
        warning = wire.Notice(attempt=attempt, reason=reason[:128], message=message[:MAX_REASON])
        return wire.CandidateMessage(notice=warning)


def absence(identity: Identity, refusal: Refusal) -> wire.CandidateMessage:
    return _report(identity, state=wire.DELEGATE_STATE_ABSENT, refusal=to_wire(refusal))


def forgotten(identity: Identity) -> wire.CandidateMessage:
    """There is no trace of it, but there may have been."""
    return _report(identity, state=wire.DELEGATE_STATE_GONE, status=b"{}", interrupted=True)


def _report(identity: Identity, **fields: object) -> wire.CandidateMessage:
    # From dicts, a nested message is built in place, and not copied at each level.
    attempt = {"pod_uid": identity.uid, "number": identity.attempt}
    fields.update(attempt=attempt, namespace=identity.namespace, pod_name=identity.pod_name)
    return wire.CandidateMessage(report=fields)
