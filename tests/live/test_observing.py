"""What the commands, the metrics and the logs show of real pods."""

import json
import re

import pytest

from berth.api import kinds, names
from tests.support.builders import pod_json, resource
from tests.support.commands import one_line, read_in, run, run_in
from tests.support.monitoring import (
    alert_rules,
    dashboard_queries,
    fetch,
    http_address,
    scrape,
    total,
)
from tests.support.sandbox import condition, eventually

ONLY_FIRST = {names.TARGETS: "target-1"}


def test_a_placed_pod_and_a_waiting_one(sandbox):
    source, target, namespace = sandbox.source, sandbox.targets[0], sandbox.source.namespace
    before = scrape(sandbox, "proxy")
    spec = {"preBindWait": "9s"}
    target.create(resource(names.API_VERSION, "Source", "source", spec=spec))
    path = kinds.SOURCE.path(namespace, "source")
    eventually(lambda: condition(target.get(path), "Ready").get("reason") == "Connected")
    source.create(pod_json("huge", cpu=999, annotations={names.FILTER_WAIT: "8s"}))
    source.create(pod_json("small", annotations=ONLY_FIRST))
    uid = sandbox.in_phase("small", "Running")["metadata"]["uid"]
    sandbox.reason("huge", "target-2: 0/3")

    small = read_in(sandbox, "explain", "pod/small", "-n", namespace)
    chosen, filtered = small["decision"]["verdicts"]
    assert small["placedOn"] == f"target-1/{chosen['node']}" and 0 < chosen["score"] <= 100
    assert filtered["vetoes"] == {"TargetNames": f"not in {names.TARGETS}"}
    huge = run_in(sandbox, "explain", "pod", "huge", "-n", namespace).stdout
    assert re.search(r"target-2 +Refused .* Insufficient cpu", huge)
    assert re.search(r"target-1 +8s, set by the pod's annotation +9s, set by Source test-", huge)
    assert re.search(r"target-2 +8s, set by the pod's annotation +30s, set by default", huge)

    status = read_in(sandbox, "status", "-n", namespace)
    rows = {row["name"]: (row["ready"], row["nodes"], row["pods"]) for row in status["targets"]}
    assert rows == {"target-1": ("True", 3, {"Running": 1}), "target-2": ("True", 3, {})}
    assert status["waitingPods"] == [f"{namespace}/huge"]
    there = run_in(sandbox, "status", "-n", namespace, context="target-1").stdout
    assert re.search(rf"{namespace}/source +True +{namespace} +1 Running +connected", there)

    after = scrape(sandbox, "proxy")
    for name, labels in [
        ("berth_proxy_schedule_attempts_total", {"result": "scheduled"}),
        ("berth_proxy_pod_scheduling_sli_duration_seconds_count", {}),
        ("berth_proxy_target_answers_total", {"result": "reserved", "target": "target-1"}),
    ]:
        assert total(after, name, **labels) - total(before, name, **labels) == 1
    assert total(after, "berth_proxy_pending_pods", queue="unschedulable") == 1
    assert total(after, "berth_proxy_target_allocatable", target="target-1", resource="cpu") == 24
    assert total(scrape(sandbox, "candidate-1"), "berth_candidate_delegates", source="source") == 1

    def logged(process):
        return [
            line for line in sandbox.folder.log(process).read_text().splitlines() if uid in line
        ]

    source.delete("pods/small")
    eventually(lambda: len(logged("proxy")) == len(logged("candidate-1")) == 2)
    assert f"placed on {small['placedOn']}" in logged("proxy")[0]
    assert not logged("candidate-2")

    target.patch(path, {"spec": {"preBindWait": "25h"}})
    eventually(lambda: condition(target.get(path), "Ready")["reason"] == "InvalidSpec")
    found = read_in(sandbox, "doctor", "-n", namespace, context="target-1")
    (broken,) = (finding for finding in found["findings"] if finding["level"] == "broken")
    assert broken["subject"] == f"Source {namespace}/source" and not found["healthy"]
    assert "spec.preBindWait: '25h' is not between" in broken["message"]
    target.delete(path)


def test_doctor_finds_nothing_broken(running_sandbox):
    result = run_in(running_sandbox, "doctor", "-n", "default")
    assert result.exit_code == 0, result.output
    assert "it elected a dry run" in result.stdout and "unchecked" not in result.stdout


@pytest.mark.parametrize(("side", "process"), [("proxy", "proxy"), ("candidate", "candidate-1")])
def test_all_that_the_charts_ask_for_is_served(running_sandbox, side, process):
    served = {sample.name for sample in scrape(running_sandbox, process)}
    queries = [*dashboard_queries(side), *(rule["expr"] for rule in alert_rules(side))]
    asked = set(re.findall(r"\b(?:berth|process)_\w+", " ".join(queries)))
    assert len(asked) > 10 and not asked - served
    address = http_address(running_sandbox, process)
    assert [fetch(address, path).text for path in ("/healthz", "/readyz")] == ["ok\n", "leading\n"]


def test_wrong_names_and_credentials(sandbox, tmp_path):
    source, namespace = sandbox.source, sandbox.source.namespace
    source.create(pod_json("local", schedulerName="default-scheduler"))
    for arguments, words in [
        (["explain", "gone", "-n", namespace], f"context source: no pod {namespace}/gone"),
        (["explain", "local", "-n", namespace], "is not Berth's"),
        (["explain", "deployment/web"], "is not a pod's name"),
        (["status", "-n", "gone"], "no namespace named gone"),
        (["doctor", "-n", "a/b"], "is not a namespace's name"),
    ]:
        assert words in one_line(run_in(sandbox, *arguments))

    config, file = json.loads(sandbox.folder.kubeconfig.read_text()), tmp_path / "config"
    powerless = source.call("POST", "serviceaccounts/default/token", {"spec": {}})["status"][
        "token"
    ]
    for token, words in ((powerless, "is forbidden: User"), ("stale", "credentials have expired")):
        users = [{"name": "source", "user": {"token": token}}]
        file.write_text(json.dumps(config | {"users": users}))
        for command in (["status"], ["explain", "local"]):
            assert words in one_line(run(*command, "--kubeconfig", file, "--context=source"))
        doctor = run("--kubeconfig", file, "--context", "source", "doctor")
        assert words in doctor.output and doctor.exit_code == (token == "stale")
        if token == powerless:
            assert {line.split()[0] for line in doctor.stdout.splitlines()} == {"unchecked"}


@pytest.mark.parametrize(
    ("kind", "spec", "refused"),
    [
        ("Target", {"endpoint": "127.0.0.1:65535", "filterWait": "1m30s"}, None),
        ("Target", {"endpoint": "127.0.0.1:65536"}, "spec.endpoint"),
        ("Target", {"endpoint": "127.0.0.1:0"}, "spec.endpoint"),
        ("Target", {"endpoint": "https://127.0.0.1:1"}, "spec.endpoint"),
        ("Target", {"dialsIn": True, "filterWait": "soon"}, "spec.filterWait"),
        ("Target", {}, "set either endpoint or dialsIn"),
        ("Source", {"quota": {"cpu": "lots"}}, "spec.quota.cpu"),
    ],
)
def test_the_crds_validate(running_sandbox, kind, spec, refused):
    cluster, path = running_sandbox.targets[0], kinds.SOURCE.path("default")
    if kind == "Target":
        cluster, path = running_sandbox.source, kinds.TARGET.path("default")
        spec = spec | {"credentialsSecret": "s"}
    manifest = resource(names.API_VERSION, kind, "tried", spec=spec)
    answer = cluster.request("POST", path, manifest, dryRun="All")
    assert refused in answer.json()["message"] if refused else answer.ok
