import json
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from berth.api import names
from tests.support.builders import pod_json, resource, workload
from tests.support.commands import read_in, run, run_in
from tests.support.helm import helm
from tests.support.live_scenarios import (
    SCENARIOS,
    add_node,
    change,
    create,
    fleet_trial,
    leftovers,
    pod,
    scenario,
    written,
)
from tests.support.sandbox import BIN, eventually

WAIT = {"step": 1, "waitOperation": {"duration": "5m"}}


def attempts_of(result, name):
    events = (event for events in result["timeline"].values() for event in events)
    about = (event.get("podScheduled") or event.get("podUnscheduled") or {} for event in events)
    own = (each for each in about if each.get("pod", "").endswith(f"/{name}"))
    return [attempt for each in own for attempt in each.get("scheduleResult", ())]


def outcome(result):
    """A Deployment's pods have other names in each run."""
    pods = Counter(
        (p["labels"]["app"], p["target"], p["node"], p["boundAt"]["major"]) for p in result["pods"]
    )
    return pods, [(step["placed"], sum(step["pending"].values())) for step in result["steps"]]


def test_offline_and_live_place_alike(sandbox, tmp_path):
    file = written(tmp_path, fleet_trial(sandbox.source.namespace))
    status = read_in(sandbox, "scenario", "run", file, "--report", tmp_path / "live.html")["status"]
    assert status["phase"] == "Succeeded", status["message"]
    live = status["scenarioResult"]
    offline = json.loads(run("simulate", file, "-o", "json").stdout)["status"]["scenarioResult"]
    assert outcome(live) == outcome(offline)
    assert outcome(live)[0] == {
        ("web", "target-1", "small", 1): 4,
        ("web", "target-2", "large", 1): 2,
        ("huge", "target-1", "vast", 3): 1,
        ("scored", "target-2", "large", 4): 1,
        ("pair", "target-1", "vast", 5): 2,
    }

    (real,), (simulated,) = (attempts_of(result, "scored") for result in (live, offline))
    assert real["allFilteredNodes"] == ["target-1", "target-2"]
    assert real["pluginResults"] == simulated["pluginResults"]
    for target, node in (("target-1", "vast"), ("target-2", "large")):
        there, here = real["targets"][target], simulated["targets"][target]
        assert {"node-1", node} < set(there["allCandidateNodes"])
        assert there["allFilteredNodes"] == [node]
        assert there["pluginResults"]["score"] == here["pluginResults"]["score"]
        assert "didn't match" in there["pluginResults"]["filter"]["node-1"]["NodeAffinity"]
    assert (tmp_path / "live.html").stat().st_size
    assert leftovers(sandbox) == sandbox.source.get(SCENARIOS)["items"] == []


@pytest.mark.slow
def test_with_kube_scheduler_it_records_outcomes_and_changes_only_its_own(sandbox, tmp_path):
    target, namespace = sandbox.targets[0], sandbox.source.namespace
    sandbox.source.create(pod_json("theirs", schedulingGates=[{"name": "stay"}]))
    plain = pod("plain", 3, schedulerName=names.DEFAULT_SCHEDULER)
    document = scenario(
        add_node(1, "source", "first", 4),
        create(1, plain, namespace, replicas=2),
        add_node(2, "source", "second", 4),
        change(3, "Pod", "theirs", namespace),
    )
    status = read_in(sandbox, "scenario", "run", written(tmp_path, document))["status"]
    result = status["scenarioResult"]
    assert [sum(step["pending"].values()) for step in result["steps"]] == [1, 0]
    assert [(p["target"], p["node"]) for p in result["pods"]] == [
        ("source", "first"),
        ("source", "second"),
    ]
    assert result["steps"][1]["clusters"]["source"]["requested"]["cpu"] == 6000
    assert attempts_of(result, "plain-1") == []
    assert (status["phase"], status["message"]) == (
        "Failed",
        "operations[3]: deleteOperation in source: the scenario did not make Pod theirs, so it may "
        "not change it",
    )
    assert [each["metadata"]["name"] for each in sandbox.source.pods()] == ["theirs"]
    assert leftovers(sandbox) == target.pods() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ([add_node(1, "target-1", "node-1", 1)], 'nodes "node-1" already exists'),
        ([add_node(1, "elsewhere", "a", 1)], "--cluster elsewhere=CONTEXT"),
        ([create(1, resource("v1", "Nod", "a"))], "serves no Nod of v1"),
        ([create(1, pod_json(nodeSelectors={}))], 'unknown field "spec.nodeSelectors"'),
        (
            [
                add_node(1, "target-1", "a", 1),
                change(2, "Node", "node-1", patch={}, cluster="target-1"),
            ],
            "did not make Node node-1",
        ),
    ],
)
def test_a_mistake_fails_the_run_and_harms_nothing(sandbox, tmp_path, operations, cause):
    status = read_in(sandbox, "scenario", "run", written(tmp_path, scenario(*operations)))["status"]
    assert (status["phase"], cause in status["message"]) == ("Failed", True), status["message"]
    assert leftovers(sandbox) == []
    assert sandbox.targets[0].get("/api/v1/nodes/node-1")


@pytest.mark.slow
def test_a_shipped_scenario_runs_as_it_is_but_not_under_other_names(sandbox, tmp_path):
    shipped = Path(__file__).parents[2] / "config/scenarios/cloud-burst.yaml"
    status = read_in(sandbox, "scenario", "run", shipped)["status"]
    assert status["phase"] == "Succeeded", status["message"]
    file = written(tmp_path, scenario(add_node(1, "cloud", "a", 1)))
    status = read_in(sandbox, "scenario", "run", file, "--cluster", "cloud=target-2")["status"]
    assert "leads to the target target-2; call it by that name" in status["message"]
    assert leftovers(sandbox) == []


@pytest.mark.slow
def test_workloads_patches_and_lost_nodes_come_to_rest_in_a_namespace_of_its_own(sandbox, tmp_path):
    def made(version, kind, **spec):
        template = pod("any", 1, restartPolicy="Never" if kind == "Job" else "Always")
        return create(1, workload(version, kind, kind.lower(), template, **spec), "made-for-it")

    bare = {"metadata": {"labels": {names.SCENARIO: None}}, "spec": {"taints": []}}
    document = scenario(
        add_node(1, "target-1", "only", 8),
        made("apps/v1", "Deployment", replicas=1),
        made("apps/v1", "StatefulSet", replicas=2),
        made("batch/v1", "Job", parallelism=2),
        change(2, "Deployment", "deployment", "made-for-it", {"spec": {"replicas": 5}}),
        change(
            3,
            "Node",
            "only",
            patch=bare | {"status": {"allocatable": {"cpu": "9"}}},
            cluster="target-1",
        ),
        change(4, "Job", "job", "made-for-it"),
        change(4, "StatefulSet", "statefulset", "made-for-it"),
        change(5, "Node", "only", cluster="target-1"),
    )
    status = read_in(sandbox, "scenario", "run", written(tmp_path, document))["status"]
    assert status["phase"] == "Succeeded", status["message"]
    steps = status["scenarioResult"]["steps"]
    counts = [(sum(s["placed"].values()), sum(s["pending"].values())) for s in steps]
    assert counts == [(5, 0), (8, 1), (9, 0), (5, 0), (0, 5)]
    assert leftovers(sandbox) == []


@contextmanager
def started(sandbox, *arguments, kubeconfig=None):
    command = [BIN / "berthctl", "scenario", *arguments, "--context=source"]
    command += ["--kubeconfig", kubeconfig or sandbox.folder.kubeconfig]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_an_interrupted_run_cleans_up(sandbox, tmp_path):
    made = add_node(1, "target-1", "a", 4), create(1, pod("own", 1), sandbox.source.namespace)
    with started(sandbox, "run", written(tmp_path, scenario(*made, WAIT))) as process:
        eventually(lambda: sandbox.delegates("own"))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert leftovers(sandbox) == sandbox.source.get(SCENARIOS)["items"] == []


@pytest.mark.slow
def test_a_crash_while_paused_holds_no_other_pod_and_is_cleaned_up(sandbox, tmp_path):
    source = sandbox.source
    many = create(1, pod_json("own"), source.namespace, replicas=100_000)
    file = written(tmp_path, scenario(add_node(1, "target-1", "a", 400), many))
    with started(sandbox, "run", file):
        eventually(lambda: source.get("pods/own-3"))
    source.create(pod_json("production"))
    sandbox.in_phase("production", "Running")
    assert [delegate["spec"]["nodeName"][:5] for _, delegate in sandbox.delegates()] == ["node-"]
    assert "conditions" not in source.get("pods/own-1")["status"]

    assert "is cleaned up" in run_in(sandbox, "scenario", "clean").stderr
    assert leftovers(sandbox) == source.get(SCENARIOS)["items"] == []
    assert [each["metadata"]["name"] for each in source.pods()] == ["production"]


@pytest.fixture
def controller(sandbox, tmp_path):
    """Starts one with no more rights than its chart gives it."""
    source, access = sandbox.source, {"cluster": "source", "kubeconfig": sandbox.folder.kubeconfig}
    # No node takes its pod.
    helm("install", "berth-scenario", "berth-scenario", "--skip-crds", **access)
    config = json.loads(sandbox.folder.kubeconfig.read_text())
    token = source.kubectl("create", "token", "berth-scenario", "--namespace=berth-system")
    next(u for u in config["users"] if u["name"] == "source")["user"] = {"token": token.strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    yield lambda: started(
        sandbox, "controller", "--results", tmp_path, kubeconfig=tmp_path / "kubeconfig"
    )
    helm("uninstall", "berth-scenario", **access)
    source.delete(SCENARIOS)


def status_in(sandbox, name, phase):
    def check():
        status = sandbox.source.get(f"{SCENARIOS}/{name}").get("status", {})
        return status if status.get("phase") == phase else None

    return eventually(check, 120)


@pytest.mark.slow
def test_the_controller_pauses_goes_on_and_puts_large_results_in_a_file(
    sandbox, tmp_path, controller
):
    source, namespace = sandbox.source, sandbox.source.namespace
    nodes = add_node(1, "target-1", "many", 8) | {"replicas": 40}
    first = scenario(nodes, create(1, pod("one", 1), namespace), done=False)
    with controller():
        source.create(first, namespaced=False)
        (attempt,) = attempts_of(status_in(sandbox, "trial", "Paused")["scenarioResult"], "one")
        assert len(attempt["targets"]["target-1"]["allFilteredNodes"]) == 40
        assert sandbox.delegates("one")

        more = scenario(
            *first["spec"]["operations"], create(2, pod("more", 1), namespace, replicas=70)
        )
        source.patch(f"{SCENARIOS}/trial", {"spec": more["spec"]})
        result = status_in(sandbox, "trial", "Succeeded")["scenarioResult"]
        (file,) = tmp_path.glob("trial-*.json")
        assert str(file) in result["notes"][0]
        assert (result["steps"][1]["placed"], "timeline" in result) == ({"target-1": 71}, False)
        whole = json.loads(file.read_text())["status"]["scenarioResult"]
        assert all(attempts_of(whole, f"more-{n}")[-1]["targets"]["target-1"] for n in range(1, 71))
        assert run("scenario", "report", file, tmp_path / "page.html").exit_code == 0
        eventually(lambda: not source.get(f"{SCENARIOS}/trial")["metadata"].get("finalizers"), 90)
    assert leftovers(sandbox) == []


@pytest.mark.slow
def test_the_controller_cleans_up_after_its_own_crash_and_after_a_deletion(sandbox, controller):
    source = sandbox.source
    own = create(1, pod_json("own"), source.namespace)
    with controller():
        source.create(scenario(own, WAIT, name="crashed"), namespaced=False)
        eventually(lambda: sandbox.delegates("own"))
    source.create(scenario(own, done=False, name="next"), namespaced=False)
    with controller():
        assert (
            status_in(sandbox, "crashed", "Failed")["message"] == "its runner ended before it did"
        )
        status_in(sandbox, "next", "Paused")
        source.delete(f"{SCENARIOS}/next")
        eventually(lambda: not source.get(f"{SCENARIOS}/next"))
    assert leftovers(sandbox) == []


@contextmanager
def opted_out(sandbox, process, cluster):
    chart = f"berth-{process.partition('-')[0]}"

    def opt(choice):
        with sandbox.killed(process):
            values = ("--reuse-values", f"--set=scenarios.enabled={choice}")
            helm(
                "upgrade",
                chart,
                chart,
                *values,
                cluster=cluster,
                kubeconfig=sandbox.folder.kubeconfig,
            )
        sandbox.await_links()

    opt("false")
    try:
        yield
    finally:
        opt("true")


@pytest.mark.slow
def test_a_proxy_that_has_not_opted_in_cannot_be_paused(sandbox, tmp_path):
    source = sandbox.source
    file = written(tmp_path, scenario(create(1, pod_json("own"), source.namespace)))
    with opted_out(sandbox, "proxy", "source"), started(sandbox, "run", file) as process:
        (held,) = eventually(
            lambda: [s for s in source.get(SCENARIOS)["items"] if s.get("status", {}).get("phase")]
        )
        source.create(pod_json("marked", labels={names.SCENARIO: held["metadata"]["uid"]}))
        sandbox.in_phase("marked", "Running", seconds=12)
        assert process.wait(60) == 1
    assert not source.get("pods/own")


@pytest.mark.slow
def test_a_candidate_that_has_not_opted_in_takes_pods_and_tells_nothing(sandbox, tmp_path):
    own = pod_json("own", annotations={names.TARGETS: "target-2"})
    file = written(tmp_path, scenario(create(1, own, sandbox.source.namespace)))
    with opted_out(sandbox, "candidate-2", "target-2"):
        result = read_in(sandbox, "scenario", "run", file)["status"]["scenarioResult"]
    (attempt,) = attempts_of(result, "own")
    assert (attempt["chosen"], "targets" in attempt) == ("target-2", False)
    assert "target-2 takes no part" in result["notes"][0]
