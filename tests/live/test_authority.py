"""What a source can and cannot do in a target, and the fence around a leader's creates."""

import asyncio
import itertools
import json
import time
from datetime import UTC, datetime, timedelta
from resource import RLIMIT_DATA

import grpc
import pytest

from berth.api import names
from berth.kube.calls import NOT_SENT, REQUEST_TIMEOUT, Request, resource_path
from berth.kube.client import connect
from berth.link.v1 import link_pb2 as wire
from tests.support.builders import container, pod_json, resource
from tests.support.peers import HandSource, credentials_secret, link_authority
from tests.support.sandbox import eventually, target_path

ONLY_FIRST = {names.TARGETS: "target-1"}


def guest(sandbox, **validity):
    """Credentials of the source `guest`, which target-1 grants the test's namespace."""
    issued = link_authority(sandbox).issue("guest", client=True, **validity)
    sandbox.targets[0].create(resource(names.API_VERSION, "Source", "guest"))
    return issued


def test_another_source_touches_neither_delegates_nor_the_targets_own_pods(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    credentials = guest(sandbox)[1:]
    source.create(pod_json(annotations=ONLY_FIRST))
    uid = sandbox.in_phase("pod", "Running")["metadata"]["uid"]
    marks = sandbox.delegate("pod")[1]["metadata"]["annotations"]
    own = target.create(pod_json("own", nodeName="node-1"))["metadata"]["uid"]
    # It even claims to be the same cluster.
    with HandSource(sandbox, credentials, cluster=marks[names.LINK].partition("/")[0]) as hand:
        kinds = [next(hand.messages).WhichOneof("kind") for _ in range(2)]
        assert kinds == ["welcome", "inventory_end"]
        for name, pod_uid in (("pod", uid), ("own", own)):
            attempt = {"pod_uid": pod_uid, "number": int(marks[names.ATTEMPT])}
            for kind in ("commit", "settle", "withdrawal"):
                hand.send(**{kind: attempt})
            hand.send(deletion={"attempt": attempt})
            hand.send(inquiry={"attempt": attempt, "namespace": source.namespace, "pod_name": name})
            report = hand.next("report")
            assert (report.state, report.status) == (wire.DELEGATE_STATE_ABSENT, b"")
        assert "is not granted" in hand.offer("stray", namespace="default").refusal.reason

        target.delete(f"/apis/{names.API_VERSION}/namespaces/{source.namespace}/sources/guest")
        with pytest.raises(grpc.RpcError) as revoked:
            hand.next("room")
            hand.next("room")
    assert revoked.value.code() is grpc.StatusCode.PERMISSION_DENIED
    assert ["deletionTimestamp" in pod["metadata"] for pod in target.pods()] == [False, False]


def test_certificate_ends_its_stream_when_it_expires_and_then_opens_none(sandbox):
    source = sandbox.source
    issued = guest(sandbox, validity=timedelta(seconds=4), now=datetime.now(UTC))
    with HandSource(sandbox, issued[1:]) as hand, pytest.raises(grpc.RpcError) as ended:
        hand.next("room")
    assert ended.value.code() is grpc.StatusCode.UNAUTHENTICATED
    time.sleep(1)
    with HandSource(sandbox, issued[1:]) as hand, pytest.raises(grpc.RpcError) as refused:
        hand.next("welcome")
    assert refused.value.code() is grpc.StatusCode.UNAVAILABLE

    spec = source.get(target_path("target-1"))["spec"] | {"credentialsSecret": "old"}
    source.create(credentials_secret("old", issued, source.namespace))
    path = f"/apis/{names.API_VERSION}/namespaces/{source.namespace}/targets/old"
    source.create(resource(names.API_VERSION, "Target", "old", spec=spec))
    eventually(lambda: "the certificate expired on" in str(source.get(path).get("status")))
    source.delete(path)
    eventually(lambda: not source.get(f"/api/v1/nodes/berth-old.{source.namespace}"))


def test_quota_holds_pods_back_until_one_ends(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    target.create(resource(names.API_VERSION, "Source", "source", spec={"quota": {"cpu": 1}}))
    source.create(pod_json("first", 1, ONLY_FIRST))
    sandbox.in_phase("first", "Running")
    source.create(pod_json("second", 1, ONLY_FIRST))
    sandbox.reason("second", "target-1: the source's quota of cpu is 1, with 1 in use")
    source.delete("pods/first")
    sandbox.in_phase("second", "Running")
    target.delete(f"/apis/{names.API_VERSION}/namespaces/{source.namespace}/sources/source")


def fenced_create(sandbox, may_act):
    target = sandbox.targets[0]
    request = Request("POST", resource_path("pods", target.namespace), pod_json(), fenced=True)

    async def send():
        async with connect("test", sandbox.folder.kubeconfig, target.name) as client:
            return await client.fenced_by(may_act).send(request)

    return asyncio.run(send())


def test_create_is_held_back_if_the_lease_runs_out_while_it_is_under_way(sandbox):
    assert fenced_create(sandbox, iter((True, False)).__next__).code == NOT_SENT
    assert not sandbox.targets[0].pods()
    assert fenced_create(sandbox, lambda: True).ok


@pytest.mark.slow
def test_create_fails_if_its_sender_pauses_just_after_the_last_check(sandbox, monkeypatch):
    # Only the server's deadline is left to stop it.
    monkeypatch.setattr("berth.kube.client._GO_AHEAD_SECONDS", 60)
    monkeypatch.setattr("berth.kube.client._TIMEOUT", None)
    pauses = iter((0, REQUEST_TIMEOUT + 1))
    reply = fenced_create(sandbox, lambda: not time.sleep(next(pauses)))
    assert reply.code != NOT_SENT and not reply.ok
    time.sleep(2)
    assert not sandbox.targets[0].pods()


def huge_offer(sandbox, number):
    variables = [{"name": f"v{n}"} for n in range(50_000)]
    spec = {"containers": [container(f"c{number}", {"cpu": "999"}, env=variables)]}
    offer = {
        "attempt": {"pod_uid": f"huge-{number}", "number": 1},
        "namespace": sandbox.source.namespace,
        "pod_name": "huge",
        "template": json.dumps({"spec": spec}).encode(),
        "template_id": number,
    }
    return [wire.ProxyMessage(offer=offer)]


@pytest.mark.slow
def test_floods_under_a_memory_cap(sandbox):
    credentials, process = guest(sandbox)[1:], sandbox.folder.process("candidate-1")
    limits, before = process.rlimit(RLIMIT_DATA), process.memory_info()
    process.rlimit(RLIMIT_DATA, (before.data + 512 * 2**20, limits[1]))
    try:
        too_much = {
            "larger than max": [wire.ProxyMessage(offer={"template": b" " * 9 * 2**20})],
            "more than 65536 messages": [wire.ProxyMessage()] * 3_000_000,
        }
        for reason, messages in too_much.items():
            with HandSource(sandbox, credentials) as hand, pytest.raises(grpc.RpcError) as ended:
                hand.send_batch(messages)
                hand.next("room")
            assert ended.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
            assert reason in ended.value.details()

        with HandSource(sandbox, credentials) as large, HandSource(sandbox, credentials) as deaf:
            for number in range(300):
                large.send_batch(huge_offer(sandbox, number))
            for _ in range(40):
                deaf.send_batch([wire.ProxyMessage(offer={"namespace": "no"})] * 50_000)
            sandbox.source.create(pod_json(annotations=ONLY_FIRST))
            sandbox.in_phase("pod", "Running")
            reasons = [large.next("answer").refusal.reason for _ in range(300)]
            assert any("await their dry run" in reason for reason in reasons)
            answers = (m for m in deaf.messages if m.HasField("answer"))
            assert len(list(itertools.islice(answers, 100_000))) == 100_000
        print(f"grew by {(process.memory_info().rss - before.rss) >> 20} MiB")
    finally:
        process.rlimit(RLIMIT_DATA, limits)
