"""Crashes and deletions at the worst moments."""

import threading

from berth.api import names
from tests.support.builders import pod_json
from tests.support.peers import HandSource, webhook
from tests.support.sandbox import condition, eventually

ONLY_FIRST = {names.TARGETS: "target-1"}


def created(*histories):
    return [pod for history in histories for kind, pod in history if kind == "ADDED"]


def no_binding(sandbox):
    return webhook(sandbox.source, lambda request: "not yet", ["pods/binding"])


def test_deleted_delegate_fails_its_pod_once(sandbox):
    histories = [target.history() for target in sandbox.targets]
    sandbox.source.create(pod_json())
    sandbox.in_phase("pod", "Running")
    target, delegate = sandbox.delegate("pod")
    target.delete(f"pods/{delegate['metadata']['name']}")
    pod = sandbox.in_phase("pod", "Failed")
    assert condition(pod, "DisruptionTarget")["status"] == "True"
    eventually(lambda: not sandbox.delegates())
    assert len(created(*histories)) == 1


def test_proxy_restart_mends_all_that_happened_meanwhile(sandbox):
    source = sandbox.source
    for name in ("steady", "vanishes", "forced", "deleted"):
        source.create(pod_json(name))
        sandbox.in_phase(name, "Running")
    eventually(lambda: not any("finalizers" in d["metadata"] for _, d in sandbox.delegates()))
    histories = [target.history() for target in sandbox.targets]
    with sandbox.killed("proxy"):
        target, delegate = sandbox.delegate("vanishes")
        target.delete(f"pods/{delegate['metadata']['name']}", gracePeriodSeconds=0)
        source.delete("pods/forced", gracePeriodSeconds=0)
        source.delete("pods/deleted")
        source.create(pod_json("new"))
        # As the node controller does once a node has been silent.
        source.patch(
            "pods/steady/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        )
    assert sandbox.in_phase("vanishes", "Failed")["status"]["reason"] == "DelegateDeleted"
    sandbox.in_phase("new", "Running")
    eventually(lambda: condition(source.get("pods/steady"), "Ready")["status"] == "True")
    eventually(lambda: len(sandbox.delegates()) == 2 and not source.get("pods/deleted"))
    assert len(created(*histories)) == 1
    sandbox.await_links()


def test_delegate_that_ends_and_is_deleted_before_the_bind_is_not_run_again(sandbox):
    target = sandbox.targets[0]
    history = target.history()
    annotations = ONLY_FIRST | {"sandbox.berth.dev/run-for": "50ms"}
    with no_binding(sandbox):
        sandbox.source.create(pod_json(annotations=annotations, restartPolicy="Never"))
        eventually(
            lambda: [d for _, d in sandbox.delegates() if d["status"]["phase"] == "Succeeded"]
        )
        sandbox.folder.kill("proxy", "candidate-1")
        target.delete("pods")
    sandbox.start("candidate-1")
    sandbox.start("proxy")
    sandbox.in_phase("pod", "Succeeded")
    eventually(lambda: not target.pods())
    assert len(created(history)) == 1
    sandbox.await_links()


def test_unbound_pod_outlives_its_running_delegate(sandbox):
    with no_binding(sandbox):
        sandbox.source.create(pod_json(annotations={"sandbox.berth.dev/stop-takes": "1s"}))
        eventually(lambda: [d for _, d in sandbox.delegates() if d["status"]["phase"] == "Running"])
        sandbox.source.delete("pods/pod")
        eventually(lambda: not sandbox.source.get("pods/pod"))
        assert not sandbox.delegates()


def test_create_cut_off_by_a_crash_runs_the_pod_once(sandbox):
    first, second = sandbox.targets
    histories = [first.history(), second.history()]
    arrived, let_through = threading.Event(), threading.Event()

    def slow(request):
        if not request["dryRun"]:
            arrived.set()
            let_through.wait(30)

    with webhook(first, slow):
        sandbox.source.create(pod_json(annotations=ONLY_FIRST))
        assert arrived.wait(30)
        with sandbox.killed("candidate-1"):
            # Though the other target is now allowed and has room, it must not get the pod.
            sandbox.source.patch("pods/pod", {"metadata": {"annotations": {names.TARGETS: None}}})
        sandbox.await_links()
        assert not sandbox.delegates()
        let_through.set()
        sandbox.in_phase("pod", "Running", 60)
    assert len(created(*histories)) == 1


def test_second_source_of_the_same_name_sees_and_deletes_nothing(sandbox):
    sandbox.source.create(pod_json(annotations=ONLY_FIRST))
    uid = sandbox.in_phase("pod", "Running")["metadata"]["uid"]
    attempt = {
        "pod_uid": uid,
        "number": int(sandbox.delegate("pod")[1]["metadata"]["annotations"][names.ATTEMPT]),
    }
    with HandSource(sandbox) as twin:
        kinds = [next(twin.messages).WhichOneof("kind") for _ in range(2)]
        assert kinds == ["welcome", "inventory_end"]
        twin.send(deletion={"attempt": attempt})
        twin.send(
            inquiry={"attempt": attempt, "namespace": sandbox.source.namespace, "pod_name": "pod"}
        )
        assert not twin.next("report").status
    assert "deletionTimestamp" not in sandbox.delegate("pod")[1]["metadata"]


def test_api_server_restart_is_ridden_out(sandbox):
    source = sandbox.source
    source.create(pod_json("before", annotations=ONLY_FIRST))
    sandbox.in_phase("before", "Running")
    with sandbox.killed("apiserver-target-1"):
        source.create(pod_json("during", annotations=ONLY_FIRST | {"differs": "yes"}))
        source.create(pod_json("elsewhere"))
        assert sandbox.in_phase("elsewhere", "Running")["spec"]["nodeName"] == "berth-target-2"
        sandbox.reason("during", "target-1: no answer from the API server")
        source.delete("pods/before")
    sandbox.in_phase("during", "Running", 60)
    eventually(lambda: not source.get("pods/before"), 60)


def test_pods_that_waited_for_the_proxy_are_offered_to_all_targets(sandbox):
    with sandbox.killed("proxy"):
        for number in range(60):
            sandbox.source.create(pod_json(f"pod-{number}"))
    eventually(lambda: len(sandbox.delegates()) == 60)
    assert min(len(target.pods()) for target in sandbox.targets) >= 15
