"""Standbys, in a sandbox of their own."""

import threading

import pytest

from berth.api import names
from tests.chaos.faults import leader
from tests.support.builders import pod_json, workload
from tests.support.peers import webhook
from tests.support.sandbox import condition, eventually, own_sandbox, target_path

pytestmark = pytest.mark.slow
ONLY_FIRST = {names.TARGETS: "target-1"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with own_sandbox(tmp_path_factory.mktemp("replicas"), "--standbys") as box:
        yield box


@pytest.fixture
def box(running):
    running.await_links()
    yield running
    running.source.delete("/apis/apps/v1/namespaces/default/deployments")
    running.source.delete("pods")
    eventually(lambda: not any(cluster.pods() for cluster in running.clusters), 60)
    for name in running.folder.names():
        running.folder.check_alive(name)
        assert "Traceback" not in running.folder.log(name).read_text(errors="replace"), name


def cluster_of(box, side):
    return box.source if side == "proxy" else box.targets[0]


@pytest.mark.parametrize("side", ["proxy", "candidate"])
@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_standby_takes_over(box, side, signal):
    box.source.create(pod_json("before", annotations=ONLY_FIRST))
    before = box.in_phase("before", "Running")
    name = leader(cluster_of(box, side), side)
    getattr(box.folder.process(name), signal)()
    eventually(lambda: not box.folder.process(name))
    assert (leader(cluster_of(box, side), side) == name) is (signal == "kill")
    box.source.create(pod_json("after", annotations=ONLY_FIRST))
    box.in_phase("after", "Running", 60)
    assert box.source.get("pods/before")["status"] == before["status"]
    box.start(name)

    # Tunnels find both leaders. A simulated node has no address, so that is as far as they get.
    def answer():
        return box.source.request("GET", "pods/before/log").text

    reached = "target target-1: no preferred addresses"
    eventually(lambda: reached in answer())
    assert not [text for _ in range(60) if reached not in (text := answer())]


def test_candidate_that_wakes_with_a_commit_in_its_buffer_creates_nothing(box):
    source, histories = box.source, [target.history() for target in box.targets]
    old = box.folder.process(leader(box.targets[0], "candidate"))
    stopped = threading.Event()

    def stop_before_the_commit(request):
        if not stopped.is_set():
            old.suspend()
            stopped.set()

    try:
        with webhook(source, stop_before_the_commit, operation="UPDATE"):
            source.create(pod_json(annotations=ONLY_FIRST))
            assert stopped.wait(30)
        source.patch("pods/pod", {"metadata": {"annotations": {names.TARGETS: "target-2"}}})
        assert box.in_phase("pod", "Running", 90)["spec"]["nodeName"] == "berth-target-2"
    finally:
        old.resume()
    source.create(pod_json("later", annotations=ONLY_FIRST))
    box.in_phase("later", "Running")
    assert [kind for history in histories for kind, _ in history].count("ADDED") == 2


def test_proxy_that_wakes_with_a_failover_due_evicts_nothing(box):
    source = box.source
    source.create(workload("apps/v1", "Deployment", "web", pod_json(annotations=ONLY_FIRST)))
    (pod,) = eventually(lambda: [p for p in source.pods() if p["status"]["phase"] == "Running"])
    name = leader(source, "proxy")
    source.patch(target_path("target-1"), {"spec": {"failoverAfter": "10s"}})
    box.folder.kill("service-1")
    eventually(lambda: box.link("target-1")["status"] == "False")
    with box.paused(name):
        box.start("service-1")
        eventually(lambda: box.link("target-1")["status"] == "True", 60)
        logged = box.folder.log(name).stat().st_size
    eventually(lambda: b"standing by" in box.folder.log(name).read_bytes()[logged:])
    source.patch(target_path("target-1"), {"spec": {"failoverAfter": None}})
    (now,) = source.pods()
    assert (now["metadata"]["uid"], condition(now, "Ready")["status"]) == (
        pod["metadata"]["uid"],
        "True",
    )


def test_leader_outlasts_an_absence_of_its_api_server(box):
    name = leader(box.targets[0], "candidate")
    logged = box.folder.log(name).stat().st_size
    with box.paused("apiserver-target-1"):
        box.source.create(pod_json("anywhere"))
        assert box.in_phase("anywhere", "Running")["spec"]["nodeName"] == "berth-target-2"
        eventually(lambda: b"standing by" in box.folder.log(name).read_bytes()[logged:])
        eventually(lambda: "no answer from the API server" in box.link("target-1")["message"])
    box.source.create(pod_json("here", annotations=ONLY_FIRST))
    box.in_phase("here", "Running", 60)
