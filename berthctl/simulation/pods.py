"""Creates a scenario's pods: elected as the webhook would, or as placed already."""

import jsonpatch
import msgspec

from berth.api import names
from berth.clock import timestamp
from berth.kube.objects import Json
from berthctl.sandbox import pod_states
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.schema import FieldError
from berthctl.simulation.store import Stored
from berthctl.simulation.world import World
from candidate.core.delegates.manifest import Identity, LinkId, Offered, delegate_manifest
from proxy.core.pods.source import Choice, SourcePod
from proxy.core.pods.translation import template_of
from proxy.core.targets.fleet import virtual_node_name
from proxy.webhook.election import NewPod, elect

_FIELD = "createOperation.object"


def create_pod(cluster: Cluster, pod: Json) -> Stored:
    """One that is said to be Running is not judged by a kubelet again."""
    meta, reply = pod["metadata"], cluster.api.create(pod)
    if not reply.ok:
        field = "metadata.name" if reply.code == 409 else "spec.priorityClassName"
        raise FieldError(f"{_FIELD}.{field}", f"pod {meta['name']}: {reply.message}")
    store = cluster.api.store("Pod", meta["namespace"])
    if pod.get("status", {}).get("phase") == "Running" and pod["spec"].get("nodeName"):
        view, now = store.objects[meta["name"]].view, timestamp(cluster.clock.wall())
        status = msgspec.json.decode(msgspec.json.encode(pod_states.running(view, now)))
        store.patch("kubelet", meta["name"], {"status": status}, "status")
    return store.objects[meta["name"]]


def elected(world: World, pod: Json) -> Json:
    """A namespace that the scenario does not create counts as enabled."""
    meta, schedulers = pod["metadata"], world.proxy.schedulers
    if pod["spec"].get("schedulerName") in schedulers or not meta.get("annotations"):
        return pod
    if namespace := world.declared_namespaces.get(meta["namespace"]):
        labels = namespace["metadata"].get("labels", {})
        admiralty = str(labels.get("multicluster-scheduler") == "enabled").lower()
        if labels.get(names.ENABLED, admiralty) != "true":
            return pod
    verdict = elect(msgspec.convert(pod, NewPod), schedulers)
    if verdict.denial:
        raise FieldError(_FIELD, verdict.denial)
    result: Json = jsonpatch.apply_patch(pod, list(verdict.patch)) if verdict.patch else pod
    return result


def unplaced(pod: Json) -> Json:
    """As its controller would make it anew."""
    meta, spec = pod["metadata"], pod["spec"]
    marks = {k: v for k, v in meta.get("annotations", {}).items() if k != names.PLACED_ON}
    if marks != meta.get("annotations", {}):
        spec = {key: value for key, value in spec.items() if key != "nodeName"}
    return {"metadata": meta | {"annotations": marks}, "spec": spec}


def create_placed_pod(world: World, pod: Json) -> None:
    """With its delegate, on the node that its annotation names."""
    meta, field = pod["metadata"], f"{_FIELD}.metadata.annotations[{names.PLACED_ON}]"
    name, _, node = meta["annotations"][names.PLACED_ON].partition("/")
    by_key = world.proxy.core.fleet.by_key
    if not (target := by_key.get(f"{meta['namespace']}/{name}") or by_key.get(name)):
        raise FieldError(field, f"there is no target {name[:80]!r} yet")
    cluster = world.cluster_of(target)
    if node not in cluster.api.store("Node").objects:
        raise FieldError(field, f"{name} has no node {node[:80]!r} yet")
    spec = pod["spec"] | {"nodeName": node if target.is_self else virtual_node_name(target.key)}
    if spec.get("schedulerName") not in world.proxy.schedulers:
        spec["schedulerName"] = world.proxy.schedulers[0]
    running = {"status": {"phase": "Running"}}
    stored = create_pod(world.source, pod | {"spec": spec} | running)
    if target.is_self:
        return
    uid, namespace = stored.view.metadata.uid, meta["namespace"]
    choice = msgspec.json.encode(Choice(uid, target.key, 1)).decode()
    marks = {"metadata": {"annotations": {names.CHOICE: choice}}}
    world.source.api.store("Pod", namespace).patch("proxy", meta["name"], marks)
    unbound = msgspec.json.encode(stored.json | unplaced(stored.json))
    offered = Offered.parse(namespace, template_of(SourcePod.parse(unbound)))
    link = LinkId(world.source_name(target), f"{world.source.name}/{target.key}")
    anchor = world.candidates[cluster.name].core.anchor.uid
    delegate = delegate_manifest(
        offered, Identity(link, uid, 1, namespace, meta["name"]), node, anchor
    )
    create_pod(cluster, delegate | running)
