"""Pods, calls and messages as one line of a trace each."""

from google.protobuf.text_format import MessageToString

from berth.api.names import ATTEMPT, CHOICE, PLACED_ON
from berth.kube.objects import find_condition

_BULKY = ("template", "status", "namespace", "profile", "node_counts", "allocatable", "free")


def describe_pod(pod, gone):
    meta, status = pod.metadata, pod.status
    words = [meta.name, f"({meta.uid} v{meta.resource_version})"]
    if gone:
        return " ".join([*words, "is gone"])
    words += [status.phase, status.reason, pod.spec.node_name and f"on {pod.spec.node_name}"]
    if find_condition(status.conditions, "Ready").get("status") == "True":
        words.append("Ready")
    if meta.deletion_timestamp:
        words.append(f"deleting({meta.deletion_grace_period_seconds}s)")
    words += [f"+{name}" for name in meta.finalizers]
    for key in (ATTEMPT, PLACED_ON, CHOICE):
        if key in meta.annotations:
            value = meta.annotations[key].partition(',"lifted')[0].replace('"', "")
            words.append(f"{key.partition('/')[2]}={value}")
    return " ".join(filter(None, words))


def describe_request(request):
    path = request.path.removeprefix("/api/v1/namespaces/default/")
    return f"{request.method} {path}{' (dry run)' * ('dryRun' in request.query)}"


def describe_message(message):
    brief = type(message)()
    brief.CopyFrom(message)
    part = getattr(brief, brief.WhichOneof("kind"))
    if hasattr(part, "ListFields"):
        for inner in (part, *(v for _, v in part.ListFields() if hasattr(v, "ListFields"))):
            for field, _ in inner.ListFields():
                if field.name in _BULKY:
                    inner.ClearField(field.name)
    return MessageToString(brief, as_one_line=True)
