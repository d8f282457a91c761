"""Short ways to write objects, as JSON and decoded."""

import msgspec

from berth.api import names
from berth.kube.objects import Node, Pod
from proxy.core.pods.source import SourcePod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def container(name="main", requests=None, **fields):
    return {"name": name, "image": "busybox", "resources": {"requests": requests or {}}} | fields


def pod_json(name="pod", cpu=None, annotations=None, labels=None, meta=None, status=None, **spec):
    metadata = {"name": name, "annotations": annotations or {}, "labels": labels or {}}
    containers = [container(requests={"cpu": str(cpu)} if cpu else None)]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | (meta or {}),
        "spec": {"schedulerName": names.PROXY_SCHEDULER, "containers": containers} | spec,
    } | ({"status": status} if status else {})


def stored_pod_json(name="pod", meta=None, **fields):
    stored = {"uid": f"uid-{name}", "namespace": "default", "resourceVersion": "1"}
    return pod_json(name, meta=stored | (meta or {}), **fields)


def pod(name="pod", **fields):
    fields = {"schedulerName": "default-scheduler"} | fields
    return msgspec.convert(stored_pod_json(name, **fields), Pod)


def source_pod(name="pod", **fields):
    return SourcePod.parse(msgspec.json.encode(stored_pod_json(name, **fields)))


def node(name="node", labels=None, room=None, **spec):
    allocatable = {"cpu": "4", "memory": "8Gi", "pods": "110"} | (room or {})
    metadata = {"name": name, "uid": f"uid-{name}", "labels": labels or {}}
    return msgspec.convert(
        {"metadata": metadata, "spec": spec, "status": {"allocatable": allocatable}}, Node
    )


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def container_status(name="main", **state):
    fields = {"ready": "running" in state, "restartCount": 0, "image": "busybox", "imageID": ""}
    return {"name": name, "state": state} | fields


def resource(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}} | fields


def workload(api_version, kind, name, template, **spec):
    labels = {"app": name}
    metadata = {"labels": labels, "annotations": template["metadata"]["annotations"]}
    if kind != "Job":
        spec["selector"] = {"matchLabels": labels}
    spec["template"] = {"metadata": metadata, "spec": template["spec"]}
    return resource(api_version, kind, name, spec=spec)


def device_objects(namespace, models_by_node):
    """Slices, a class, and the templates `any`, `large` and `odd`, which Berth cannot judge."""
    version, driver = "resource.k8s.io/v1", "gpu.example.com"
    model = f'device.attributes["{driver}"].model'
    yield resource(version, "DeviceClass", "gpu", spec={})
    for name, text in {
        "any": "true",
        "large": f'{model} == "large"',
        "odd": f'{model}.matches("^sm")',
    }.items():
        selectors = [{"cel": {"expression": text}}]
        exactly = {
            "deviceClassName": "gpu",
            "allocationMode": "ExactCount",
            "count": 1,
            "selectors": selectors,
        }
        spec = {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}}
        template = resource(version, "ResourceClaimTemplate", name, spec=spec)
        yield template | {"metadata": {"name": name, "namespace": namespace}}
    for host, models in models_by_node.items():
        devices = [
            {"name": f"d{n}", "attributes": {"model": {"string": m}}} for n, m in enumerate(models)
        ]
        pool = {"name": host, "generation": 0, "resourceSliceCount": 1}
        spec = {"driver": driver, "nodeName": host, "pool": pool, "devices": devices}
        yield resource(version, "ResourceSlice", host, spec=spec)


def wanting_devices(template):
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}
