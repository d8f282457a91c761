"""Turns an offered template into one pod's delegate, and reads those marks back."""

import hashlib
from typing import NamedTuple

import msgspec

from berth.api import names, parts
from berth.api.references import Outline, Ref, as_mark, references
from berth.kube.calls import resource_path
from berth.kube.objects import REQUIRED, Json, Meta

# A kubelet takes a pod that is marked as a mirror for a critical one, and evicts others for it.
OWN_MARKS = (f"{names.GROUP}/", "kubernetes.io/config.")


class LinkId(NamedTuple):
    source: str
    # CLUSTER_UID/TARGET, as the source sent them.
    route: str


class Identity(NamedTuple):
    """Whose delegate a pod is."""

    link: LinkId
    uid: str
    attempt: int
    namespace: str
    pod_name: str

    @property
    def name(self) -> str:
        """The same for every attempt, so the API server never holds two delegates of one pod."""
        digest = hashlib.sha256(self.uid.encode()).hexdigest()[:10]
        return f"{self.pod_name[:52].rstrip('.-')}-{digest}"

    @property
    def path(self) -> str:
        return resource_path("pods", self.namespace, self.name)

    @property
    def log_keys(self) -> dict[str, str]:
        pod = f"{self.namespace}/{self.pod_name}"
        return {"pod_uid": self.uid, "pod": pod, "source": self.link.source}


class _Marks(msgspec.Struct):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Brings(msgspec.Struct, rename="camel"):
    """What would follow the pod, so that the target need not have it yet."""

    service_account: bool = False
    claim_templates: dict[str, Json] = {}


class _Template(msgspec.Struct):
    """All that a source may say about a delegate."""

    spec: Json
    metadata: _Marks = msgspec.field(default_factory=_Marks)
    brings: Brings = msgspec.field(default_factory=Brings)


_decode_template = msgspec.json.Decoder(_Template).decode


class Offered(NamedTuple):
    spec: Json
    labels: dict[str, str]
    # With the marks that are the same for all pods of the template.
    annotations: dict[str, str]
    brings: Brings
    uses: frozenset[Ref]

    @classmethod
    def parse(cls, namespace: str, content: bytes) -> "Offered":
        template = _decode_template(content)
        labels, given = template.metadata.labels, template.metadata.annotations
        outline = msgspec.convert(template.spec, Outline)
        annotations = _without_own_marks(given)
        if uses := references(namespace, outline):
            annotations[names.USES] = as_mark(uses)
        prints = parts.as_mark(parts.fingerprints(parts.parts_of(labels, given, outline)))
        if len(prints) <= parts.MAX_MARK_BYTES:
            annotations[names.PARTS] = prints
        return cls(template.spec, labels, annotations, template.brings, uses)


def anchor_reference(uid: str) -> Json:
    return {
        "apiVersion": names.API_VERSION,
        "kind": "Anchor",
        "name": names.ANCHOR,
        "uid": uid,
        "controller": True,
    }


def delegate_manifest(offered: Offered, identity: Identity, node: str, anchor_uid: str) -> Json:
    """The spec's members are shared with the template: replace them, never change them.

    Without a node it is for the target's own scheduler.
    """
    labels = {names.SOURCE: identity.link.source, names.SOURCE_UID: identity.uid}
    annotations = {
        names.SOURCE_NAME: identity.pod_name,
        names.LINK: identity.link.route,
        names.ATTEMPT: str(identity.attempt),
    }
    hostname = identity.pod_name[:63].replace(".", "-").rstrip("-")
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": identity.name,
            "namespace": identity.namespace,
            "labels": offered.labels | labels,
            "annotations": offered.annotations | annotations,
            "finalizers": [names.HISTORY_FINALIZER],
            "ownerReferences": [anchor_reference(anchor_uid)],
        },
        "spec": {"hostname": hostname} | offered.spec | {"nodeName": node},
    }


def pin(manifest: Json, node: str) -> None:
    """Leaves the target's scheduler this one node, which also spares it from trying others."""
    here = {"key": "metadata.name", "operator": "In", "values": [node]}
    affinity = manifest["spec"].get("affinity") or {}
    nodes = affinity.get("nodeAffinity") or {}
    terms = (nodes.get(REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    pinned = [term | {"matchFields": [*(term.get("matchFields") or ()), here]} for term in terms]
    nodes = nodes | {REQUIRED: {"nodeSelectorTerms": pinned}}
    manifest["spec"]["affinity"] = affinity | {"nodeAffinity": nodes}
    manifest["metadata"]["annotations"][names.PINNED_TO] = node


def _without_own_marks(annotations: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in annotations.items() if not key.startswith(OWN_MARKS)}


def identify(meta: Meta) -> Identity | None:
    """None for the target's own pods, copies of delegates among them."""
    if names.LINK not in meta.annotations:
        return None
    attempt = meta.annotations.get(names.ATTEMPT, "")
    if not (attempt.isdecimal() and len(attempt) < 20):
        return None
    identity = Identity(
        LinkId(meta.labels.get(names.SOURCE, ""), meta.annotations[names.LINK]),
        meta.labels.get(names.SOURCE_UID, ""),
        int(attempt),
        meta.namespace,
        meta.annotations.get(names.SOURCE_NAME, ""),
    )
    return identity if identity.name == meta.name else None
