"""What `berthctl link` decides without a cluster."""

from datetime import UTC, datetime, timedelta

import pytest

from berth.errors import UserError
from berth.link.credentials import trust_in
from berth.net import pki
from berth.net.pki import TLS_FILES
from berthctl.link import issuing, wishes
from berthctl.link.installation import endpoint_of
from berthctl.link.parts import Mark


def service(kind, ingress=(), **spec):
    ports = [{"name": "other", "port": 1}, {"name": "link", "port": 7443, "nodePort": 30001}]
    spec = {"type": kind, "ports": ports, "clusterIP": "10.0.0.1"} | spec
    return {"spec": spec, "status": {"loadBalancer": {"ingress": list(ingress)}}}


def node(ready="True", **addresses):
    listed = [{"type": kind, "address": address} for kind, address in addresses.items()]
    return {"status": {"conditions": [{"type": "Ready", "status": ready}], "addresses": listed}}


INNER, OUTER = node(InternalIP="10.1.0.1"), node(InternalIP="10.1.0.2", ExternalIP="192.0.2.2")
ENDPOINTS = {
    "cluster IP": (service("ClusterIP"), [], "10.0.0.1:7443"),
    "headless": (service("ClusterIP", clusterIP="None"), [], ""),
    "external IP": (service("ClusterIP", externalIPs=["192.0.2.9"]), [], "192.0.2.9:7443"),
    "balancer's name": (service("LoadBalancer", [{"hostname": "lb.test"}]), [], "lb.test:7443"),
    "IPv6": (service("LoadBalancer", [{"ip": "2001:db8::1"}]), [], "[2001:db8::1]:7443"),
    "pending balancer": (service("LoadBalancer"), [], ""),
    "outer address first": (service("NodePort"), [INNER, OUTER], "192.0.2.2:30001"),
    "Ready nodes only": (
        service("NodePort"),
        [node("False", ExternalIP="192.0.2.1"), INNER],
        "10.1.0.1:30001",
    ),
    "no port named link": (service("ClusterIP", ports=[]), [], ""),
}


@pytest.mark.parametrize("name", ENDPOINTS)
def test_endpoint_of_a_service(name):
    found, nodes, expected = ENDPOINTS[name]
    assert endpoint_of(found, nodes) == expected


def test_options_as_people_type_them():
    assert wishes.grants(["a, b", "team-* a"]) == ("a", "b", "team-*")
    assert wishes.endpoint(" Berth.Test:7443\r\n") == "berth.test:7443"
    assert wishes.name("-n", " team ") == "team"


BAD_OPTIONS = {
    "'https://a:1' is not HOST:PORT": lambda: wishes.endpoint("https://a:1"),
    "'a:70000' is not HOST:PORT": lambda: wishes.endpoint("a:70000"),
    "--grant: '' is not": lambda: wishes.grants([""]),
    "--grant: 'Team' is not": lambda: wishes.grants(["Team"]),
    "-n: '' is not": lambda: wishes.name("-n", ""),
    "-n: 'a/b' is not": lambda: wishes.name("-n", "a/b"),
    "--validity: '1s' is less than 10s": lambda: wishes.validity("1s"),
    "--timeout: 'soon' is not a duration": lambda: wishes.seconds("soon"),
    "leave out --grant": lambda: wishes.Wish(namespace="a", grants=("b",)),
}


@pytest.mark.parametrize("message", BAD_OPTIONS)
def test_bad_options(message):
    with pytest.raises(UserError, match=message):
        BAD_OPTIONS[message]()


def test_a_copy_of_an_object_is_not_the_link_s():
    mark = Mark("source", "target", "team/east")
    meta = {"name": "east", "namespace": "team"} | mark.on("east", "team")
    assert Mark.of({"metadata": meta}) == mark
    assert Mark.of({"metadata": meta | {"name": "copy"}}) is None


CA, OTHER = pki.Authority.create("ours"), pki.Authority.create("other")
CA_FILES = {"ca.crt": CA.certificate, "ca.key": CA.key}
LONG_AGO = datetime.now(UTC) - timedelta(days=400)
HELD = {
    "good": (CA.issue("west", client=True), True),
    "expired": (CA.issue("west", client=True, now=LONG_AGO), False),
    "another name": (CA.issue("east", client=True), False),
    "another CA": (OTHER.issue("west", client=True), False),
    "another key": (CA.issue("west", client=True)._replace(key=CA.key), False),
    "emptied": ((b"", b"", b""), False),
}


@pytest.mark.parametrize("name", HELD)
def test_a_certificate_is_replaced_only_if_it_cannot_work(name):
    held, stays = HELD[name]
    files = dict(zip(TLS_FILES, held, strict=True))
    after = issuing.for_dialer("west", files, trust_in("", CA_FILES), CA.certificate)
    assert (after == files) == stays
    assert issuing.for_dialer("west", after, trust_in("", CA_FILES), CA.certificate) == after


def test_a_stored_authority_is_never_replaced():
    assert issuing.with_authority("", CA_FILES, None, "") == CA_FILES
    assert issuing.with_authority("", {"ca.crt": CA.certificate}, CA, "") == CA_FILES
    with pytest.raises(UserError, match="another CA than --ca-cert"):
        issuing.with_authority("", CA_FILES, OTHER, "")


def test_hosts_are_added_once():
    files = issuing.with_host({"hosts": b"\xef\xbb\xbfA.test,\r\nb.test"}, "[::1]:7443")
    assert files == {"hosts": b"a.test\nb.test\n::1\n"}
    assert issuing.with_host(files, "B.test:1") == files
