"""The election webhook and Admiralty's workloads, on real API servers."""

import base64
import json
import socket
import ssl
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from berth.api import admiralty, names
from berth.net.pki import Authority
from berthctl.sandbox.control_plane import LOOPBACK, free_port
from proxy.webhook.certificate import CONFIGURATION, SECRET
from tests.support.builders import pod_json, workload
from tests.support.peers import webhook
from tests.support.sandbox import eventually, target_path

HOOKS = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{CONFIGURATION}"
SECRET_PATH = f"/api/v1/namespaces/berth-system/secrets/{SECRET}"
ASKS = {names.ELECT: ""}


def plain(name="pod", **fields):
    return pod_json(name, **{"schedulerName": "default-scheduler"} | fields)


def outcome(source, annotations=ASKS, **fields):
    """The pod's scheduler, or why it is refused."""
    pod = plain(annotations=annotations, **fields)
    reply = source.request("POST", "pods", pod, dryRun="All").json()
    return reply.get("message") or reply["spec"]["schedulerName"]


def label_namespace(source, labels, expected="berth-proxy"):
    source.patch(f"/api/v1/namespaces/{source.namespace}", {"metadata": {"labels": labels}})
    eventually(lambda: outcome(source) == expected)


@pytest.fixture
def source(sandbox):
    label_namespace(sandbox.source, {names.ENABLED: "true"})
    return sandbox.source


def test_only_enabled_namespaces_elect(sandbox):
    assert outcome(sandbox.source) == "default-scheduler"
    label_namespace(sandbox.source, {"multicluster-scheduler": "enabled"})
    label_namespace(sandbox.source, {names.ENABLED: "false"}, "default-scheduler")


def test_what_a_pod_says_is_kept_or_refused(source):
    assert outcome(source, {"Berth.dev/Elect": " Yes"}) == "berth-proxy"
    assert outcome(source, {}, labels=ASKS) == "berth-proxy"
    assert outcome(source, {names.ELECT: "no"}, labels=ASKS) == "default-scheduler"
    assert "spec.nodeName would keep the pod here" in outcome(source, nodeName="n")
    own = plain(annotations=ASKS, schedulerName="volcano")
    reply = source.request("POST", "pods", own, dryRun="All")
    assert reply.json()["metadata"]["annotations"] == ASKS | {names.HANDOVER: "volcano"}
    assert "handed over to the scheduler volcano" in reply.headers["Warning"]


ADDS_ELECT = [{"op": "add", "path": "/metadata/annotations", "value": ASKS}]


@pytest.mark.parametrize("name", ["a-early", "zzz-late"])
def test_another_webhook_adds_the_annotation(source, name):
    with webhook(source, lambda _: None, patch=ADDS_ELECT, name=name):
        assert outcome(source, {}) == "berth-proxy"


def test_an_annotation_that_comes_after_the_last_call_refuses_the_pod(source):
    with webhook(source, lambda _: None, patch=ADDS_ELECT, name="z" * 20):
        assert "after Berth's webhook had had its turn" in outcome(source, {})


def test_it_is_called_again_after_a_later_webhook(source):
    sets_scheduler = [{"op": "add", "path": "/spec/schedulerName", "value": "volcano"}]
    with webhook(source, lambda _: None, patch=sets_scheduler, name="z" * 20):
        pod = source.call("POST", "pods", plain(annotations=ASKS), dryRun="All")
    assert pod["spec"]["schedulerName"] == "berth-proxy"
    assert pod["metadata"]["annotations"][names.HANDOVER] == "volcano"


def test_while_it_is_down_only_pods_that_ask_are_refused(sandbox, source):
    before = source.get(SECRET_PATH)["data"]
    with sandbox.killed("proxy"):
        for asks in (ASKS, {admiralty.ELECT: ""}):
            assert 'failed calling webhook "elect.berth.dev"' in outcome(source, asks)
        for other in ({}, {"a": "b"}, {names.ELECT: " False", admiralty.ELECT: ""}):
            assert outcome(source, other) == "default-scheduler"
        assert outcome(source, labels={names.SOURCE: "a"}) == "default-scheduler"
        assert outcome(source, schedulerName="berth-proxy") == "berth-proxy"
    assert outcome(source) == "berth-proxy"
    assert source.get(SECRET_PATH)["data"] == before
    sandbox.await_links()


def bundles(source):
    return {hook["clientConfig"].get("caBundle") for hook in source.get(HOOKS)["webhooks"]}


def test_a_wiped_bundle_and_a_deleted_secret_come_back(source):
    secret, hooks = source.get(SECRET_PATH), source.get(HOOKS)
    for hook in hooks["webhooks"]:
        del hook["clientConfig"]["caBundle"]
    source.call("PUT", HOOKS, hooks)
    eventually(lambda: bundles(source) == {secret["data"]["ca.crt"]})
    source.delete(SECRET_PATH)
    assert eventually(lambda: source.get(SECRET_PATH))["data"] == secret["data"]
    eventually(lambda: outcome(source) == "berth-proxy")


REPLICA = """
import asyncio, sys
from berth.kube.client import connect
from proxy.webhook.server import serve_webhook

async def main():
    async with connect("replica", sys.argv[1]) as client:
        await serve_webhook(client, sys.argv[2], "berth-system", ["berth-proxy"], asyncio.Event())

asyncio.run(main())
"""


@contextmanager
def second_replica(sandbox):
    port, kubeconfig = free_port(), sandbox.folder.state / "source" / "berth-proxy.kubeconfig"
    process = subprocess.Popen([sys.executable, "-c", REPLICA, kubeconfig, f"{LOOPBACK}:{port}"])

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    try:
        eventually(listens)
        yield port
    finally:
        process.kill()
        process.wait()


def served(source, port):
    """What a new connection gets, checked as an API server would."""
    context = ssl.create_default_context(cadata=base64.b64decode(min(bundles(source))).decode())
    with (
        socket.create_connection((LOOPBACK, port), 10) as raw,
        context.wrap_socket(raw, server_hostname=LOOPBACK) as connection,
    ):
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(True)).encode()


def issued(age):
    then = datetime.now(UTC) - age
    return Authority.create("aged", now=then).issue("aged", hosts=[LOOPBACK], now=then)


def test_two_replicas_renew_without_a_failed_call(sandbox, source):
    def stored():
        return {k: base64.b64decode(v) for k, v in source.get(SECRET_PATH)["data"].items()}

    def store(data):
        encoded = {key: base64.b64encode(content).decode() for key, content in data.items()}
        source.patch(SECRET_PATH, {"data": encoded})

    def both_serve(certificate):
        eventually(lambda: {served(source, port) for port in ports} == {certificate})

    def keep_calling():
        while not done.is_set():
            outcomes[outcome(source)] += 1

    old, successor = issued(timedelta(days=300)), issued(timedelta(hours=2))
    outcomes, done = Counter(), threading.Event()
    caller = threading.Thread(target=keep_calling)
    with second_replica(sandbox) as port:
        ports = [port, sandbox.folder.port("proxy")]
        both_serve(stored()["tls.crt"])
        caller.start()
        try:
            store({"ca.crt": stored()["ca.crt"] + old.ca + successor.ca})
            eventually(lambda: bundles(source) == {source.get(SECRET_PATH)["data"]["ca.crt"]})
            # As if ten months had passed, and then two hours.
            store({"tls.crt": old.certificate, "tls.key": old.key})
            eventually(lambda: "next.crt" in stored())
            both_serve(old.certificate)
            assert bundles(source) == {source.get(SECRET_PATH)["data"]["ca.crt"]}
            store({"next.crt": successor.certificate, "next.key": successor.key})
            both_serve(successor.certificate)
        finally:
            done.set()
            caller.join()
    assert "next.crt" not in stored()
    assert list(outcomes) == ["berth-proxy"]


@contextmanager
def regions(sandbox):
    def label(number, region):
        name = f"target-{number}"
        sandbox.source.patch(target_path(name), {"metadata": {"labels": {"region": region}}})
        node = f"/api/v1/nodes/berth-{name}"
        eventually(lambda: sandbox.source.get(node)["metadata"]["labels"].get("region") == region)

    try:
        label(1, "eu")
        label(2, "us")
        yield
    finally:
        label(1, None)
        label(2, None)


def test_workloads_written_for_admiralty_run(sandbox):
    source = sandbox.source
    label_namespace(source, {"multicluster-scheduler": "enabled"})
    flags = (admiralty.ELECT, admiralty.NO_RESERVATION, admiralty.CONSTRAINTS_FROM_SPEC)
    named = {f"{admiralty.PREFIX}cluster-target-name": "target-2"}
    for name in ("web-a", "web-b"):
        pinned = plain(name, annotations=dict.fromkeys(flags, ""), nodeSelector=named)
        pinned["metadata"]["labels"] = {"app": "web"}
        source.create(pinned)
        sandbox.in_phase(name, "Running")
        target, delegate = sandbox.delegate(name)
        assert target.name == "target-2"
        assert names.HANDOVER_REASON in delegate["metadata"]["annotations"]

    spread = {"maxSkew": 1, "topologyKey": "region", "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "web"}}
    constraints = json.dumps({"topologySpreadConstraints": [spread]})
    source.create(plain("held", annotations={admiralty.ELECT: "", admiralty.CONSTRAINTS: "a: b"}))
    sandbox.reason("held", "proxy-pod-scheduling-constraints: unknown field a")
    template = plain(annotations={admiralty.ELECT: "", admiralty.CONSTRAINTS: constraints})
    with regions(sandbox):
        source.create(workload("apps/v1", "Deployment", "web", template, replicas=18))
        eventually(lambda: len(sandbox.delegates()) == 20)
    counts = Counter(target.name for target, _ in sandbox.delegates())
    assert counts == {"target-1": 10, "target-2": 10}
