"""Objects that follow a pod, and ways to look at their copies."""

from base64 import b64encode
from contextlib import contextmanager

from berth.api import names
from berth.api.references import Followed
from tests.support.builders import container, pod_json, resource
from tests.support.sandbox import eventually

FIRST = {names.TARGETS: "target-1"}


def config_map(name="settings", **data):
    return resource("v1", "ConfigMap", name, data=data)


def secret(name="login", password="hunter2", **fields):
    data = {"password": b64encode(password.encode()).decode()}
    return resource("v1", "Secret", name, data=data, **fields)


def service(name="web", app="web", **spec):
    spec = {"selector": {"app": app}, "ports": [{"port": 80}]} | spec
    return resource("v1", "Service", name, spec=spec)


def ingress(name="web", host="shop.example.com", services=("web",)):
    paths = [
        {
            "path": f"/{backend}",
            "pathType": "Prefix",
            "backend": {"service": {"name": backend, "port": {"number": 80}}},
        }
        for backend in services
    ]
    spec = {"rules": [{"host": host, "http": {"paths": paths}}]}
    return resource("networking.k8s.io/v1", "Ingress", name, spec=spec)


def annotated(manifest, annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def reader(name="pod", annotations=FIRST, **fields):
    """A pod that uses `settings` and `login`."""
    sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]
    containers = [container(envFrom=sources)]
    return pod_json(name, annotations=annotations, containers=containers, **fields)


def copies(cluster):
    """By KIND/NAME."""
    return {
        f"{kind}/{item['metadata']['name']}": item
        for kind in Followed
        for item in cluster.call("GET", kind.path(cluster.namespace), labelSelector=names.SOURCE)[
            "items"
        ]
    }


def warned(cluster, name, containing):
    return eventually(lambda: [e for e in cluster.events(name) if containing in e[1]])


@contextmanager
def source_with(target, **spec):
    """A Source in the test's namespace, which goes before the ClusterSource."""
    path = f"/apis/{names.API_VERSION}/namespaces/{target.namespace}/sources/source"
    target.create(resource(names.API_VERSION, "Source", "source", spec=spec))
    eventually(lambda: "status" in target.get(path))
    try:
        yield lambda **change: target.patch(path, {"spec": change})
    finally:
        target.delete(path)
