"""Renewal and dialing in, with two replicas of each daemon, in a sandbox of their own."""

import re
import socket
import ssl
import time
from pathlib import Path

import grpc
import pytest

from berth.api import names
from berth.link.credentials import encode
from berth.link.pipes import RENEW
from berth.link.v1 import link_pb2 as wire
from berth.net import pki
from berthctl.sandbox.control_plane import PYTHON, free_port
from berthctl.sandbox.daemons import Daemon
from tests.chaos.faults import leader
from tests.support.builders import pod_json
from tests.support.linking import (
    API,
    OWN_SECRETS,
    candidate_endpoint,
    files_of,
    leftovers,
    proxy_endpoint,
    refusal,
    run,
)
from tests.support.sandbox import berthctl, eventually, own_sandbox

pytestmark = pytest.mark.slow
CANDIDATES, PROXIES = ("candidate-1", "candidate-1-b"), ("proxy", "proxy-b")
DIALERS = ["proxy", "candidate"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with own_sandbox(tmp_path_factory.mktemp("links"), "--standbys", targets=1) as box:
        port = free_port()
        backends = [proxy_endpoint(box, name).rpartition(":")[2] for name in PROXIES]
        command = [*PYTHON, "berthctl.sandbox.service", str(port), *backends]
        box.folder.launch("service-source", command, port=port)
        box.ways = {
            "proxy": [f"--endpoint={candidate_endpoint(box)}"],
            "candidate": ["--dials-in", f"--endpoint=127.0.0.1:{port}"],
        }
        run(box, "unlink")
        yield box


@pytest.fixture
def box(running):
    """With no link."""
    yield running
    running.source.delete("pods")
    run(running, "unlink")
    assert not leftovers(running, "target-1")
    assert not any(cluster.pods() for cluster in running.clusters)
    assert not running.targets[0].get(f"{OWN_SECRETS}/{names.CANDIDATE_LINK}")
    for name in running.folder.names():
        running.folder.check_alive(name)
        assert "Traceback" not in running.folder.log(name).read_text(errors="replace"), name


def logged(box, processes, pattern):
    return sum(len(re.findall(pattern, box.folder.log(name).read_text())) for name in processes)


def dialer_files(box, dialer):
    if dialer == "proxy":
        return files_of(box.source, f"{OWN_SECRETS}/target-1")
    return files_of(box.targets[0], f"{OWN_SECRETS}/source.dial")


def served(address, files, folder: Path):
    """The certificate of a listener, from a handshake that verifies it."""
    pki.Credentials(files["ca.crt"], files["tls.crt"], files["tls.key"]).write(folder)
    context = ssl.create_default_context(cafile=folder / "ca.crt")
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    context.set_alpn_protocols(["h2"])
    host, _, port = address.rpartition(":")
    with (
        socket.create_connection((host, int(port)), 5) as plain,
        context.wrap_socket(plain, server_hostname=host) as secured,
    ):
        return secured.getpeercert()["serialNumber"]


@pytest.mark.parametrize("dialer", DIALERS)
def test_certificates_renew_while_pods_are_placed(box, dialer, tmp_path):
    run(box, "link", *box.ways[dialer], "--validity=12s")
    streams = logged(box, CANDIDATES, "source 'source' connected")
    history = box.targets[0].history()
    listeners = CANDIDATES if dialer == "proxy" else PROXIES
    serials = {name: set() for name in ("dialer", *listeners)}
    pods, until = [], time.monotonic() + 36
    while time.monotonic() < until:
        pods.append(f"pod-{len(pods)}")
        box.source.create(pod_json(pods[-1]))
        box.in_phase(pods[-1], "Running")
        files = dialer_files(box, dialer)
        serials["dialer"].add(files["tls.key"])
        for name in listeners:
            serials[name].add(
                served(Daemon.named(box.folder, name).address("link"), files, tmp_path)
            )
        time.sleep(0.2)
    print(f"{len(pods)} pods, certificates:", {name: len(seen) for name, seen in serials.items()})
    assert all(len(seen) >= 4 for seen in serials.values())
    assert logged(box, CANDIDATES, "source 'source' connected") == streams
    assert [kind for kind, _ in history if kind != "MODIFIED"] == ["ADDED"] * len(pods)

    # The first certificates have long expired, so this takes the renewed ones of both sides.
    for side, cluster in (("proxy", box.source), ("candidate", box.targets[0])):
        name = leader(cluster, side)
        box.folder.process(name).terminate()
        eventually(lambda name=name: not box.folder.process(name))
        box.source.create(pod_json(f"after-{side}"))
        box.in_phase(f"after-{side}", "Running")
        box.start(name)


def test_a_revoked_source_cannot_renew(box):
    run(box, "link", *box.ways["proxy"])
    files = dialer_files(box, "proxy")
    tls = grpc.ssl_channel_credentials(files["ca.crt"], files["tls.key"], files["tls.crt"])
    leading = leader(box.targets[0], "candidate")

    def renew(name):
        with grpc.secure_channel(Daemon.named(box.folder, name).address("link"), tls) as channel:
            request = wire.RenewRequest(certificate_request=pki.new_request()[1])
            try:
                answer = channel.unary_unary(RENEW.path)(request.SerializeToString(), timeout=10)
            except grpc.RpcError as error:
                return error.code().name
        return pki.common_name(wire.RenewResponse.FromString(answer).certificate)

    assert {name: renew(name) for name in CANDIDATES} == {
        name: "source" if name == leading else "UNAVAILABLE" for name in CANDIDATES
    }
    box.targets[0].delete(f"{API}/clustersources/source")
    eventually(lambda: renew(leading) == "PERMISSION_DENIED")


def test_a_deleted_target_s_candidate_finds_the_standby_of_a_killed_proxy(box):
    run(box, "link", *box.ways["candidate"])
    box.source.create(pod_json())
    box.in_phase("pod", "Running")
    assert "keeps its link" in refusal(box, "unlink")
    with box.killed(leader(box.source, "proxy")):
        box.source.delete("pods/pod")
        eventually(lambda: not box.delegates() and not box.source.pods(), 60)


def test_own_ca_and_the_default_grant(box, tmp_path):
    own = pki.Authority.create("own")
    for name, pem in (("ca.crt", own.certificate), ("ca.key", own.key)):
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    brought = f"--ca-cert={tmp_path}/ca.crt", f"--ca-key={tmp_path}/ca.key"
    assert run(box, "link", *box.ways["proxy"], *brought).stdout.endswith("Namespaces: default\n")
    certificate = pki.read_certificates(dialer_files(box, "proxy")["tls.crt"])
    assert pki.descends_from(own.certificate, certificate)
    assert run(box, "link", "--grant=team-*").stdout.endswith("Namespaces: default, team-*\n")


def test_a_change_of_ca(box):
    target, stored = box.targets[0], f"{OWN_SECRETS}/{names.CANDIDATE_LINK}"
    run(box, "link", *box.ways["proxy"])
    old, new = files_of(target, stored)["ca.crt"], pki.Authority.create("new")
    target.patch(stored, {"data": encode({"ca.crt": new.certificate + old, "ca.key": new.key})})
    assert "Secret berth-system/target-1 configured" in run(box, "link").stdout
    target.patch(stored, {"data": encode({"ca.crt": new.certificate})})
    eventually(lambda: box.link("target-1")["status"] == "False")
    run(box, "link")
    certificate = pki.read_certificates(dialer_files(box, "proxy")["tls.crt"])
    assert pki.descends_from(new.certificate, certificate)
    run(box, "unlink")
    # It is no longer the CA that link stored, so unlink has left it.
    target.delete(stored)


def test_with_the_proxy_down_link_says_so_and_unlink_needs_force(box):
    run(box, "link", *box.ways["proxy"])
    with box.killed(*PROXIES):
        assert "berth-proxy is not running" in refusal(box, "link", "--timeout=5s")
        assert "has not let go of the node" in refusal(box, "unlink", "--timeout=1s")
        half = "--source=source", "--target-name=target-1", f"--kubeconfig={box.folder.kubeconfig}"
        berthctl("unlink", *half, "--force")
        assert leftovers(box, "target-1") == ["source"]
