"""Every no has a reason, and a waiting pod goes as soon as the reason does."""

from berth.api import names
from berthctl.sandbox.nodes import node_manifest
from tests.support.builders import container, pod_json, resource
from tests.support.sandbox import eventually

ONLY_FIRST = {names.TARGETS: "target-1"}
NODE_1 = {"kubernetes.io/hostname": "node-1"}


def test_each_target_gives_its_own_reason(sandbox):
    first, _ = sandbox.targets
    with first.having(
        node_manifest("gpu", labels={"pool": "gpu"}) | {"spec": {"unschedulable": True}}
    ):
        sandbox.source.create(pod_json(nodeSelector={"pool": "gpu"}))
        selector = "3 node(s) didn't match Pod's node affinity/selector"
        expected = (
            f"0/2 targets are available. target-1: 0/4 nodes are available: {selector}, "
            f"1 node(s) were unschedulable. target-2: 0/3 nodes are available: {selector}."
        )
        assert sandbox.reason("pod") == expected
        eventually(lambda: ("FailedScheduling", expected) in sandbox.source.events("pod"))
        assert expected in sandbox.source.kubectl("describe", "pod/pod")
        first.kubectl("uncordon", "gpu")
        sandbox.in_phase("pod", "Running")
        eventually(lambda: ("Scheduled", "Placed on target-1/gpu") in sandbox.source.events("pod"))
        sandbox.source.delete("pods/pod")
        eventually(lambda: not first.pods())


def test_freed_room_goes_to_the_higher_priority(sandbox):
    source = sandbox.source
    high = resource(
        "scheduling.k8s.io/v1", "PriorityClass", "high", value=100, preemptionPolicy="Never"
    )
    with source.having(high), sandbox.targets[0].having(high | {"value": 5}):
        source.create(pod_json("holder", 8, ONLY_FIRST, nodeSelector=NODE_1))
        sandbox.in_phase("holder", "Running")
        source.create(pod_json("early", 8, ONLY_FIRST, nodeSelector=NODE_1))
        source.create(
            pod_json("urgent", 8, ONLY_FIRST, nodeSelector=NODE_1, priorityClassName="high")
        )
        for name in ("early", "urgent"):
            assert "target-2: not in berth.dev/targets" in sandbox.reason(
                name, "1 Insufficient cpu"
            )
        source.delete("pods/holder")
        sandbox.in_phase("urgent", "Running")
        assert sandbox.delegate("urgent")[1]["spec"]["priority"] == 5
        assert not sandbox.delegates("early")


def test_bad_annotation_holds_only_its_own_pod_until_mended(sandbox):
    source = sandbox.source
    source.create(pod_json("bad", annotations={names.FILTER_WAIT: "soon"}))
    source.create(pod_json("good"))
    sandbox.in_phase("good", "Running")
    assert sandbox.reason("bad").startswith("annotation berth.dev/filter-wait: 'soon' is not")
    source.kubectl("annotate", "--overwrite", "pod/bad", f"{names.FILTER_WAIT}=5s")
    sandbox.in_phase("bad", "Running")


def test_missing_service_account_is_named_and_waited_for(sandbox):
    account = resource("v1", "ServiceAccount", "robot")
    kept_here = {"name": "robot", "annotations": {names.FOLLOW: "false"}}
    sandbox.source.create(account | {"metadata": kept_here})
    sandbox.source.create(pod_json(serviceAccountName="robot"))
    assert sandbox.reason("pod").count('serviceaccount "robot" not found') == 2
    sandbox.targets[1].create(account)
    assert sandbox.in_phase("pod", "Running")["spec"]["nodeName"] == "berth-target-2"


def test_gated_pod_waits_for_its_gate(sandbox):
    sandbox.source.create(pod_json("gated", schedulingGates=[{"name": "example.com/hold"}]))
    sandbox.source.create(pod_json("later"))
    sandbox.in_phase("later", "Running")
    assert not sandbox.delegates("gated")
    sandbox.source.patch("pods/gated", {"spec": {"schedulingGates": None}})
    sandbox.in_phase("gated", "Running")


def test_burst_fills_host_ports_exactly(sandbox):
    ported = [container(ports=[{"containerPort": 80, "hostPort": 8080}])]
    for number in range(8):
        sandbox.source.create(pod_json(f"pod-{number}", containers=ported))
    eventually(lambda: len(sandbox.delegates()) == 6)
    eventually(
        lambda: sum("free ports" in str(pod["status"]) for pod in sandbox.source.pods()) == 2
    )
    assert len({(t.name, d["spec"]["nodeName"]) for t, d in sandbox.delegates()}) == 6
