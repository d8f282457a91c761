"""Scenarios offline: what becomes of the pods."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from berth.api import names
from berth.kube.objects import PREFERRED
from berthctl.bench.workloads import synthetic
from berthctl.scenario import comparing, printing
from berthctl.scenario.reading import parse_scenario, read_scenario
from berthctl.scenario.recording import as_document, short_reason
from berthctl.simulation import attempts
from berthctl.simulation.run import simulate
from berthctl.simulation.settings import load_settings
from berthctl.simulation.trace import scenario_of_trace
from tests.support.scenarios import (
    create,
    default_settings,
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
SHIPPED = CONFIG / "scenarios"
IN_A, IN_B = {names.TARGETS: "a"}, {names.TARGETS: "b"}
PREFER_A = {names.PREFER: "a"}
BRIEF = {"sandbox.berth.dev/run-for": "10s"}
GANG = {names.GANG: "all", names.GANG_SIZE: "6"}
TWO = (nodes("a"), nodes("b"))
EVICTING = {"spec": {"taints": [{"key": "broken", "effect": "NoExecute"}]}}
SIDECAR = {"name": "sidecar", "resources": {"limits": {"cpu": 1}}}
ROOMIEST = {"propertySorter": {"name": "free.cpu", "sortOrder": "Descending"}}
PICK_ROOMIEST = {
    "placementType": "PickN",
    "numberOfClusters": 1,
    "affinity": {"clusterAffinity": {PREFERRED: [{"weight": 1, "preference": ROOMIEST}]}},
}
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"}


def web(replicas, annotations=PREFER_A, kind="Deployment"):
    return create(workload(kind, "web", pod(annotations=annotations), replicas=replicas))


def target(name, labels=None, **spec):
    return create(manifest("ClusterTarget", name, labels, spec=spec))


def placed_already(name):
    running = pod(name, annotations={names.PLACED_ON: "a/node-1"})
    running["metadata"]["ownerReferences"] = [OWNER | {"controller": True}]
    return create(running)


def devices(cluster):
    load = synthetic(1, 1, 1, "dra")
    return [create(thing, cluster=cluster) for thing in load.cluster(load.nodes)]


def with_device(name):
    return pod(name, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])


# The operations, and after each step the pods by target, and how many are pending.
CASES = {
    "full clusters leave pods pending, until one is deleted": (
        [*TWO, create(pod(), replicas=9), delete("Pod", "pod-1", step=2)],
        [({"a": 4, "b": 4}, 1), ({"a": 4, "b": 4}, 0)],
    ),
    "a Deployment scales down, pending pods first": (
        [nodes("a"), web(6), patch("Deployment", "web", {"spec": {"replicas": 3}}, step=2)],
        [({"a": 4}, 2), ({"a": 3}, 0)],
    ),
    "a new template replaces the pods": (
        [
            *TWO,
            web(2, IN_A),
            patch(
                "Deployment",
                "web",
                {"spec": {"template": {"metadata": {"annotations": IN_B}}}},
                step=2,
            ),
            delete("Deployment", "web", step=3),
        ],
        [({"a": 2}, 0), ({"b": 2}, 0), ({}, 0)],
    ),
    "a strategic patch merges containers by name": (
        [
            nodes("a"),
            web(4),
            patch(
                "Deployment",
                "web",
                json.dumps({"spec": {"template": {"spec": {"containers": [SIDECAR]}}}}),
                step=2,
            ),
        ],
        [({"a": 4}, 0), ({"a": 2}, 2)],
    ),
    "the pods of a deleted node are replaced": (
        [*TWO, web(3), delete("Node", "node-1", cluster="a", step=2)],
        [({"a": 3}, 0), ({"b": 3}, 0)],
    ),
    "so are those that a taint evicts": (
        [*TWO, web(3), patch("Node", "node-1", EVICTING, cluster="a", step=2)],
        [({"a": 3}, 0), ({"b": 3}, 0)],
    ),
    "a StatefulSet stops at its first pending pod": (
        [nodes("a"), web(7, kind="StatefulSet"), nodes("b", step=2)],
        [({"a": 4}, 1), ({"a": 4, "b": 3}, 0)],
    ),
    "a Job runs in waves": (
        [
            nodes("a"),
            create(workload("Job", "job", pod(annotations=BRIEF), parallelism=3, completions=5)),
            wait("11s", 2),
            wait("11s", 3),
        ],
        [({"a": 3}, 0), ({"a": 2}, 0), ({}, 0)],
    ),
    "a target's own pods take room": (
        [
            nodes("a"),
            create(pod(cpu=3, nodeName="node-1", schedulerName=None), cluster="a"),
            web(2),
        ],
        [({"a": 1}, 1)],
    ),
    "a selector follows the targets' labels": (
        [
            *TWO,
            target("a", {"region": "eu"}),
            web(6, {names.TARGET_SELECTOR: "region=eu"}),
            patch("ClusterTarget", "b", {"metadata": {"labels": {"region": "eu"}}}, step=2),
        ],
        [({"a": 4}, 2), ({"a": 4, "b": 2}, 0)],
    ),
    "a target counts from the step that makes it": (
        [nodes("a"), web(1), target("a") | {"step": 2}],
        [({}, 1), ({"a": 1}, 0)],
    ),
    "a cordoned virtual node takes no pods": (
        [
            *TWO,
            patch("Node", "berth-a", [{"op": "add", "path": "/spec/unschedulable", "value": True}]),
            web(2),
        ],
        [({"b": 2}, 0)],
    ),
    "PickN waits for its status, and sees all targets": (
        [
            create(manifest("PlacementPolicy", "one", spec=PICK_ROOMIEST)),
            nodes("a"),
            nodes("b", cpu=5),
            web(6, {names.POLICY: "one"}),
        ],
        [({"b": 5}, 1)],
    ),
    "a gang waits for one cluster to hold it all": (
        [*TWO, create(pod(annotations=GANG), replicas=6), nodes("b", name="more", step=2)],
        [({}, 6), ({"b": 6}, 0)],
    ),
    "a Source's quota holds": (
        [
            nodes("a"),
            create(
                manifest("ClusterSource", "hq", spec={"namespaces": ["*"], "quota": {"cpu": 2}}),
                cluster="a",
            ),
            web(3),
        ],
        [({"a": 2}, 1)],
    ),
    "the source is its own target where there is no other": (
        [nodes("source"), web(5, None)],
        [({"source": 4}, 1)],
    ),
    "a self target fills first": (
        [target("a", self=True), *TWO, web(6)],
        [({"a": 4, "b": 2}, 0)],
    ),
    "the webhook elects": (
        [nodes("a"), create(pod(annotations={names.ELECT: "true"}, schedulerName=None))],
        [({"a": 1}, 0)],
    ),
    "a ConfigMap follows its pod": (
        [
            nodes("a"),
            create(manifest("ConfigMap", "settings", data={"a": "b"})),
            create(pod(volumes=[{"name": "v", "configMap": {"name": "settings"}}])),
            patch("ConfigMap", "settings", {"data": {"a": "c"}}, step=2),
            wait("5m", 2),
        ],
        [({"a": 1}, 0), ({"a": 1}, 0)],
    ),
    "devices go to one pod each, and come back": (
        [*devices("a"), create(with_device("pod"), replicas=5), delete("Pod", "pod-1", step=2)],
        [({"a": 4}, 1), ({"a": 4}, 0)],
    ),
    "a snapshot's pods start as placed, and fail over": (
        [*TWO, placed_already("x"), placed_already("y"), link("a", 2, state="Down"), wait(301, 2)],
        [({"a": 2}, 0), ({"b": 2}, 0)],
    ),
    "a bare pod waits out an outage": (
        [*TWO, create(pod(annotations=PREFER_A)), link("a", 2, state="Down"), wait("1h", 2)],
        [({"a": 1}, 0), ({"a": 1}, 0)],
    ),
    "retries over a slow link do not hold up the step": (
        [
            nodes("a"),
            target("a", filterWait="1s"),
            link("a", delay="5s"),
            *(create(pod(f"pod-{n}", cpu=f"{n}00m")) for n in range(1, 4)),
            link("a", 2),
            wait("20s", 2),
        ],
        [({}, 3), ({"a": 3}, 0)],
    ),
    "nor does a reservation that always ends before its commit": (
        [nodes("a"), link("a", delay="1s"), create(pod(annotations={names.PRE_BIND_WAIT: "1ms"}))],
        [({}, 1)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_pods_after_each_step(name):
    operations, expected = CASES[name]
    status = run(*operations)
    notes = [note for note in status.scenario_result.notes if not note.startswith(names.PREFER)]
    assert (status.phase, status.message, notes) == ("Paused", "", [])
    steps = status.scenario_result.steps
    assert [(step.placed, sum(step.pending.values())) for step in steps] == expected
    assert not any("not tried yet" in step.pending for step in steps)


@pytest.mark.parametrize(
    ("fault", "filter_wait", "seconds"),
    [
        ({}, 30, 0),
        ({"state": "Down"}, 30, 0),
        ({"state": "Silent"}, 2, 2),
        ({"state": "silent"}, 30, 15),
    ],
)
def test_a_step_lasts_as_long_as_the_schedulers_wait(fault, filter_wait, seconds):
    status = run(*TWO, target("a", filterWait=filter_wait), link("a", **fault), web(1))
    (step,), (result,) = status.scenario_result.steps, status.scenario_result.pods
    assert (step.time, result.wait, result.target) == (seconds, seconds, "b" if fault else "a")


def test_higher_priority_goes_first():
    high = manifest("PriorityClass", "high", value=10)
    result = run(
        nodes("a"),
        create(high),
        create(high, cluster="a"),
        create(pod("low", cpu=4)),
        create(pod("high", cpu=4, priorityClassName="high")),
    ).scenario_result
    assert [(p.name, p.state, p.reason) for p in result.pods] == [
        ("low", "Pending", "Insufficient cpu"),
        ("high", "Placed", ""),
    ]


@pytest.mark.parametrize(
    ("operations", "note", "message"),
    [
        (
            [create(pod(annotations={names.HANDOVER: "true"}))],
            "need the own scheduler of a",
            "that scheduler is not simulated",
        ),
        (
            [target("a", scaleUp=True), create(pod(cpu=9))],
            "as no node fits, and the cluster scales up",
            "that scheduler is not simulated",
        ),
        ([create(pod(schedulerName=None))], "set spec.schedulerName", "default-scheduler"),
        ([create(pod(), cluster="a")], "need the own scheduler of a", None),
        ([create(pod(cpu=5, nodeName="node-1"), cluster="a")], "OutOfcpu", None),
        ([link("b", state="Down")], "The target b never has a node", None),
        ([create(pod("<b>", cpu=5))], "'<b>' is not a valid name", "Insufficient cpu"),
    ],
)
def test_it_says_what_it_cannot_show(operations, note, message):
    result = run(nodes("a"), *operations).scenario_result
    (said,) = result.notes
    assert note in said
    assert [(p.state, message in p.message) for p in result.pods] == [("Pending", True)] * bool(
        message
    )


def attempts_of(status):
    events = (e for step in status.scenario_result.timeline.values() for e in step)
    told = (e.pod_scheduled or e.pod_unscheduled for e in events)
    return [attempt for event in told if event for attempt in event.schedule_result]


def test_an_attempt_has_every_verdict_and_score():
    (attempt,) = attempts_of(
        run(
            nodes("a", cpu=1, name="small"),
            nodes("a", cpu=8, name="large"),
            nodes("b", cpu=4),
            nodes("c"),
            create(pod(cpu=2, annotations={names.TARGETS: "a,b"})),
        )
    )
    assert (attempt.all_candidate_nodes, attempt.all_filtered_nodes) == (
        ["a", "b", "c"],
        ["a", "b"],
    )
    assert (attempt.chosen, sorted(attempt.targets), attempt.step.major) == ("a", ["a", "b"], 1)
    verdicts, scores = attempt.plugin_results.filter, attempt.plugin_results.score
    assert verdicts["a"]["TargetNames"] == "passed" != verdicts["c"]["TargetNames"]
    assert scores["a"]["Proxy"].final_score > scores["b"]["Proxy"].final_score > 0

    in_a = attempt.targets["a"]
    assert (in_a.all_candidate_nodes, in_a.all_filtered_nodes) == (
        ["small-1", "large-1"],
        ["large-1"],
    )
    assert in_a.plugin_results.filter["small-1"]["NodeResourcesFit"] == "Insufficient cpu"
    ((node, by_plugin),) = in_a.plugin_results.score.items()
    # The mean of 75% of the CPU and 99% of the memory left free.
    assert (node, by_plugin["NodeResourcesFit"].raw_score) == (
        "large-1",
        pytest.approx(87, abs=0.5),
    )


def test_scores_are_normalised_and_weighted():
    fast = {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}
    preferred = [{"weight": 7, "preference": fast}]
    affinity = {"nodeAffinity": {PREFERRED: preferred}}
    status = run(
        nodes("a"), nodes("a", name="x", labels={"fast": ""}), create(pod(affinity=affinity))
    )
    scores = attempts_of(status)[0].targets["a"].plugin_results.score
    best, other = scores["x-1"]["NodeAffinity"], scores["node-1"]["NodeAffinity"]
    assert (best.raw_score, best.normalized_score, best.final_score) == (7, 100, 200)
    assert (other.raw_score, other.final_score) == (0, 0)


def test_detail_is_bounded_and_changes_no_outcome(monkeypatch):
    monkeypatch.setitem(attempts._BUDGETS, "auto", (4, 6))
    runs = [run(*TWO, create(pod(), replicas=9), detail=each) for each in ("auto", "nodes", "none")]
    assert len(attempts_of(runs[0])) == 3
    assert len(runs[0].scenario_result.notes) == 2
    assert len(attempts_of(runs[1])) >= 9 and not attempts_of(runs[2])
    for other in runs[1:]:
        assert comparing.differences(runs[0].scenario_result, other.scenario_result) == ([], [])


@pytest.mark.parametrize(
    ("wanted", "met"),
    [
        ({"state": "placed", "count": 4}, True),
        ({"state": "Placed"}, False),
        ({"selector": "app=web", "state": "Pending", "atLeast": 1, "atMost": 2}, True),
        ({"state": "Pending", "atMost": 1}, False),
        ({"reason": "insufficient CPU", "count": 2}, True),
        ({"name": "web-1", "target": "a", "node": "node-*", "maxWait": "1s"}, True),
        ({"selector": "app=none"}, False),
        ({"namespace": "other", "count": 0}, True),
    ],
)
def test_expectations(wanted, met):
    status = run(
        nodes("a"), web(6), {"id": "it", "expectOperation": wanted}, {"doneOperation": None}
    )
    assert status.phase == ("Succeeded" if met else "Failed")
    assert status.message.startswith("operation 'it': expected") != met


def test_a_mistyped_target_fails_an_expectation_that_it_would_always_meet():
    none_there = {"id": "it", "expectOperation": {"target": "eats", "count": 0}}
    status = run(nodes("east"), none_there, nodes("west", step=2))
    assert (
        status.message == "operation 'it': expectOperation.target: no step has had a target 'eats'"
    )
    not_yet = {"expectOperation": {"target": "west", "count": 0}}
    assert run(nodes("east"), not_yet, nodes("west", step=2)).phase == "Paused"


def test_a_mistyped_wish_gets_a_note():
    notes = run(nodes("east"), web(2, {names.PREFER: "eats"})).scenario_result.notes
    assert notes == ["berth.dev/prefer: no Target or ClusterTarget is named eats"]


@pytest.mark.parametrize("after", ["no new claims to deallocate, ", ""])
def test_the_causes_in_a_message_of_kube_schedulers(after):
    message = (
        "0/4 nodes are available: 2 Insufficient nvidia.com/gpu, 2 node(s) were unschedulable. "
        f"{after}preemption: 0/4 nodes are available: 4 No preemption victims found."
    )
    assert short_reason(message) == "Insufficient nvidia.com/gpu; node(s) were unschedulable"


@pytest.mark.parametrize("name", ["region-outage", "cloud-burst", "slow-target"])
def test_shipped_scenarios_meet_their_expectations(name):
    status = simulate(read_scenario(SHIPPED / f"{name}.yaml").spec, default_settings())
    assert (status.phase, status.message) == ("Succeeded", "")
    assert status.scenario_result.expectations


def test_low_against_high_filter_wait(capsys):
    spec = read_scenario(SHIPPED / "slow-target.yaml").spec
    files = {name: SHIPPED / f"filter-wait-{name}.yaml" for name in ("low", "high")}
    # Each daemon finds its own file.
    runs = {n: simulate(spec, load_settings([CONFIG / "gpu.yaml", f])) for n, f in files.items()}
    comparing.print_comparison(runs)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "step 1: placed 8 (near 8) 8 (cheap 8)" in lines
    assert "step 1: median and longest wait 1s, 1s 8s, 8s" in lines
    assert "8 pods fared differently." in lines


def test_a_trace(tmp_path):
    (tmp_path / "nodes.csv").write_text(
        "sn,cpu_milli,memory_mib,gpu,model\na,8000,8192,1,T4\nb,8000,8192,1,A10\n"
    )
    rows = "".join(f"p{n},1000,1024,1,A10\n" for n in range(2))
    (tmp_path / "pods.csv").write_text("name,cpu_milli,memory_mib,num_gpu,gpu_spec\n" + rows)
    status = simulate(scenario_of_trace(tmp_path, 2).spec, default_settings(), trusted=True)
    assert [(p.target, p.node) for p in status.scenario_result.pods] == [
        ("target-2", "b"),
        ("", ""),
    ]


def test_names_stay_text_on_a_terminal(capsys):
    printing.print_summary("\x1b[2J", run(nodes("a"), create(pod("\x1b[31m"))), pods=True)
    assert "\x1b" not in capsys.readouterr().out


def test_the_same_input_gives_the_same_bytes(tmp_path):
    spread = {"topologySpreadConstraints": [{"maxSkew": 1}]}
    busy = document(
        nodes("c", 2, clusterReplicas=6),
        create(manifest("PlacementPolicy", "even", spec=spread)),
        web(20, {names.POLICY: "even"}),
        create(pod(annotations=GANG), replicas=6),
        *(create(pod(f"size-{n}", cpu=n), replicas=5) for n in (1, 2, 3)),
        link("c-1", 2, state="Silent"),
        link("c-2", 2, delay="300ms"),
        delete("Pod", "size-1", replicas=5, step=2),
        wait("6m", 2),
    )
    file = tmp_path / "busy.json"
    file.write_text(json.dumps(busy))
    printed = subprocess.run(
        [sys.executable, "-m", "berthctl", "simulate", file, "-o", "json"],
        env=os.environ | {"PYTHONHASHSEED": "1", "BERTH_FILTER_WAIT": "1ms"},
        capture_output=True,
        check=True,
    ).stdout
    # What it prints can be run again.
    for scenario in (read_scenario(file), parse_scenario(json.loads(printed), "printed")):
        again = as_document(scenario, simulate(scenario.spec, default_settings()))
        assert msgspec.json.encode(again) == printed.strip()
    assert json.loads(printed)["status"]["stepStatus"]["phase"] == "Finished"
