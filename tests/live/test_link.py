"""`berthctl link` and `unlink`, for one namespace of the shared sandbox."""

import json

import pytest

from berth.api import names
from berth.link.credentials import encode
from berth.net import pki
from tests.support.builders import pod_json, resource
from tests.support.commands import run_in
from tests.support.linking import (
    API,
    OWN_SECRETS,
    candidate_endpoint,
    files_of,
    leftovers,
    proxy_endpoint,
    ready,
    refusal,
    run,
)
from tests.support.sandbox import eventually

ONLY_OWN = {names.TARGETS: "own"}


@pytest.fixture
def own(sandbox):
    """The options that name the link `own` of the test's namespace."""
    options = ("-n", sandbox.source.namespace, "--target-name=own")
    yield options
    if leftovers(sandbox, f"{sandbox.source.namespace}/own"):
        sandbox.source.delete("pods")
        run(sandbox, "unlink", *options)


def doctor(sandbox, context="source"):
    return run_in(sandbox, "doctor", "-n", sandbox.source.namespace, context=context).stdout


def own_target(sandbox):
    return f"{API}/namespaces/{sandbox.source.namespace}/targets/own"


@pytest.mark.parametrize("dialer", [pytest.param("proxy", marks=pytest.mark.slow), "candidate"])
def test_link_places_a_pod_and_unlink_waits_for_it(sandbox, own, dialer):
    source, key = sandbox.source, f"{sandbox.source.namespace}/own"
    if dialer == "proxy":
        way = [f"--endpoint={candidate_endpoint(sandbox)}"]
    else:
        way = ["--dials-in", f"--endpoint={proxy_endpoint(sandbox)}"]
    assert f"Target {key} is Ready" in run(sandbox, "link", *own, *way).stdout
    source.create(pod_json(annotations=ONLY_OWN))
    sandbox.in_phase("pod", "Running")
    assert sandbox.delegate("pod")[1]["metadata"]["labels"][names.SOURCE] == (
        f"source-{source.namespace}"
    )

    assert f"keeps its link for the pod {source.namespace}/pod" in refusal(sandbox, "unlink", *own)
    assert not source.get(own_target(sandbox))
    said = run_in(sandbox, "status", "-n", source.namespace).stdout
    assert f"Target {key}: it is deleted, but still has 1 pod: delete" in said
    if dialer == "proxy":
        assert f"Target {key}: it is deleted" in doctor(sandbox)
    source.delete("pods/pod")
    if dialer == "proxy":
        eventually(lambda: f"Target {key}: it is gone, but not its Secret" in doctor(sandbox))
    run(sandbox, "unlink", *own)
    assert not sandbox.delegates()
    assert not leftovers(sandbox, key)
    assert not source.get(f"{OWN_SECRETS}/{names.PROXY_LINK}")


@pytest.mark.slow
def test_a_repeat_keeps_edits_and_mends_an_expired_certificate(sandbox, own):
    source, target = sandbox.source, sandbox.targets[0]
    grant = f"{API}/namespaces/{target.namespace}/sources/source-{source.namespace}"
    run(sandbox, "link", *own, f"--endpoint={candidate_endpoint(sandbox)}")
    source.patch(own_target(sandbox), {"spec": {"filterWait": "7s"}})
    target.patch(grant, {"spec": {"alwaysHandover": True}})
    *objects, _ = run(sandbox, "link", *own).stdout.splitlines()
    assert [line.split()[-1] for line in objects] == ["unchanged"] * 6

    stored = files_of(target, f"{OWN_SECRETS}/{names.CANDIDATE_LINK}")
    old = pki.Authority.load(stored["ca.crt"], stored["ca.key"]).issue(
        f"source-{source.namespace}", client=True, validity=-pki.BACKDATING / 2
    )
    source.patch("secrets/own", {"data": encode({"tls.crt": old.certificate, "tls.key": old.key})})
    target.delete(grant)
    eventually(lambda: "certificate expired on" in ready(source, own_target(sandbox))["message"])
    assert "failover is due in" in run_in(sandbox, "status", "-n", source.namespace).stdout
    assert "is Ready" in run(sandbox, "link", *own).stdout
    assert source.get(own_target(sandbox))["spec"]["filterWait"] == "7s"


@pytest.mark.slow
def test_what_is_someone_else_s_is_refused_before_any_write(sandbox, own):
    source = sandbox.source
    way = f"--endpoint={candidate_endpoint(sandbox)}"
    assert refusal(sandbox, "link", *own, way, "--source-name=source") == (
        "error: context target-1: ClusterSource source exists, and belongs to another link; "
        "choose another --source-name"
    )
    theirs = source.create(resource("v1", "Secret", "own", stringData={"password": "x"}))
    assert "/own exists, and was not made by berthctl link" in refusal(sandbox, "link", *own, way)
    assert not leftovers(sandbox, f"{source.namespace}/own")
    assert "no such link" in run(sandbox, "unlink", *own).stdout
    assert source.get("secrets/own") == theirs


@pytest.mark.slow
def test_each_mistake_gives_one_line(sandbox, own, tmp_path):
    config = json.loads(sandbox.folder.kubeconfig.read_text())
    token = sandbox.targets[0].call("POST", "serviceaccounts/default/token", {"spec": {}})
    for user in config["users"]:
        if user["name"] == "target-1":
            user["user"] = {"token": token["status"]["token"]}
    (weak := tmp_path / "weak").write_text(json.dumps(config))
    old = pki.Authority.create("old", validity=-pki.BACKDATING / 2)
    (tmp_path / "ca.crt").write_bytes(old.certificate)
    (tmp_path / "ca.key").write_bytes(old.key)
    closed = "--endpoint=127.0.0.1:1", "--timeout=2s"
    mistakes = {
        "no context named 'nope'": ["--target=nope"],
        "context target-2: the chart berth-proxy is not installed": ["--source=target-2"],
        "context source: there is no namespace nope": ["-n", "nope"],
        'cannot get resource "clusterrolebindings"': [f"--kubeconfig={weak}"],
        "the certificate expired on": [
            f"--ca-cert={tmp_path}/ca.crt",
            f"--ca-key={tmp_path}/ca.key",
        ],
        "not Ready after 2s: no link to 127.0.0.1:1: UNAVAILABLE": [*own, *closed],
        "does not dial in; unlink it first": [*own, "--dials-in"],
    }
    for expected, options in mistakes.items():
        assert expected in refusal(sandbox, "link", *options)
    address = "Service berth-system/berth-candidate in context target-1 is at "
    line = refusal(sandbox, "link", *own, "--timeout=2s")
    assert "another --endpoint" in line and address in line
    assert address in doctor(sandbox, "target-1")
    run(sandbox, "unlink", *own)
    line = refusal(sandbox, "link", *own, *closed, "--dials-in")
    assert "the candidate says: no link to 127.0.0.1:1" in line
    assert "is Ready" in run(sandbox, "link", *own, f"--endpoint={proxy_endpoint(sandbox)}").stdout


@pytest.mark.slow
def test_a_caller_serves_only_the_target_whose_own_ca_signed_for_it(sandbox, own):
    source, target = sandbox.source, sandbox.targets[0]
    key, dialing = f"{source.namespace}/own", f"source-{source.namespace}"
    run(sandbox, "link", *own, "--dials-in", f"--endpoint={proxy_endpoint(sandbox)}")
    signer = files_of(source, "secrets/own")
    authority = pki.Authority.load(signer["ca.crt"], signer["ca.key"])
    grant = f"{API}/clustersources/{dialing}"

    def dial_as(name, way):
        issued = authority.issue(name, client=True)
        files = {"tls.crt": issued.certificate, "tls.key": issued.key}
        target.patch(f"{OWN_SECRETS}/{dialing}.dial", {"data": encode(files)})
        # An edit makes it dial anew.
        port = proxy_endpoint(sandbox).rpartition(":")[2]
        target.patch(grant, {"spec": {"dial": {"endpoint": f"{way}:{port}"}}})

    # A ClusterTarget that dials in too, whose Secret has the same name and another CA.
    theirs = resource(
        "v1", "Secret", "own", data=encode({"ca.crt": pki.Authority.create("x").certificate})
    )
    theirs["metadata"]["namespace"] = "berth-system"
    spec = {"dialsIn": True, "credentialsSecret": "own"}
    stored = f"{OWN_SECRETS}/{names.PROXY_LINK}"
    source.patch(stored, {"data": encode({"hosts": b"127.0.0.1 localhost"})})
    with (
        source.having(theirs),
        source.having(resource(names.API_VERSION, "ClusterTarget", "wide", spec=spec)),
    ):
        for name, way in (("wide", "localhost"), ("target-2", "127.0.0.1")):
            dial_as(name, way)
            said = f"no CA that is trusted for '{name}'"
            eventually(lambda said=said: said in target.get(grant)["status"]["dial"])
        eventually(lambda: "has not dialed in" in sandbox.link("wide").get("message", ""))
        assert sandbox.link("target-2")["status"] == "True"
    dial_as(key, "localhost")

    target.patch(grant, {"spec": {"namespaces": ["other"]}})
    source.create(pod_json(annotations=ONLY_OWN))
    sandbox.reason("pod", f"is not granted to source '{dialing}'")
    source.delete("secrets/own")
    eventually(lambda: "not found" in ready(source, own_target(sandbox))["message"])
    eventually(lambda: not source.get("/api/v1/nodes/berth-wide"))


@pytest.mark.slow
def test_a_found_endpoint_follows_the_service(sandbox, own):
    target, path = sandbox.targets[0], "/api/v1/namespaces/berth-system/services/berth-candidate"
    before = target.get(path)["spec"]
    host, _, port = candidate_endpoint(sandbox).rpartition(":")
    line = refusal(sandbox, "link", *own, "--timeout=5s")
    assert f"no link to {before['clusterIP']}:7443" in line
    assert "set service.type=LoadBalancer on berth-candidate" in line
    ports = [{"name": "link", "port": int(port), "targetPort": "link"}]
    try:
        target.patch(path, {"spec": {"type": "LoadBalancer", "ports": ports}})
        # The sandbox gives it an address at once, which is taken away again.
        eventually(lambda: target.get(path)["status"]["loadBalancer"])
        target.patch(f"{path}/status", {"status": {"loadBalancer": {"ingress": [{}]}}})
        assert "a LoadBalancer, has no address" in refusal(sandbox, "link", *own, "--timeout=1s")
        target.patch(f"{path}/status", {"status": {"loadBalancer": {"ingress": [{"ip": host}]}}})
        assert f"is Ready, by way of {host}:{port}" in run(sandbox, "link", *own).stdout
    finally:
        target.patch(path, {"spec": {"type": "ClusterIP", "ports": before["ports"]}})


@pytest.mark.slow
def test_a_target_has_an_endpoint_or_dials_in(sandbox):
    for fields in ({}, {"endpoint": "127.0.0.1:1", "dialsIn": True}):
        spec = {"credentialsSecret": "x"} | fields
        wrong = resource(names.API_VERSION, "ClusterTarget", "wrong", spec=spec)
        answer = sandbox.source.request("POST", f"{API}/clustertargets", wrong, dryRun="All")
        assert "set either endpoint or dialsIn" in answer.text
