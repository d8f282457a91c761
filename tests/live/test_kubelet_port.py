"""The guards of the proxy's kubelet port. tests/e2e has the streams themselves."""

import pytest
import requests

from berth.api import names
from berth.link.v1 import link_pb2 as wire
from berth.net.pki import Authority
from tests.support.builders import pod_json, resource
from tests.support.peers import HandSource, silent_target
from tests.support.sandbox import condition, eventually, target_path

RBAC = "rbac.authorization.k8s.io"
# Simulated nodes have no address, so this is how far a request gets that Berth lets through.
THROUGH = "target target-1: no preferred addresses found"


def test_callers_are_checked_as_a_kubelet_checks_them(sandbox, tmp_path):
    source, home = sandbox.source, sandbox.folder.state / "source"
    source.create(pod_json(annotations={names.TARGETS: "target-1"}))
    container = sandbox.in_phase("pod", "Running")["spec"]["containers"][0]["name"]
    node = "/api/v1/nodes/berth-target-1"
    eventually(lambda: condition(source.get(node), "LogsAndExec").get("status") == "True")
    status = source.get(node)["status"]
    assert status["addresses"] == [{"type": "InternalIP", "address": "127.0.0.1"}]
    server = f"https://127.0.0.1:{status['daemonEndpoints']['kubeletEndpoint']['Port']}"
    assert THROUGH in source.request("GET", "pods/pod/log").text

    def call(token=None, issuer=None, endpoint="containerLogs", pod="pod"):
        with requests.Session() as http:
            http.trust_env, http.verify = False, str(home / "ca.crt")
            http.headers["Upgrade"] = "SPDY/3.1"
            if token:
                http.headers["Authorization"] = f"Bearer {token}"
            if issuer:
                issuer.issue("reader", client=True).write(tmp_path)
                http.cert = (tmp_path / "tls.crt", tmp_path / "tls.key")
            got = http.get(f"{server}/{endpoint}/{source.namespace}/{pod}/{container}", timeout=20)
        return THROUGH if THROUGH in got.text else got.status_code

    token = source.call("POST", "serviceaccounts/default/token", {"spec": {}})["status"]["token"]
    authority = Authority.load((home / "ca.crt").read_bytes(), (home / "ca.key").read_bytes())
    assert [call(), call("wrong"), call(token), call(issuer=authority)] == [401, 401, 403, 403]
    with pytest.raises(requests.ConnectionError):
        call(issuer=Authority.create("source sandbox"))

    rule = {"apiGroups": [""], "resources": ["nodes/proxy"], "verbs": ["get"]}
    role = resource(
        f"{RBAC}/v1", "ClusterRole", "reader", rules=[rule | {"resourceNames": ["berth-target-1"]}]
    )
    binding = resource(
        f"{RBAC}/v1",
        "ClusterRoleBinding",
        "reader",
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "reader"},
        subjects=[
            {"kind": "User", "name": "reader"},
            {"kind": "Group", "name": f"system:serviceaccounts:{source.namespace}"},
        ],
    )
    with source.having(role), source.having(binding):
        eventually(lambda: call(token) == THROUGH)
        assert call(issuer=authority) == THROUGH
        assert [call(token, endpoint="exec"), call(token, pod="unknown")] == [403, 403]


def test_old_candidate_is_linked_and_says_what_it_lacks(sandbox):
    with silent_target(sandbox):
        state = condition(sandbox.source.get(target_path("silent")), "LogsAndExec")
        assert (state["status"], state["reason"]) == ("False", "OldCandidate")
        sandbox.source.create(pod_json(nodeName="berth-silent"))
        eventually(lambda: "too old" in sandbox.source.request("GET", "pods/pod/log").text)
        sandbox.source.patch("pods/pod/status", {"status": {"phase": "Failed"}})
        sandbox.source.delete("pods/pod", gracePeriodSeconds=0)


def test_nothing_passes_after_a_refused_upgrade(sandbox):
    with HandSource(sandbox) as hand:
        session, attempt = hand.next("welcome").session, hand.offer("pod").attempt
        hand.send(commit=attempt)
        hand.next("report")
        request = wire.TunnelRequest(
            session=session, attempt=attempt, subresource="exec", upgrade="spdy/3.1"
        )
        request.parameters.add(name="stdout", value=b"1")
        more = wire.TunnelFrame(data=b"GET /version HTTP/1.1\r\nHost: x\r\n\r\n")
        (answer,) = hand.tunnel(wire.TunnelFrame(request=request), more)
        assert "no preferred addresses found" in answer.response.reason
        hand.send(deletion=wire.Deletion(attempt=attempt))
        eventually(lambda: not sandbox.delegates())
