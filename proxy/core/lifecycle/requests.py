"""The requests that write to a source pod.

Each names the pod's UID, so none reaches a successor. All but the last delete name the version that
they were computed from, so none lands late, or on top of what a later leader has written.
"""

import msgspec

from berth.api.decision import Decision
from berth.api.names import CHOICE, DECISION, PLACED_ON, PLACING_FINALIZER
from berth.kube.calls import STRATEGIC_PATCH, Request, delete, patch
from berth.kube.objects import Json, PodStatus, find_condition, with_condition
from proxy.core.offering.rounds import Pick
from proxy.core.pods import tolerations
from proxy.core.pods.source import Choice, SourcePod

# The API allows a pod 256 KiB, and Berth's other marks need some.
_ANNOTATION_BYTES = 240 * 1024


def record(pod: SourcePod, pick: Pick, decision: Decision | None) -> tuple[Choice, Request]:
    """Step 5."""
    lifted_tolerations, lifted = tolerations.lift(pod)
    welcome = pick.link.welcome
    choice = Choice(
        pod.metadata.uid,
        pick.target.key,
        pick.attempt.number,
        welcome.ledger,
        welcome.session,
        lifted,
    )
    marks = {CHOICE: _encode(choice), PLACED_ON: "" if pod.view.spec.node_name else None}
    marks |= _decision_mark(pod, decision) | pick.cycle.annotations
    metadata = _this_version(pod) | {"annotations": marks, "finalizers": [PLACING_FINALIZER]}
    body = {"metadata": metadata, "spec": {"tolerations": lifted_tolerations}}
    return choice, patch(pod.path(), body, STRATEGIC_PATCH)


def make_ordinary(pod: SourcePod) -> Request | None:
    """Undoes step 5 of an attempt that came to nothing. None if there is nothing to undo."""
    choice = pod.choice
    if not pod.has_finalizer and not (choice and (choice.target or choice.lifted)):
        return None
    void = Choice(pod.metadata.uid, attempt=choice.attempt if choice else 0)
    metadata = _without_finalizer(pod) | {"annotations": {CHOICE: _encode(void)}}
    return patch(
        pod.path(), {"metadata": metadata, "spec": {"tolerations": tolerations.restored(pod)}}
    )


def direct_binding(pod: SourcePod, pick: Pick, placed_on: str, decision: Decision | None) -> Json:
    """With the marks that step 5 would have written, less the choice."""
    manifest = binding(pod, pick.node, placed_on)
    marks = _decision_mark(pod, decision) | pick.cycle.annotations
    if pick.target.namespace:
        # `placed_on` has its name alone, which a ClusterTarget may have too.
        own = Choice(pod.metadata.uid, attempt=pick.attempt.number, direct=pick.target.key)
        marks[CHOICE] = _encode(own)
    manifest["metadata"]["annotations"] |= {key: text for key, text in marks.items() if text}
    return manifest


def binding(pod: SourcePod, node: str, placed_on: str) -> Json:
    """Its annotations are copied onto the pod, which saves a write."""
    meta = pod.metadata
    marks = {PLACED_ON: placed_on}
    metadata = {"name": meta.name, "namespace": meta.namespace, "annotations": marks}
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata | _this_version(pod),
        "target": {"kind": "Node", "name": node},
    }


def mark_placed(pod: SourcePod, placed_on: str) -> Request:
    """For a pod that is bound already."""
    return patch(
        pod.path(), {"metadata": _this_version(pod) | {"annotations": {PLACED_ON: placed_on}}}
    )


def unplace(pod: SourcePod, claim: Choice, attempt: int) -> Request:
    rejected = msgspec.structs.replace(claim, attempt=attempt, rejected=True)
    marks = {CHOICE: _encode(rejected), PLACED_ON: "" if pod.view.spec.node_name else None}
    return patch(pod.path(), {"metadata": _this_version(pod) | {"annotations": marks}})


def waiting(
    pod: SourcePod, message: str, now: str, claimed_as: str = "", decision: Decision | None = None
) -> Request | None:
    """Says why the pod waits and, unless it is claimed, voids its choice. None if that is done."""
    conditions, choice = pod.view.status.conditions, pod.choice
    stale = not claimed_as and (pod.has_finalizer or (choice is not None and choice.target))
    if not stale and find_condition(conditions, "PodScheduled").get("message") == message:
        return None
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": claimed_as or "Unschedulable",
        "message": message,
    }
    metadata = _without_finalizer(pod) if stale else _this_version(pod)
    metadata["annotations"] = _decision_mark(pod, decision) if decision else {}
    if stale and choice:
        void = Choice(choice.uid, attempt=choice.attempt, lifted=choice.lifted)
        metadata["annotations"][CHOICE] = _encode(void)
    changes = {"conditions": with_condition(conditions, condition, now)}
    return patch(pod.path("status"), {"metadata": metadata, "status": changes})


def status(pod: SourcePod, new: PodStatus) -> Request:
    """Drops the finalizer too, unless it is all that keeps a deleted pod whose delegate runs."""
    before, after = msgspec.to_builtins(pod.view.status), msgspec.to_builtins(new)
    for fields, source in ((before, pod.view.status), (after, new)):
        fields["phase"] = source.phase
    changes = {
        f: after.get(f) for f in before.keys() | after.keys() if before.get(f) != after.get(f)
    }
    keep = pod.deleting and not new.finished
    metadata = _this_version(pod) if keep else _without_finalizer(pod)
    return patch(pod.path("status"), {"metadata": metadata, "status": changes})


def drop_finalizer(pod: SourcePod) -> Request:
    return patch(pod.path(), {"metadata": _without_finalizer(pod)})


def finish_deletion(pod: SourcePod) -> Request:
    return delete(pod.path(), pod.metadata.uid, 0)


def _decision_mark(pod: SourcePod, decision: Decision | None) -> dict[str, str | None]:
    """None where it might not fit, since it must never be why a write fails."""
    marks = pod.metadata.annotations
    if decision:
        text = _encode(decision)
        others = (key + value for key, value in marks.items() if key != DECISION)
        if len("".join((text, *others)).encode()) < _ANNOTATION_BYTES:
            return {DECISION: text}
    return {DECISION: None}


def _encode(mark: Choice | Decision) -> str:
    return msgspec.json.encode(mark).decode()


def _this_version(pod: SourcePod) -> Json:
    return {"uid": pod.metadata.uid, "resourceVersion": pod.metadata.resource_version}


def _without_finalizer(pod: SourcePod) -> Json:
    others = [name for name in pod.metadata.finalizers if name != PLACING_FINALIZER]
    return _this_version(pod) | {"finalizers": others}
