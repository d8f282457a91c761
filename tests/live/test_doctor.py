"""Breaks one thing at a time in a sandbox of its own, and asks doctor."""

import json
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from berth.api import kinds, names
from berth.net.pki import Authority
from tests.support.builders import pod_json, resource
from tests.support.commands import one_line, read_in, run, run_in
from tests.support.monitoring import fetch, http_address, scrape, total
from tests.support.peers import credentials_secret
from tests.support.sandbox import BIN, condition, eventually, own_sandbox, target_path

pytestmark = pytest.mark.slow

RBAC = "/apis/rbac.authorization.k8s.io/v1"


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with own_sandbox(tmp_path_factory.mktemp("doctor"), targets=1) as sandbox:
        yield sandbox


def broken(box, context="source"):
    findings = read_in(box, "doctor", context=context)["findings"]
    return "\n".join(" | ".join(f.values()) for f in findings if f["level"] == "broken")


def diagnosed(box, *words, context="source"):
    def check():
        said = broken(box, context)
        return all(word in said for word in words) or print(said)

    eventually(check, 45)
    assert run_in(box, "doctor", context=context).exit_code == 1


@pytest.fixture(autouse=True)
def healthy_before(box):
    eventually(lambda: not (broken(box) or broken(box, "target-1")), 60)


def cluster_target(name, endpoint, secret):
    spec = {"endpoint": endpoint, "credentialsSecret": secret}
    return resource(names.API_VERSION, "ClusterTarget", name, spec=spec)


def test_broken_links(box):
    source, spec = box.source, box.source.get(target_path("target-1"))["spec"]
    endpoint, secret = spec["endpoint"], spec["credentialsSecret"]
    stranger, past = Authority.create("stranger"), datetime.now(UTC) - timedelta(days=9)
    expired = stranger.issue("source", client=True, validity=timedelta(days=1), now=past)
    with source.having(cluster_target("typo", endpoint, "gone")):
        diagnosed(box, "ClusterTarget typo", "Secret berth-system/gone | it does not exist")
    for name, issued, words in [
        ("old", expired, ("the certificate expired on", "mend the Secret")),
        ("foreign", stranger.issue("source", client=True), ("do not trust each other",)),
    ]:
        with (
            source.having(credentials_secret(name, issued)),
            source.having(cluster_target(name, endpoint, name)),
        ):
            diagnosed(box, f"ClusterTarget {name}", *words)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with source.having(cluster_target("dead", f"127.0.0.1:{closed.getsockname()[1]}", secret)):
            diagnosed(box, "ClusterTarget dead", "check the endpoint")
            assert total(scrape(box, "proxy"), "berth_proxy_target_up", target="dead") == 0
    eventually(lambda: all(s.labels.get("target") != "dead" for s in scrape(box, "proxy")))


def test_a_source_that_is_not_granted(box):
    target, path = box.targets[0], kinds.CLUSTER_SOURCE.path(name="source")
    spec = target.get(path)["spec"]
    target.delete(path)
    diagnosed(box, "no Source or ClusterSource named", "create that Source")
    target.create(resource(names.API_VERSION, "ClusterSource", "source", spec=spec), False)


def test_no_proxy(box):
    source = box.source
    source.create(pod_json("placed"))
    source.create(pod_json("waits", cpu=99))
    box.in_phase("placed", "Running")
    box.reason("waits", "Insufficient cpu")
    before = [read_in(box, "explain", name) for name in ("placed", "waits")]
    assert [each["decision"]["verdicts"][0]["outcome"] for each in before] == ["Chosen", "Refused"]
    with box.killed("proxy"):
        diagnosed(box, "berth-proxy | no replica leads", "election webhook | Internal error")
        diagnosed(box, "ClusterSource source | no proxy is connected", context="target-1")
        assert read_in(box, "status")["targets"][0]["reason"] == "NoLeader"
        assert [read_in(box, "explain", name) for name in ("placed", "waits")] == before
    box.await_links()
    box.reason("waits", "Insufficient cpu")
    assert [read_in(box, "explain", name) for name in ("placed", "waits")] == before

    source.patch(target_path("target-1"), {"spec": {"filterWait": "4s"}})
    said = run_in(box, "explain", "waits").stdout
    assert "The filter wait for target-1 is now 4s, set by ClusterTarget target-1." in said


def test_an_old_crd(box):
    target = box.targets[0]
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/sources.berth.dev"
    (version,) = target.get(path)["spec"]["versions"]
    target.patch(path, {"spec": {"versions": [version | {"subresources": {}}]}})
    diagnosed(box, "lacks the subresource status", "kubectl apply", context="target-1")
    target.patch(path, {"spec": {"versions": [version]}})


def test_a_missing_permission(box):
    path = f"{RBAC}/clusterroles/berth-proxy"
    rules = box.source.get(path)["rules"]
    box.source.patch(path, {"rules": [r for r in rules if "pods/binding" not in r["resources"]]})
    diagnosed(box, "berth-system/berth-proxy | it may not create pods/binding |")
    box.source.patch(path, {"rules": rules})


def test_no_ca_bundle(box):
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    (configuration,) = box.source.get(path)["items"]
    hooks = configuration["webhooks"]
    with box.killed("proxy"):
        for hook in hooks:
            hook["clientConfig"]["caBundle"] = ""
        box.source.patch(f"{path}/{configuration['metadata']['name']}", {"webhooks": hooks})
        diagnosed(box, "election webhook | it has no caBundle")


def test_a_user_of_one_namespace(box, tmp_path):
    source = box.source
    source.kubectl("create", "role", "reader", "--verb=get,list", "--resource=pods,targets")
    binding = ("--role=reader", "--serviceaccount=default:default")
    source.kubectl("create", "rolebinding", "reader", *binding)
    source.create(pod_json("own", cpu=99))
    box.reason("own", "Insufficient cpu")
    user = {"token": source.kubectl("create", "token", "default").strip()}
    config = json.loads(box.folder.kubeconfig.read_text())
    file = tmp_path / "config"
    file.write_text(json.dumps(config | {"users": [{"name": "source", "user": user}]}))
    assert "Insufficient cpu" in run("explain", "own", "--kubeconfig", file).stdout
    status = run("status", "-n", "default", "--kubeconfig", file).stdout
    assert "default/own" in status and "Warning: not all is shown" in status
    assert "is forbidden" in one_line(run("status", "--kubeconfig", file))
    words = {"COMP_WORDS": "berthctl explain ow", "COMP_CWORD": "2", "KUBECONFIG": str(file)}
    words["_BERTHCTL_COMPLETE"] = "complete_bash"
    assert subprocess.check_output([BIN / "berthctl"], env=words, text=True).split() == ["own"]


def test_a_sources_status_is_written_only_on_change(box):
    target, path = box.targets[0], kinds.CLUSTER_SOURCE.path(name="source")
    eventually(lambda: target.get(path)["status"]["delegates"] == len(box.delegates()))
    assert condition(target.get(path), "Ready")["status"] == "True"

    def calls(method):
        return total(scrape(box, "candidate-1"), "berth_rest_client_requests_total", method=method)

    patches, renewals = calls("PATCH"), calls("PUT")
    eventually(lambda: calls("PUT") >= renewals + 3)
    assert calls("PATCH") == patches


def test_readiness_follows_the_api_server(box):
    address, attempts = http_address(box, "candidate-1"), "berth_candidate_schedule_attempts_total"
    box.await_links()
    before = total(scrape(box, "candidate-1"), attempts)
    with box.paused("apiserver-target-1"):
        eventually(lambda: fetch(address, "/readyz").status_code == 503)
        assert fetch(address, "/healthz").ok
        eventually(lambda: total(scrape(box, "candidate-1"), "berth_leader") == 0)
    eventually(lambda: fetch(address, "/readyz").text == "leading\n", 60)
    # Its core is new, and its counters are not.
    assert total(scrape(box, "candidate-1"), attempts) >= before > 0
