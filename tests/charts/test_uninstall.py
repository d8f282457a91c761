"""Berth is uninstalled with pods still placed. Then their namespace is deleted."""

import subprocess
import sys

import pytest

from berth.api import kinds, names
from tests.support.builders import pod_json, resource, workload
from tests.support.helm import helm
from tests.support.sandbox import Sandbox, berthctl, eventually

pytestmark = pytest.mark.slow

NAMESPACE = "/api/v1/namespaces/work"


@pytest.fixture
def box(tmp_path):
    """With the pod `settled` running, and no finalizer on it or its delegate."""
    berthctl("sandbox", "up", "--dir", tmp_path, "--targets=1")
    try:
        box = Sandbox(tmp_path, targets=1)
        for cluster in box.clusters:
            cluster.namespace = "work"
            cluster.create(resource("v1", "Namespace", "work"), namespaced=False)
            eventually(lambda cluster=cluster: cluster.get("serviceaccounts/default"))
        box.source.create(pod_json("settled"))
        box.in_phase("settled", "Running")
        eventually(lambda: not finalizers(box), 60)
        yield box
    finally:
        berthctl("sandbox", "down", "--dir", tmp_path)


def finalizers(box):
    pods = [pod for cluster in box.clusters for pod in cluster.pods()]
    return {name for pod in pods for name in pod["metadata"].get("finalizers", ())}


def run_helm(box, cluster, *arguments):
    helm(*arguments, cluster=cluster.name, kubeconfig=box.folder.kubeconfig)


def hold_both_finalizers(box):
    """A pod that is handed to a scheduler that is not there is never done with."""
    box.source.create(pod_json("midway", annotations={names.HANDOVER: "absent"}))
    eventually(lambda: finalizers(box) == {names.PLACING_FINALIZER, names.HISTORY_FINALIZER})


def delete_namespaces(box):
    for cluster in box.clusters:
        cluster.delete(NAMESPACE)
    eventually(lambda: not any(cluster.get(NAMESPACE) for cluster in box.clusters), 180)
    eventually(lambda: not box.source.get("/api/v1/nodes")["items"])


def test_with_hooks_the_proxy_takes_its_delegates_along(box):
    hold_both_finalizers(box)
    box.source.patch(NAMESPACE, {"metadata": {"labels": {names.ENABLED: "true"}}})
    template = pod_json(annotations={names.ELECT: "true"}, schedulerName=names.DEFAULT_SCHEDULER)
    box.source.create(workload("apps/v1", "ReplicaSet", "web", template))
    eventually(lambda: len(box.delegates()) == 3)
    run_helm(box, box.source, "uninstall", "berth-proxy")
    assert box.delegates() == []
    (replacement,) = eventually(box.source.pods, 120)
    assert replacement["spec"]["schedulerName"] == names.DEFAULT_SCHEDULER
    delete_namespaces(box)


def test_with_hooks_and_the_candidate_first(box):
    source, target = box.clusters
    hold_both_finalizers(box)
    run_helm(box, target, "uninstall", "berth-candidate")
    assert finalizers(box) == {names.PLACING_FINALIZER}
    marks = target.get(kinds.ANCHOR.path(name=names.ANCHOR))["metadata"]["annotations"]
    assert [of for key, of in marks.items() if key.startswith(names.LET_GO_PREFIX)] == ["source"]

    quick = ("--reuse-values", "--set=uninstall.waitSeconds=2")
    run_helm(box, source, "upgrade", "berth-proxy", "berth-proxy", *quick)
    run_helm(box, source, "uninstall", "berth-proxy")
    assert not finalizers(box)
    assert box.delegate("settled")[1]["status"]["phase"] == "Running"
    delete_namespaces(box)


def test_without_hooks(box):
    """Only what was being placed needs the hooks' commands, and they still work afterwards."""
    sides = dict(zip(("proxy", "candidate"), box.clusters, strict=True))
    for cluster in box.clusters:
        cluster.namespace = "default"
    hold_both_finalizers(box)
    for side, cluster in sides.items():
        run_helm(box, cluster, "uninstall", f"berth-{side}", "--no-hooks")
    assert box.targets[0].get(f"{NAMESPACE}/pods")["items"][0]["status"]["phase"] == "Running"
    delete_namespaces(box)

    assert len(finalizers(box)) == 2
    for side, cluster in sides.items():
        admin = f"--kubeconfig={box.folder.state / cluster.name / 'admin.kubeconfig'}"
        wait = ["--wait-seconds=0"] if side == "proxy" else []
        subprocess.run([sys.executable, "-m", f"{side}.uninstall", admin, *wait], check=True)
    assert not finalizers(box)
