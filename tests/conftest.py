import itertools

import pytest
from hypothesis import settings

from tests.support.builders import resource
from tests.support.sandbox import Sandbox, berthctl, eventually

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")

_namespaces = (f"test-{number}" for number in itertools.count(1))


@pytest.fixture(scope="session")
def running_sandbox(tmp_path_factory):
    path = tmp_path_factory.mktemp("sandbox")
    berthctl("sandbox", "up", "--dir", path)
    yield Sandbox(path)
    berthctl("sandbox", "down", "--dir", path)


@pytest.fixture
def sandbox(running_sandbox):
    """A fresh namespace in each cluster. Afterwards, deleting its pods must leave none anywhere."""
    box, namespace = running_sandbox, next(_namespaces)
    for cluster in box.clusters:
        cluster.namespace = namespace
        cluster.create(resource("v1", "Namespace", namespace), namespaced=False)
    for cluster in box.clusters:
        eventually(lambda cluster=cluster: cluster.get("serviceaccounts/default"))
    yield box
    for kind in (
        "apps/v1/deployments",
        "apps/v1/replicasets",
        "apps/v1/statefulsets",
        "batch/v1/jobs",
    ):
        version, _, plural = kind.rpartition("/")
        for cluster in box.clusters:
            path = f"/apis/{version}/namespaces/{namespace}/{plural}"
            cluster.delete(path, propagationPolicy="Background")
    box.source.delete("pods")
    for target in box.targets:
        target.call("DELETE", "pods", labelSelector="!berth.dev/source")
    eventually(lambda: not any(cluster.pods() for cluster in box.clusters), 60)
    for name in box.folder.names():
        box.folder.check_alive(name)
        assert "Traceback" not in box.folder.log(name).read_text(errors="replace"), name
