"""Scenarios for the sandbox. Their pods keep to their own nodes, and no two places tie."""

import json

from berth.api import names
from tests.support.builders import pod_json, resource, workload

POOL = {"pool": "trial"}
SCENARIOS = f"/apis/{names.API_VERSION}/scenarios"


def create(step, manifest, namespace=None, **more):
    if namespace:
        manifest = manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}
    return {"step": step, "createOperation": {"object": manifest}} | more


def add_node(step, cluster, name, cpu):
    node = resource("v1", "Node", name, status={"allocatable": {"cpu": str(cpu)}})
    node["metadata"]["labels"] = POOL
    return create(step, node, cluster=cluster)


def change(step, kind, name, namespace="", patch=None, **more):
    subject = {"typeMeta": {"kind": kind}, "objectMeta": {"name": name, "namespace": namespace}}
    if patch is None:
        return {"step": step, "deleteOperation": subject} | more
    return {"step": step, "patchOperation": subject | {"patch": patch}} | more


def pod(name, cpu, **fields):
    return pod_json(name, cpu, labels={"app": name}, nodeSelector=POOL, **fields)


def scenario(*operations, name="trial", done=True):
    last = [{"step": max(o["step"] for o in operations), "doneOperation": {}}] if done else []
    return resource(names.API_VERSION, "Scenario", name, spec={"operations": [*operations, *last]})


def written(folder, document):
    file = folder / "scenario.json"
    file.write_text(json.dumps(document))
    return file


def fleet_trial(namespace):
    web = pod("web", 1, annotations={names.PREFER: "target-1"})
    gang = {names.GANG: "pair", names.GANG_SIZE: "2"}
    return scenario(
        add_node(1, "target-1", "small", 4),
        add_node(1, "target-2", "large", 16),
        create(1, workload("apps/v1", "Deployment", "web", web, replicas=6), namespace),
        create(2, pod("huge", 20), namespace),
        create(2, pod("pair", 9, annotations=gang), namespace, replicas=2),
        add_node(3, "target-1", "vast", 24),
        create(4, pod("scored", 2), namespace),
        change(5, "Node", "large", patch={"spec": {"unschedulable": True}}, cluster="target-2"),
        change(5, "Pod", "huge", namespace),
    )


def leftovers(sandbox):
    kinds = ("/api/v1/pods", "/api/v1/nodes", "/api/v1/namespaces", "/apis/apps/v1/replicasets")
    found = [
        c.call("GET", k, labelSelector=names.SCENARIO) for c in sandbox.clusters for k in kinds
    ]
    parts = sandbox.source.get("/api/v1/namespaces/berth-system/configmaps")["items"]
    objects = [item for listed in found for item in listed["items"]]
    objects += [part for part in parts if part["metadata"]["name"].startswith("berth-scenario-")]
    return [each["metadata"]["name"] for each in objects]
