"""Targets that are lost, broken or deleted, and virtual nodes that are drained or misused."""

from contextlib import contextmanager

import pytest

from berth.api import names
from tests.support.builders import pod_json, resource, workload
from tests.support.peers import SECRETS, credentials_secret, link_credentials, webhook
from tests.support.sandbox import condition, eventually, target_path

ONLY_FIRST = {names.TARGETS: "target-1"}


def ready(pod):
    return condition(pod, "Ready").get("status") == "True"


def ready_nodes(sandbox):
    return sorted(p["spec"]["nodeName"] for p in sandbox.source.pods() if ready(p))


@contextmanager
def failover_after(sandbox, value):
    sandbox.source.patch(target_path("target-1"), {"spec": {"failoverAfter": value}})
    try:
        yield
    finally:
        sandbox.source.patch(target_path("target-1"), {"spec": {"failoverAfter": None}})


def two_replicas_on_the_first(sandbox):
    source = sandbox.source
    source.patch("/api/v1/nodes/berth-target-2", {"spec": {"unschedulable": True}})
    source.create(workload("apps/v1", "Deployment", "web", pod_json(), replicas=2))
    eventually(lambda: ready_nodes(sandbox) == ["berth-target-1"] * 2)
    source.patch("/api/v1/nodes/berth-target-2", {"spec": {"unschedulable": False}})


def test_lost_credentials_and_a_restart_end_in_failover(sandbox):
    source, (first, second) = sandbox.source, sandbox.targets
    two_replicas_on_the_first(sandbox)
    for name, marks in {"waits": {}, "forced": {}, "opted": {names.FAILOVER: "true"}}.items():
        source.create(pod_json(name, annotations=ONLY_FIRST | marks))
        sandbox.in_phase(name, "Running")
    history = first.history()
    secret = credentials_secret("target-1", link_credentials(sandbox, "target-1"))
    with failover_after(sandbox, "2s"):
        try:
            with sandbox.killed("proxy"):
                source.delete(f"{SECRETS}/target-1")
            source.delete("pods/forced", gracePeriodSeconds=0)
            eventually(lambda: ready_nodes(sandbox) == ["berth-target-2"] * 2)
            eventually(lambda: len(source.pods()) == 3)
            assert condition(source.get("pods/waits"), "Ready")["reason"] == "TargetLost"
            assert 'secrets "target-1" not found' in sandbox.link("target-1")["message"]
            assert source.get(target_path("target-1"))["status"]["lostSince"]
            eventually(lambda: "TargetLost" in dict(source.events("opted")))
            assert (len(first.pods()), len(second.pods())) == (5, 2)
        finally:
            source.create(secret)
        eventually(lambda: len(first.pods()) == 1 and ready(source.get("pods/waits")))
    assert "ADDED" not in dict(history)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "homes"), [("never", "berth-target-1"), ("30s", "berth-target-2")]
)
def test_dead_target(sandbox, setting, homes):
    two_replicas_on_the_first(sandbox)
    before = {pod["metadata"]["uid"] for _, pod in sandbox.delegates()}
    with failover_after(sandbox, setting):
        with sandbox.killed("candidate-1"):
            eventually(lambda: not ready_nodes(sandbox), 40)
            assert not sandbox.targets[1].pods()
            if setting != "never":
                eventually(lambda: ready_nodes(sandbox) == [homes] * 2)
        eventually(lambda: ready_nodes(sandbox) == [homes] * 2 and len(sandbox.delegates()) == 2)
    after = {pod["metadata"]["uid"] for _, pod in sandbox.delegates()}
    assert (after == before) is (setting == "never")


def test_drain_moves_pods_to_the_other_target(sandbox):
    two_replicas_on_the_first(sandbox)
    try:
        sandbox.source.kubectl("drain", "berth-target-1", "--timeout=60s")
        assert not sandbox.targets[0].pods()
        eventually(lambda: ready_nodes(sandbox) == ["berth-target-2"] * 2)
    finally:
        sandbox.source.kubectl("uncordon", "berth-target-1")


def test_deleted_target_still_serves_its_pods_after_a_restart(sandbox):
    source = sandbox.source
    spec = source.get(target_path("target-1"))["spec"]
    with source.having(resource(names.API_VERSION, "ClusterTarget", "brief", spec=spec)):
        source.create(pod_json(annotations={names.TARGETS: "brief"}))
        sandbox.in_phase("pod", "Running")
    with sandbox.killed("proxy"):
        source.delete("pods/pod")
    eventually(lambda: not source.get("/api/v1/nodes/berth-brief"))
    assert not source.pods() + sandbox.delegates()


def test_daemon_sets_and_preset_nodes_reach_no_target_and_do_not_stick(sandbox):
    source = sandbox.source
    local = {"schedulerName": "default-scheduler", "tolerations": [{"operator": "Exists"}]}
    source.create(workload("apps/v1", "DaemonSet", "network", pod_json(**local)))
    source.create(pod_json("preset", nodeName="berth-target-1", **local))
    eventually(lambda: source.get("pods/preset")["status"].get("reason") == "NotScheduledByBerth")
    eventually(lambda: len(source.pods()) == 3)
    assert not any(target.pods() for target in sandbox.targets)
    source.kubectl("delete", "daemonset/network", "pod/preset", "--timeout=30s")
    eventually(lambda: not source.pods())


def test_namespace_of_one_target_only_and_an_unused_secret(sandbox):
    source, second = sandbox.source, sandbox.targets[1]
    path = "/api/v1/namespaces/lopsided"
    for cluster in (source, second):
        cluster.create(resource("v1", "Namespace", "lopsided"), namespaced=False)
        eventually(lambda cluster=cluster: cluster.get(f"{path}/serviceaccounts/default"))
    secret = source.call("POST", f"{path}/secrets", resource("v1", "Secret", "unused"))
    source.call("POST", f"{path}/pods", pod_json(annotations={names.FILTER_WAIT: "1h"}))
    eventually(lambda: ready(source.get(f"{path}/pods/pod")))
    assert second.call("GET", f"{path}/pods")["items"]
    with sandbox.paused("proxy"):
        assert source.get(f"{path}/secrets/unused") == secret
        source.delete(f"{path}/secrets/unused")
        assert not source.get(f"{path}/secrets/unused")
    source.delete(f"{path}/pods/pod")
    eventually(lambda: not source.get(f"{path}/pods/pod"))


def test_webhook_outage_in_a_target(sandbox):
    source, first = sandbox.source, sandbox.targets[0]
    source.create(pod_json("before", annotations=ONLY_FIRST))
    before = sandbox.in_phase("before", "Running")

    def broken(request):
        raise ConnectionError

    with webhook(first, broken):
        source.create(pod_json("anywhere"))
        source.create(pod_json("here", annotations=ONLY_FIRST))
        assert sandbox.in_phase("anywhere", "Running")["spec"]["nodeName"] == "berth-target-2"
        sandbox.reason("here", "failed calling webhook")
    sandbox.in_phase("here", "Running")
    assert source.get("pods/before")["status"] == before["status"]
