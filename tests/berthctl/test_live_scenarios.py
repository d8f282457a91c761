"""The parts of live runs and snapshots that need no cluster."""

import json

import pytest

from berth.api import names
from berth.errors import UserError
from berthctl.scenario.contexts import Contexts
from berthctl.scenario.live.checks import check_live, schedulers_of
from berthctl.scenario.live.marks import marked
from berthctl.scenario.live.rest import scheduler_busy, workload_busy
from berthctl.scenario.reading import parse_scenario, read_scenario
from berthctl.scenario.snapshot.fields import scrubbed
from berthctl.scenario.snapshot.writing import as_text
from berthctl.simulation.manifests import completed
from tests.support.builders import container, pod, pod_json, resource, workload
from tests.support.commands import one_line, run
from tests.support.helm import helm
from tests.support.live_scenarios import add_node, change, create, scenario

NODE = add_node(1, "east", "a", 1)
REFUSED = {
    "a link": ([{"step": 1, "cluster": "east", "linkOperation": {}}], "linkOperation: a real link"),
    "a Target": ([change(1, "ClusterTarget", "east", patch={})], "did not make ClusterTarget east"),
    "another cluster's": ([NODE, change(2, "Node", "a")], "did not make Node a"),
    "too early": ([NODE, change(0, "Node", "a", cluster="east")], r"operations\[1\]: delete"),
}


def spec_of(*operations):
    return parse_scenario(scenario(*operations), "test").spec


@pytest.mark.parametrize("name", REFUSED)
def test_refused_before_anything_is_made(name):
    operations, cause = REFUSED[name]
    with pytest.raises(UserError, match=cause):
        check_live(spec_of(*operations))


@pytest.mark.parametrize(
    ("scheduler", "annotations", "asked"),
    [
        (names.DEFAULT_SCHEDULER, {}, []),
        (names.DEFAULT_SCHEDULER, {names.ELECT: "false"}, []),
        (names.DEFAULT_SCHEDULER, {names.ELECT: ""}, [names.PROXY_SCHEDULER]),
        ("other", {}, ["other"]),
    ],
)
def test_which_schedulers_take_part(scheduler, annotations, asked):
    job = workload(
        "batch/v1", "Job", "a", pod_json(annotations=annotations, schedulerName=scheduler)
    )
    assert [name for name, _ in schedulers_of(spec_of(create(1, job)))] == asked


def test_marks_reach_what_a_workload_makes_and_only_its_pods_tolerate_its_nodes():
    given = workload("apps/v1", "StatefulSet", "a", pod_json(), volumeClaimTemplates=[{"spec": {}}])
    made = marked(given, "u")
    parts = (made, made["spec"]["template"], made["spec"]["volumeClaimTemplates"][0])
    assert [part["metadata"]["labels"][names.SCENARIO] for part in parts] == ["u"] * 3
    assert names.SCENARIO not in json.dumps(given)
    assert marked(made, "u") == made
    (taint,) = marked(resource("v1", "Node", "a"), "u")["spec"]["taints"]
    assert made["spec"]["template"]["spec"]["tolerations"] == [taint | {"operator": "Equal"}]


PLACED, UNPLACED = pod(nodeName="a"), pod()
SEEN = {"observedGeneration": 1}
REFUSAL = {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}
WORKLOADS = {
    "not seen yet": ("Deployment", {}, {}, [], True),
    "one to come": ("ReplicaSet", {"replicas": 2}, SEEN, [UNPLACED], True),
    "one to go": ("ReplicaSet", {"replicas": 0}, SEEN, [PLACED], True),
    "over quota": ("ReplicaSet", {"replicas": 2}, SEEN | REFUSAL, [], False),
    "the next follows": ("StatefulSet", {"replicas": 2}, SEEN, [PLACED], True),
    "the next is held up": ("StatefulSet", {"replicas": 2}, SEEN, [UNPLACED], False),
    "a Job begins": ("Job", {"parallelism": 2}, {}, [PLACED], True),
    "its last pod": (
        "Job",
        {"parallelism": 2, "completions": 3},
        {"succeeded": 2},
        [PLACED],
        False,
    ),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_at_rest(name):
    kind, spec, status, pods, busy = WORKLOADS[name]
    found = {"metadata": {"name": "a", "generation": 1}, "spec": spec, "status": status}
    assert bool(workload_busy(kind, found, pods)) == busy


def test_another_scheduler_is_done_with_a_pod_once_it_has_said_no_and_preempts_nothing():
    no = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    pods = (UNPLACED, PLACED, pod(status=no), pod(status=no | {"nominatedNodeName": "a"}))
    assert [bool(scheduler_busy(each)) for each in pods] == [True, False, False, True]


X = "s3cr3t"
CONFIG = {"config": [{"opaque": {"parameters": {"token": X}}}]}
CSI = {"driver": "d", "volumeHandle": "h", "volumeAttributes": {"key": X}}
TELLING = container(
    "other", env=[{"name": "A", "value": X}], args=[X], lifecycle={"preStop": X}, later=X
)
LEAKY = [
    pod_json(
        annotations={"multicluster.admiralty.io/sourcepod-manifest": X, names.CHOICE: X},
        initContainers=[TELLING],
        ephemeralContainers=[TELLING],
        imagePullSecrets=[{"name": X}],
        volumes=[{"name": "a", "flexVolume": {"options": {"key": X}}}, {"name": "b", "csi": CSI}],
        status={"message": X},
    ),
    resource("v1", "PersistentVolume", "a", spec={"csi": CSI, "mountOptions": [X]}),
    resource("v1", "PersistentVolume", "a", spec={"azureFile": {"secretName": X, "shareName": X}}),
    resource("storage.k8s.io/v1", "StorageClass", "a", provisioner="a", parameters={"key": X}),
    resource("resource.k8s.io/v1", "DeviceClass", "a", spec=CONFIG),
    resource(
        "resource.k8s.io/v1",
        "ResourceClaim",
        "a",
        spec={"devices": CONFIG},
        status={"allocation": {"devices": CONFIG}},
    ),
    resource(
        names.API_VERSION, "ClusterSource", "a", spec={"namespaces": [], "dial": {"endpoint": X}}
    ),
]


@pytest.mark.parametrize("found", LEAKY, ids=lambda found: found["kind"])
def test_a_snapshot_keeps_nothing_that_may_be_secret(found):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": X}
    meta = found["metadata"] | {"annotations": found["metadata"].get("annotations", {}) | applied}
    kept = scrubbed(found["apiVersion"], found["kind"], found | {"metadata": meta})
    assert kept["metadata"]["name"] == meta["name"]
    assert X not in json.dumps(kept)
    assert completed(kept, "object")


def test_a_snapshot_too_large_for_yaml_is_json(tmp_path):
    document, warnings = scenario(*[NODE] * 2000), []
    (file := tmp_path / "snapshot").write_bytes(as_text(document, None, warnings.append))
    assert len(read_scenario(file).spec.operations) == 2001
    assert warnings == ["it is too large for YAML, so it is JSON"]


def test_contexts():
    assert Contexts.parse(None, [" East = arn:a=b "]).given == {"east": "arn:a=b"}
    for pair, cause in {"east": "not NAME=CONTEXT", "source=a": "--context"}.items():
        with pytest.raises(UserError, match=cause):
            Contexts.parse(None, [pair])


def test_a_report_needs_results(tmp_path):
    (file := tmp_path / "a.json").write_text(json.dumps(scenario(NODE)))
    assert "field `status`" in one_line(run("scenario", "report", file, tmp_path / "a.html"))


def test_the_controllers_chart():
    helm(
        "lint", "--strict", "berth-scenario", "--set=kubeconfigSecret=a,clusters.b=c,resultsClaim=d"
    )
