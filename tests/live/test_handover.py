"""Pods that need the target's own scheduler."""

import time
from contextlib import ExitStack, contextmanager

from berth.api import names
from berthctl.sandbox.nodes import node_manifest
from tests.support.builders import (
    container,
    device_objects,
    pod_json,
    resource,
    wanting_devices,
    workload,
)
from tests.support.peers import webhook
from tests.support.sandbox import condition, eventually, target_path

ONLY_FIRST = {names.TARGETS: "target-1"}
CLUSTER_SOURCE = f"/apis/{names.API_VERSION}/clustersources/source"
GPU = "example.com/gpu"
ONE_GPU = [container() | {"resources": {"limits": {GPU: "1"}}}]


def handover_reason(sandbox, name):
    return sandbox.delegate(name)[1]["metadata"]["annotations"].get(names.HANDOVER_REASON)


def count(history, kind):
    return sum(event == kind for event, _ in history)


@contextmanager
def setting(cluster, path, **spec):
    cluster.patch(path, {"spec": spec})
    try:
        yield
    finally:
        cluster.patch(path, {"spec": dict.fromkeys(spec)})


@contextmanager
def extra_node(sandbox, target, name, **room):
    with target.having(node_manifest(name, room)):
        yield
        sandbox.source.delete("pods")
        eventually(lambda: not sandbox.delegates(), 90)


def test_annotation_and_source_hand_over(sandbox):
    sandbox.source.create(pod_json("asks", annotations={names.HANDOVER: "true"}))
    with setting(sandbox.targets[0], CLUSTER_SOURCE, alwaysHandover=True):
        time.sleep(0.2)
        sandbox.source.create(pod_json("told", annotations=ONLY_FIRST))
        for name in ("asks", "told"):
            placed_on = sandbox.in_phase(name, "Running")["metadata"]["annotations"][
                names.PLACED_ON
            ]
            target, delegate = sandbox.delegate(name)
            assert placed_on == f"{target.name}/{delegate['spec']['nodeName']}"
            eventually(
                lambda t=target, d=delegate: "Scheduled" in dict(t.events(d["metadata"]["name"]))
            )


def test_named_scheduler_gets_the_pod_and_deleting_it_meanwhile_is_prompt(sandbox):
    sandbox.source.create(pod_json(annotations={names.HANDOVER: "volcano"}))
    sandbox.reason("pod", "as it is for the scheduler volcano")
    assert sandbox.delegate("pod")[1]["spec"]["schedulerName"] == "volcano"
    sandbox.source.delete("pods/pod")
    eventually(lambda: not any(cluster.pods() for cluster in sandbox.clusters), 10)


def test_policy_against_preset_nodes(sandbox):
    def no_preset_node(request):
        return "no nodeName here" if request["object"]["spec"].get("nodeName") else None

    with webhook(sandbox.targets[0], no_preset_node):
        sandbox.source.create(pod_json(annotations=ONLY_FIRST))
        sandbox.in_phase("pod", "Running")
    assert "preset node" in handover_reason(sandbox, "pod")


def test_queue_that_gates_pods_as_kueue_does(sandbox):
    gate = [
        {
            "op": "add",
            "path": "/spec/schedulingGates",
            "value": [{"name": "kueue.x-k8s.io/admission"}],
        }
    ]
    queue = {"kueue.x-k8s.io/queue-name": "research"}
    with webhook(sandbox.targets[0], lambda request: None, patch=gate):
        sandbox.source.create(pod_json(annotations=ONLY_FIRST, labels=queue))
        sandbox.reason("pod", "it is gated by kueue.x-k8s.io/admission")
    target, delegate = sandbox.delegate("pod")
    assert queue.items() <= delegate["metadata"]["labels"].items()
    target.patch(f"pods/{delegate['metadata']['name']}", {"spec": {"schedulingGates": None}})
    sandbox.in_phase("pod", "Running")


def test_missing_claim_is_waited_for_and_an_unbound_one_is_handed_over(sandbox):
    target, size = sandbox.targets[1], {"storage": "1Gi"}
    common = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"]}
    on_node_3 = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-3"]}
    local = {
        "capacity": size,
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node_3]}]}},
    }
    late = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    with (
        target.having(resource("storage.k8s.io/v1", "StorageClass", "late", **late)),
        target.having(resource("v1", "PersistentVolume", "local", spec=common | local)),
    ):
        sandbox.source.create(pod_json("first", volumes=volumes))
        assert sandbox.reason("first").count('persistentvolumeclaim "data" not found') == 2
        target.create(
            resource(
                "v1",
                "PersistentVolumeClaim",
                "data",
                spec=common | {"resources": {"requests": size}},
            )
        )
        sandbox.in_phase("first", "Running", 60)
        sandbox.source.create(pod_json("second", volumes=volumes))
        sandbox.in_phase("second", "Running")
    assert "not yet bound" in handover_reason(sandbox, "first")
    assert not handover_reason(sandbox, "second")
    assert {delegate["spec"]["nodeName"] for _, delegate in sandbox.delegates()} == {"node-3"}


def test_large_pods_wait_and_hold_nothing_while_a_small_one_runs(sandbox):
    for number in range(6):
        sandbox.source.create(pod_json(f"half-{number}", "4100m"))
        sandbox.in_phase(f"half-{number}", "Running")
    for number in range(5):
        sandbox.source.create(pod_json(f"large-{number}", 8))
    sandbox.source.create(pod_json("small", 2))
    sandbox.in_phase("small", "Running")
    sandbox.reason("large-4", "Insufficient cpu")
    assert len(sandbox.delegates()) == 7


def test_preemption_happens_in_one_target_only(sandbox):
    high = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=100)
    slow_to_stop = {"sandbox.berth.dev/stop-takes": "3s"}
    with ExitStack() as stack:
        for cluster in sandbox.clusters:
            stack.enter_context(cluster.having(high))
        for number in range(6):
            sandbox.source.create(pod_json(f"low-{number}", 8, slow_to_stop))
            sandbox.in_phase(f"low-{number}", "Running")
        histories = [target.history() for target in sandbox.targets]
        # The filter wait ends while the victim is still stopping.
        sandbox.source.create(
            pod_json("high", 8, {names.FILTER_WAIT: "1s"}, priorityClassName="urgent")
        )
        sandbox.in_phase("high", "Running")
    eventually(lambda: len(sandbox.delegates()) == 6)
    assert sorted((count(h, "ADDED"), count(h, "DELETED")) for h in histories) == [(0, 0), (1, 1)]
    (victim,) = eventually(
        lambda: [p for p in sandbox.source.pods() if p["status"]["phase"] == "Failed"]
    )
    assert condition(victim, "DisruptionTarget")["reason"] == "PreemptionByScheduler"


def test_scale_from_zero(sandbox):
    local, cloud = sandbox.targets
    history = cloud.history()
    with (
        setting(sandbox.source, target_path("target-2"), scaleUp=True, filterWait="1s"),
        extra_node(sandbox, local, "local-gpu", **{GPU: "1"}),
    ):
        time.sleep(0.2)
        for name in ("takes-the-local-gpu", "bursts"):
            sandbox.source.create(pod_json(name, containers=ONE_GPU))
            eventually(lambda name=name: sandbox.delegates(name))
        assert f"Insufficient {GPU}" in sandbox.reason("bursts", "It says")
        # The stand-in autoscaler, which takes longer than the filter wait.
        eventually(
            lambda: [
                p
                for p in cloud.pods()
                if condition(p, "PodScheduled").get("reason") == "Unschedulable"
            ]
        )
        time.sleep(3)
        with extra_node(sandbox, cloud, "cloud-gpu", **{GPU: "1"}):
            pod = sandbox.in_phase("bursts", "Running")
            assert pod["metadata"]["annotations"][names.PLACED_ON] == "target-2/cloud-gpu"
            assert count(history, "ADDED") == 1


def test_one_free_place_moves_one_stuck_pod(sandbox):
    local, cloud = sandbox.targets
    with setting(sandbox.source, target_path("target-2"), scaleUp=True, filterWait="1s"):
        time.sleep(0.2)
        history = cloud.history()
        sandbox.source.create(
            workload("apps/v1", "Deployment", "train", pod_json(containers=ONE_GPU), replicas=30)
        )
        eventually(lambda: len(cloud.pods()) == 30)
        time.sleep(3)
        assert (count(history, "ADDED"), count(history, "DELETED")) == (30, 0)
        with local.having(node_manifest("freed", {GPU: "1"})):
            eventually(
                lambda: [p for p in sandbox.source.pods() if p["status"]["phase"] == "Running"]
            )
            time.sleep(2)
            assert (count(history, "ADDED"), count(history, "DELETED"), len(local.pods())) == (
                30,
                1,
                1,
            )
            sandbox.source.kubectl("delete", "deployment/train")
            eventually(lambda: not sandbox.delegates())


def test_handed_over_pod_outlives_a_restart_of_both_daemons(sandbox):
    target = sandbox.targets[0]
    history = target.history()
    sandbox.source.create(pod_json(annotations=ONLY_FIRST | {names.HANDOVER: "by-hand"}))
    name = sandbox.delegate("pod")[1]["metadata"]["name"]
    with sandbox.killed("candidate-1", "proxy"):
        target.call(
            "POST",
            f"pods/{name}/binding",
            {"metadata": {"name": name}, "target": {"name": "node-2"}},
        )
    sandbox.in_phase("pod", "Running")
    assert count(history, "ADDED") == 1
    sandbox.await_links()


def test_each_device_goes_to_one_pod(sandbox):
    source, namespace = sandbox.source, sandbox.source.namespace
    claims = f"/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims"

    def allocated():
        return [
            (target.name, result["pool"], result["device"])
            for target in sandbox.targets
            for claim in target.get(claims)["items"]
            for result in claim["status"]
            .get("allocation", {})
            .get("devices", {})
            .get("results", [])
        ]

    def running():
        return [p["metadata"]["name"] for p in source.pods() if p["status"]["phase"] == "Running"]

    with ExitStack() as stack:
        for target in sandbox.targets:
            for manifest in device_objects(
                namespace, {"node-1": ["large", "large"], "node-3": ["large", "small"]}
            ):
                stack.enter_context(target.having(manifest))
        for number in range(9):
            source.create(pod_json(f"pod-{number}", **wanting_devices("large")))
        eventually(lambda: len(running()) == 6)
        eventually(
            lambda: (
                sum("cannot allocate all claims" in str(p["status"]) for p in source.pods()) == 3
            )
        )
        assert len(sandbox.delegates()) == len(allocated()) == len(set(allocated())) == 6

        first = running()[0]
        source.delete(f"pods/{first}")
        eventually(lambda: len(running()) == 6 and first not in running())
        source.create(pod_json("odd", **wanting_devices("odd")))
        sandbox.in_phase("odd", "Running")
        assert "does not judge the device selector" in handover_reason(sandbox, "odd")
        assert len(allocated()) == len(set(allocated())) == 7


def test_pod_whose_reserved_device_is_taken_by_a_local_pod_gets_another(sandbox):
    target = sandbox.targets[0]
    history = target.history()
    with ExitStack() as stack:
        for manifest in device_objects(
            target.namespace, {"node-1": ["large"], "node-2": ["large"]}
        ):
            stack.enter_context(target.having(manifest))
        with sandbox.killed("scheduler-target-1"):
            sandbox.source.create(pod_json(annotations=ONLY_FIRST, **wanting_devices("any")))
            reserved = sandbox.delegate("pod")[1]["metadata"]["annotations"][names.PINNED_TO]
            first = resource("scheduling.k8s.io/v1", "PriorityClass", "first", value=1)
            stack.enter_context(target.having(first))
            local = {"schedulerName": "default-scheduler", "priorityClassName": "first"}
            there = {"nodeSelector": {"kubernetes.io/hostname": reserved}}
            time.sleep(0.2)
            target.create(pod_json("local", **local | there | wanting_devices("any")))
            eventually(lambda: target.get("pods/local")["status"].get("resourceClaimStatuses"))
        sandbox.in_phase("pod", "Running")
        assert target.get("pods/local")["spec"]["nodeName"] == reserved
        assert sandbox.delegate("pod")[1]["spec"]["nodeName"] != reserved
        assert count(history, "ADDED") == 3
