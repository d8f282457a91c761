import json
from contextlib import ExitStack

import pytest

from berth.api import names
from tests.support.builders import (
    container,
    device_objects,
    expression,
    pod_json,
    resource,
    wanting_devices,
    workload,
)
from tests.support.commands import one_line, read_in, run, run_in
from tests.support.live_scenarios import change, create, written
from tests.support.sandbox import eventually

SECRET = "s3cr3t"
HOST = "kubernetes.io/hostname"
WHAT_IF = """\
  - step: 2
    cluster: target-1
    createOperation:
      object: {apiVersion: v1, kind: Node, metadata: {name: vast}, status: {capacity: {cpu: 64}}}
"""


def test_a_snapshot_has_no_secrets_and_simulates_as_it_is(sandbox, tmp_path):
    source, (first, second) = sandbox.source, sandbox.targets
    source.create(resource("v1", "Secret", "keys", stringData={"key": SECRET}))
    env = [{"name": "A", "value": SECRET}]
    env += [{"name": "B", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}}]
    probe = {"httpGet": {"port": 1, "httpHeaders": [{"name": "Token", "value": SECRET}]}}
    main = container(
        requests={"cpu": "3"}, env=env, args=[SECRET], command=[SECRET], livenessProbe=probe
    )
    marks = {names.TARGETS: "target-2", "note": SECRET}
    # As a number, this label would be 5e76.
    placed = pod_json("placed", annotations=marks, labels={"hash": "5e76"}, containers=[main])
    source.kubectl("apply", "-f", "-", stdin=placed)
    first.create(pod_json("load", 5, nodeName="node-2", schedulerName=names.DEFAULT_SCHEDULER))
    source.create(pod_json("huge", 50))
    place = sandbox.in_phase("placed", "Running")["metadata"]["annotations"][names.PLACED_ON]
    sandbox.reason("huge", "Insufficient cpu")

    text = run_in(sandbox, "snapshot", "-o", "yaml", "--cluster", "target-2=target-2").stdout
    assert not [word for word in (SECRET, "keys", "credentials", "127.0.0.1") if word in text]
    (file := tmp_path / "snapshot.yaml").write_text(text + WHAT_IF)
    result = json.loads(run("simulate", file, "-o", "json").stdout)["status"]["scenarioResult"]
    pods = {pod["name"]: pod for pod in result["pods"]}
    assert f"{pods['placed']['target']}/{pods['placed']['node']}" == place
    assert (pods["huge"]["node"], pods["huge"]["boundAt"]["major"]) == ("vast", 2)
    usage = result["steps"][0]["clusters"]
    assert [usage[t.name]["requested"]["cpu"] for t in (first, second)] == [5000, 3000]


@pytest.mark.slow
def test_a_context_counts_only_if_it_leads_to_its_target(sandbox, tmp_path):
    config = json.loads(sandbox.folder.kubeconfig.read_text())
    contexts = {each["name"]: each for each in config["contexts"]}
    contexts["target-2"]["name"] = "renamed"
    (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
    partial = run("snapshot", "-o", "json", "--kubeconfig", file, "--context", "source")
    assert "--cluster target-2=CONTEXT. Without it" in partial.stderr
    operations = json.loads(partial.stdout)["spec"]["operations"]
    assert {operation.get("cluster") for operation in operations} == {None, "target-1"}

    contexts["target-1"]["context"] = contexts["target-2"]["context"]
    file.write_text(json.dumps(config))
    refusal = one_line(run("snapshot", "--kubeconfig", file, "--context", "source"))
    assert "the context target-1 leads elsewhere; name its context with --cluster" in refusal


@pytest.mark.slow
def test_a_snapshot_has_devices_volumes_cordons_and_pods_that_fail_over(sandbox, tmp_path):
    source, (first, second) = sandbox.source, sandbox.targets
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    on_node = {"nodeSelectorTerms": [{"matchExpressions": [expression(HOST, "In", "node-3")]}]}
    disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "d.example", "volumeHandle": "h"}}
    disk |= {"nodeAffinity": {"required": on_node}}
    volume = resource("v1", "PersistentVolume", "disk", spec=size | disk)
    wanted = {"resources": {"requests": {"storage": "1Gi"}}}
    mounts = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    with ExitStack() as stack:
        for each in (volume, *device_objects(source.namespace, {"node-2": ["large"]})):
            if "namespace" in each["metadata"]:
                second.create(each)
            else:
                stack.enter_context(second.having(each))
        second.create(resource("v1", "PersistentVolumeClaim", "data", spec=size | wanted))
        eventually(lambda: second.get("persistentvolumeclaims/data")["status"]["phase"] == "Bound")
        web = pod_json(annotations={names.PREFER: "target-1"})
        source.create(workload("apps/v1", "Deployment", "web", web, replicas=1))
        eventually(lambda: [p for p in first.pods() if p["status"]["phase"] == "Running"])
        source.kubectl("cordon", "berth-target-2")
        stack.callback(source.kubectl, "uncordon", "berth-target-2")
        snapshot = read_in(sandbox, "snapshot")
        second.delete("persistentvolumeclaims/data")

    snapshot["spec"]["operations"] += [
        create(2, pod_json("stored", volumes=mounts), source.namespace),
        create(2, pod_json("gpu", **wanting_devices("large")), source.namespace),
        change(3, "Node", "berth-target-2", patch={"spec": {"unschedulable": False}}),
        {"step": 4, "cluster": "target-1", "linkOperation": {"state": "Down"}},
        {"step": 4, "waitOperation": {"duration": "6m"}},
    ]
    shown = run("simulate", written(tmp_path, snapshot), "-o", "json")
    result = json.loads(shown.stdout)["status"]["scenarioResult"]
    pods = {pod["name"]: pod for pod in result["pods"]}
    assert (pods["stored"]["node"], pods["stored"]["boundAt"]["major"]) == ("node-3", 3)
    assert pods["gpu"]["decision"]["verdicts"][0]["node"] == "node-2"
    assert [pod["target"] for pod in pods.values() if "labels" in pod] == ["target-1", "target-2"]
