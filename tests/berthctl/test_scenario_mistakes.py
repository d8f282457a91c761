"""A mistake in a scenario names the operation and the field."""

import json
from pathlib import Path

import pytest

from berth.api import names
from berth.errors import UserError
from berthctl.scenario import reading
from berthctl.simulation.settings import load_settings
from tests.support.scenarios import (
    create,
    delete,
    document,
    link,
    manifest,
    nodes,
    patch,
    pod,
    run,
    wait,
    workload,
)

CONFIG = Path(__file__).parents[2] / "config"
OBJECT = "createOperation.object"
BEFORE_THE_RUN = [
    ({}, "set exactly one of createOperation"),
    (wait("1s") | {"doneOperation": {}}, "set exactly one of"),
    (create(pod(), replica=2), "replica: unknown field"),
    (create(pod(), replicas=True), "replicas: Input should be a valid integer"),
    (create(pod(), replicas=10**9), "replicas: Input should be less than or equal to 200000"),
    (create(pod(), step=10**6), "step: Input should be less than"),
    (create(pod(), cluster="East 1"), "cluster: 'East 1' is not a valid name"),
    (nodes("c", 200_000, clusterReplicas=1000), "replicas: more than the limit of 1,000,000"),
    (nodes("c", 1000, clusterReplicas=300), "replicas: more than the limit of 250,000 nodes"),
    (create(pod(annotations={"a": "a" * 9999}), replicas=99_999), "replicas: more than the limit"),
    (wait("soon"), "waitOperation.duration: 'soon' is not a duration"),
    (link("source"), "cluster must name a target"),
    (link("a", state="Broken"), "linkOperation.state: must be 'Up', 'Down' or 'Silent'"),
    ({"expectOperation": {"selector": "a b"}}, "expectOperation.selector: cannot read"),
    ({"expectOperation": {}, "cluster": "a"}, "cluster has no meaning for expectOperation"),
    (patch("Pod", "a", "{"), "patchOperation.patch: "),
    (create({"kind": "Pod"}), f"{OBJECT}: apiVersion is required"),
    (create(manifest("ResourceQuota", "a")), f"{OBJECT}.kind: ResourceQuota is not simulated"),
    (create(pod() | {"apiVersion": "v2"}), f"{OBJECT}.apiVersion: must be v1"),
    (create(manifest("Pod", "a")), f"{OBJECT}.spec.containers: is required"),
    (create(pod(nodeSelectr={})), f"{OBJECT}.spec.nodeSelectr: unknown field; is it nodeSelector?"),
    (create(pod(cpu="1 core")), f"{OBJECT}.spec.containers[0].resources.requests[cpu]: '1 core'"),
    (create(pod(cpu=-1)), f"{OBJECT}.spec.containers[0].resources.requests[cpu]: '-1' is not"),
    (create(pod(labels={"v": 1.10})), f"{OBJECT}.metadata.labels[v]: must be text"),
    (create(pod(tolerations=[{"operator": "Is"}])), f"{OBJECT}.spec.tolerations[0].operator"),
    (create(workload("Job", "a", pod(), completions=10**9)), f"{OBJECT}.spec.completions: more"),
    (create(manifest("ClusterTarget", "a", spec={"wait": 1})), f"{OBJECT}.spec.wait: unknown"),
    (create(manifest("ClusterTarget", "a"), cluster="a"), "cluster: a ClusterTarget belongs in"),
    (create(manifest("Secret", "a", data={"a": 1})), f"{OBJECT}.data[a]: must be text"),
    (delete("Namespace", "a"), "deleteOperation.typeMeta.kind: deleting a Namespace is not"),
]
DURING_THE_RUN = [
    (create(pod()), f"{OBJECT}.metadata.name: pod pod: the name already exists"),
    (nodes("a"), f"{OBJECT}.metadata.name: a has a Node node-1 already"),
    (delete("Node", "node-1"), "deleteOperation.objectMeta.name: source has no Node node-1"),
    (
        patch("Pod", "pod", {"spec": {"nodeSelector": {"a": "b"}}}),
        "patchOperation.patch.spec.nodeSelector: cannot",
    ),
    (patch("Pod", "pod", {"spec": {"nodes": 1}}), "patchOperation.patch.spec.nodes: unknown"),
    (patch("Pod", "pod", [{"op": "remove", "path": "/no"}]), "patchOperation.patch: "),
    (patch("Pod", "pod", [1]), "patchOperation.patch: "),
    (create(pod("b", priorityClassName="x")), f"{OBJECT}.spec.priorityClassName: pod b: no"),
    (create(pod("b", annotations={names.PLACED_ON: "a/x"})), f"{OBJECT}.metadata.annotations["),
]


@pytest.mark.parametrize(("operation", "cause"), BEFORE_THE_RUN, ids=range(len(BEFORE_THE_RUN)))
def test_before_the_run(operation, cause):
    with pytest.raises(UserError) as error:
        run(operation | {"id": "odd"})
    assert f"operation 'odd': {cause}" in str(error.value)


@pytest.mark.parametrize(("operation", "cause"), DURING_THE_RUN, ids=range(len(DURING_THE_RUN)))
def test_during_the_run(operation, cause):
    status = run(nodes("a"), create(pod()), operation | {"step": 2})
    assert status.phase == "Failed"
    assert status.message.startswith(f"operations[2]: {cause}")
    assert len(status.scenario_result.steps) == 1


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ([wait(1) | {"id": "a"}] * 2, "operation 'a': id: another operation has it too"),
        ([{"doneOperation": {}}, wait(1, 2)], r"operations\[1\]: step: comes after the done"),
        ([wait("24h")] * 8, r"operations\[7\]: waitOperation.duration: more than the limit"),
    ],
)
def test_across_operations(operations, cause):
    with pytest.raises(UserError, match=cause):
        run(*operations)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    clean, file = CONFIG / "scenarios/cloud-burst.yaml", tmp_path / "scenario"
    scenario = reading.read_scenario(clean)
    as_json = json.dumps(scenario.model_dump(by_alias=True, exclude_unset=True), indent="\t")
    for text in (clean.read_text(), as_json):
        file.write_text(text, encoding, newline="\r\n")
        assert reading.read_scenario(file) == scenario


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds 0 documents"),
        ("kind: Pod", "kind: must be Scenario, not 'Pod'"),
        ("a: 1\na: 2", "line 2: "),
        ('a: "\\ud800"', "cannot be written as JSON"),
        ('{"a":' + "[" * 100_000, "nested too deeply"),
        ("#" * (reading.MAX_YAML_BYTES + 1), "larger than the limit of 2 MiB for YAML"),
        (json.dumps(document(1)), r"operations\[0\]: must be a mapping"),
    ],
    ids=range(7),
)
def test_files_that_are_no_scenario(tmp_path, content, cause):
    (file := tmp_path / "odd.yaml").write_text(content)
    with pytest.raises(UserError, match=f"odd.yaml: {cause}"):
        reading.read_scenario(file)


def test_two_files_for_one_daemon():
    with pytest.raises(UserError, match="both configure berth-candidate"):
        load_settings([CONFIG / "gpu.yaml", CONFIG / "candidate.yaml"])
