"""Targets, Sources and virtual nodes, changed while Berth runs."""

from pathlib import Path

import grpc
import pytest

from berth.api import names
from berth.net.pki import Authority
from tests.support.builders import pod_json, resource
from tests.support.peers import HandSource, credentials_secret, link_credentials, silent_target
from tests.support.sandbox import eventually, target_path

CLUSTER_SOURCE = f"/apis/{names.API_VERSION}/clustersources/source"


def test_target_shows_capacity_and_its_node_offers_none(sandbox):
    path = target_path("target-2")
    # It lags by some seconds, and other tests add and remove nodes.
    eventually(lambda: sandbox.source.get(path)["status"]["nodes"] == 3)
    status = sandbox.source.get(path)["status"]
    assert (status["allocatable"]["cpu"], status["allocatable"]["memory"]) == ("24", "96Gi")
    node = sandbox.source.get(f"/api/v1/nodes/{status['virtualNode']}")
    assert set(node["status"]["allocatable"].values()) == {"0"}
    assert {"key": names.VIRTUAL_NODE, "effect": "NoSchedule"} in node["spec"]["taints"]


def test_deleted_virtual_node_returns_and_a_cordoned_one_takes_no_pods(sandbox):
    source, path = sandbox.source, "/api/v1/nodes/berth-target-1"
    source.delete(path)
    eventually(lambda: source.get(path))
    source.kubectl("cordon", "berth-target-1")
    source.create(pod_json(annotations={names.TARGETS: "target-1"}))
    sandbox.reason("pod", "target-1: its virtual node is cordoned")
    source.kubectl("uncordon", "berth-target-1")
    sandbox.in_phase("pod", "Running")


def test_namespaced_target_is_picked_up_and_its_node_outlives_its_pods(sandbox):
    source, namespace = sandbox.source, sandbox.source.namespace
    path = f"/apis/{names.API_VERSION}/namespaces/{namespace}/targets/own"
    node = f"/api/v1/nodes/berth-own.{namespace}"
    source.create(pod_json(annotations={names.TARGETS: "own"}))
    sandbox.reason("pod", "own: no such Target or ClusterTarget")

    # The proxy's namespace has a Secret of this name, which a Target must not use.
    spec = source.get(target_path("target-2"))["spec"]
    source.create(resource(names.API_VERSION, "Target", "own", spec=spec))
    sandbox.reason("pod", f"Secret {namespace}/target-2")
    source.create(credentials_secret("target-2", link_credentials(sandbox, "target-2"), namespace))
    assert sandbox.in_phase("pod", "Running")["metadata"]["annotations"][
        names.PLACED_ON
    ].startswith("own/")

    stranger = source.create(
        pod_json("stranger", annotations={names.TARGETS: "own"}, meta={"namespace": "default"})
    )
    stranger_path = f"/api/v1/namespaces/default/pods/{stranger['metadata']['name']}"
    eventually(lambda: "own: no such Target" in str(source.get(stranger_path)["status"]))
    source.delete(stranger_path)

    source.delete(path)
    source.create(pod_json("late", annotations={names.TARGETS: "own"}))
    sandbox.reason("late", "own: no such Target")
    assert source.get(node)
    source.delete("pods/pod")
    eventually(lambda: not source.get(node))
    assert not sandbox.delegates()


def test_silent_target_holds_up_nobody(sandbox):
    with silent_target(sandbox):
        for number in range(5):
            sandbox.source.create(pod_json(f"pod-{number}", annotations={names.FILTER_WAIT: "1h"}))
        for number in range(5):
            sandbox.in_phase(f"pod-{number}", "Running")


def test_sources_decide_who_may_place_where(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    only_first = {names.TARGETS: "target-1"}
    own = resource(names.API_VERSION, "Source", "source")
    try:
        target.patch(CLUSTER_SOURCE, {"spec": {"namespaces": ["other-*"]}})
        source.create(pod_json(annotations=only_first))
        sandbox.reason("pod", f"namespace '{source.namespace}' is not granted to source 'source'")
        target.create(own)
        sandbox.in_phase("pod", "Running")

        target.delete(f"/apis/{names.API_VERSION}/namespaces/{source.namespace}/sources/source")
        target.delete(CLUSTER_SOURCE)
        eventually(
            lambda: (
                "no Source or ClusterSource named 'source'" in sandbox.link("target-1")["message"]
            )
        )
        assert "deletionTimestamp" not in sandbox.delegate("pod")[1]["metadata"]
    finally:
        target.request("DELETE", CLUSTER_SOURCE)
        wide = resource(names.API_VERSION, "ClusterSource", "source", spec={"namespaces": ["*"]})
        target.create(wide, namespaced=False)
    sandbox.await_links()


@pytest.mark.parametrize("kind", ["plaintext", "no certificate", "foreign certificate"])
def test_only_mutual_tls_gets_in(sandbox, kind):
    credentials = {
        "plaintext": "plaintext",
        "no certificate": (None, None),
        "foreign certificate": Authority.create("foreign").issue("source", client=True)[1:],
    }[kind]
    with HandSource(sandbox, credentials) as stranger, pytest.raises(grpc.RpcError) as refused:
        stranger.next("welcome")
    assert refused.value.code() is grpc.StatusCode.UNAVAILABLE


def test_other_protocol_version_is_told_so(sandbox):
    with HandSource(sandbox, version=99) as future, pytest.raises(grpc.RpcError) as refused:
        future.next("welcome")
    assert refused.value.details() == "the candidate speaks protocol 1, not 99"


BAD_OFFERS = {
    "system namespace": ({"namespace": "kube-system"}, "is not granted"),
    "Berth's namespace": ({"namespace": "berth-system"}, "is not granted"),
    "path in the namespace": ({"namespace": "default/../kube-system"}, "is not granted"),
    "not JSON": ({"template": b"\xff"}, "the offer is not a pod"),
    "too large": ({"template": b" " * (2**20 + 1)}, "larger than the limit"),
    "too deep": ({"template": b'{"spec":{"a":' + b"[" * 100_000}, "the offer is not a pod"),
    "unknown field": ({"template": b'{"spec":{"future":1}}'}, 'unknown field "spec.future"'),
    "system priority": ({"template": b'{"spec":{"priorityClassName":"system-x"}}'}, "priorities"),
}


def test_bad_offers_are_refused_and_the_stream_goes_on(sandbox):
    with HandSource(sandbox) as hand:
        for name, (fields, reason) in BAD_OFFERS.items():
            assert reason in hand.offer("bad", **fields).refusal.reason, name
        assert hand.offer("good").reservation.node == "node-1"


def test_examples_are_valid(sandbox):
    examples = Path(__file__).parents[2] / "config" / "examples"
    for cluster, side in ((sandbox.source, "source"), (sandbox.targets[0], "target")):
        file = examples / f"{side}-cluster.yaml"
        applied = cluster.kubectl("apply", "--dry-run=server", "-n=default", "-f", file)
        assert applied.count("created") == 2
