"""Runs `berthctl link` between a sandbox's source and its first target."""

import base64

from berth.api import names
from berthctl.sandbox.daemons import Daemon
from tests.support.sandbox import berthctl, condition, target_path

API = f"/apis/{names.API_VERSION}"
OWN_SECRETS = "/api/v1/namespaces/berth-system/secrets"


def run(box, command, *options, check=True):
    contexts = ("--source=source", "--target=target-1", f"--kubeconfig={box.folder.kubeconfig}")
    return berthctl(command, *contexts, *options, check=check)


def refusal(box, command, *options):
    """The one line of a command that must fail."""
    result = run(box, command, *options, check=False)
    assert result.returncode == 1, result.stdout + result.stderr
    (line,) = result.stderr.splitlines()
    return line


def candidate_endpoint(box):
    return box.source.get(target_path("target-1"))["spec"]["endpoint"]


def proxy_endpoint(box, name="proxy"):
    return Daemon.named(box.folder, name).address("link")


def ready(cluster, path):
    return condition(cluster.get(path), "Ready")


def files_of(cluster, path):
    return {name: base64.b64decode(text) for name, text in cluster.get(path)["data"].items()}


def leftovers(box, key):
    """What still bears the mark of the link whose Target this is."""
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    paths = ["/api/v1/secrets", f"{rbac}/roles", f"{rbac}/rolebindings"]
    paths += [f"{API}/{kind}s" for kind in ("target", "clustertarget", "source", "clustersource")]
    answers = [
        cluster.request("GET", path, labelSelector=names.LINKED_FROM)
        for cluster in box.clusters
        for path in paths
    ]
    return [
        item["metadata"]["name"]
        for answer in answers
        if answer.ok
        for item in answer.json()["items"]
        if key in item["metadata"]["annotations"][names.LINKED_TO].split()[1:2]
    ]
