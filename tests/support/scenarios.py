"""Short builders for a scenario's operations, and a run of them offline."""

from functools import cache

from berth.api.names import API_VERSION, PROXY_SCHEDULER
from berthctl.scenario.reading import parse_scenario
from berthctl.simulation.run import simulate
from berthctl.simulation.settings import load_settings

_VERSIONS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
} | dict.fromkeys(("ClusterTarget", "Target", "ClusterSource", "PlacementPolicy"), API_VERSION)


def manifest(kind, name, labels=None, annotations=None, **fields):
    meta = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": meta} | fields


def pod(name="pod", cpu=1, annotations=None, labels=None, **spec):
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    spec = {"schedulerName": PROXY_SCHEDULER, "containers": [container]} | spec
    return manifest("Pod", name, labels, annotations, spec=spec)


def workload(kind, name, template, **spec):
    labels = {"app": name}
    meta = {"labels": labels, "annotations": template["metadata"]["annotations"]}
    spec["template"] = {"metadata": meta, "spec": template["spec"]}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": labels}}
    return manifest(kind, name, spec=spec | selector)


def create(thing, **fields):
    return {"createOperation": {"object": thing}} | fields


def nodes(cluster, replicas=1, cpu=4, name="node", labels=None, **fields):
    node = manifest("Node", name, labels, status={"allocatable": {"cpu": cpu}})
    return create(node, cluster=cluster, replicas=replicas, **fields)


def patch(kind, name, change, **fields):
    subject = {"typeMeta": {"kind": kind}, "objectMeta": {"name": name}}
    return {"patchOperation": subject | {"patch": change}} | fields


def delete(kind, name, **fields):
    return {"deleteOperation": {"typeMeta": {"kind": kind}, "objectMeta": {"name": name}}} | fields


def link(cluster, step=1, **fields):
    return {"linkOperation": fields, "cluster": cluster, "step": step}


def wait(duration, step=1):
    return {"waitOperation": {"duration": duration}, "step": step}


def document(*operations):
    return manifest("Scenario", "test", spec={"operations": list(operations)}) | {
        "apiVersion": API_VERSION
    }


@cache
def default_settings():
    return load_settings([])


def run(*operations, settings=None, detail="auto"):
    spec = parse_scenario(document(*operations), "test.yaml").spec
    return simulate(spec, settings or default_settings(), detail)
