"""The webhook's two decisions: about a pod, and about its own certificate."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from berth.api import admiralty, names
from berth.net.pki import Authority, read_certificate
from proxy.webhook.election import NewPod, Verdict, elect
from proxy.webhook.renewal import NOTICE, renewed
from tests.support.builders import pod_json

PROFILES = ["batch", "berth-proxy"]
ASKS = {names.ELECT: ""}


def admitted(annotations, profiles=PROFILES, **fields):
    """The denial, or else the scheduler and the handover."""
    pod = pod_json(annotations=annotations, **{"schedulerName": "default-scheduler"} | fields)
    verdict = elect(msgspec.convert(pod, NewPod), profiles)
    for step in verdict.patch:
        _, part, field = step["path"].split("/")
        pod[part][field] = step["value"]
    if verdict.patch:
        assert elect(msgspec.convert(pod, NewPod), profiles) == Verdict()
    handover = pod["metadata"]["annotations"].get(names.HANDOVER)
    return verdict.denial or (pod["spec"]["schedulerName"], handover)


ELECTED, LEFT = ("berth-proxy", None), ("default-scheduler", None)
VOLCANO = {"schedulerName": "volcano"}
DAEMON_SET = {"apiVersion": "apps/v1", "kind": "DaemonSet", "uid": "1"}
CASES = {
    "empty": (ASKS, {}, ELECTED),
    "as typed": ({"Berth.dev/Elect": " True\r\n"}, {}, ELECTED),
    "Admiralty's, with any value": ({admiralty.ELECT: "please"}, {}, ELECTED),
    "not asked": ({}, {}, LEFT),
    "false": ({names.ELECT: "False"}, {}, LEFT),
    "Admiralty's false": ({admiralty.ELECT: "false"}, {}, LEFT),
    "Berth's goes first": ({names.ELECT: "no", admiralty.ELECT: ""}, {}, LEFT),
    "as a label": ({}, {"labels": ASKS}, ELECTED),
    "a label goes last": ({admiralty.ELECT: "no"}, {"labels": ASKS}, LEFT),
    "a delegate": (ASKS, {"labels": {names.SOURCE: "a"}}, LEFT),
    "a DaemonSet's": (ASKS, {"meta": {"ownerReferences": [DAEMON_SET]}}, LEFT),
    "another profile": (ASKS, {"schedulerName": "batch"}, ("batch", None)),
    "Admiralty's scheduler": (ASKS, {"schedulerName": "admiralty-proxy"}, ELECTED),
    "another scheduler": (ASKS, VOLCANO, ("berth-proxy", "volcano")),
    "and a handover": (ASKS | {names.HANDOVER: "true"}, VOLCANO, ("berth-proxy", "volcano")),
    "and none": (
        ASKS | {names.HANDOVER: "false"},
        VOLCANO,
        "spec.schedulerName volcano contradicts annotation berth.dev/handover: 'false'; remove one",
    ),
    "unclear": (
        {names.ELECT: "flase"},
        {},
        "annotation berth.dev/elect: 'flase' is neither true nor false",
    ),
    "a preset node": (
        ASKS,
        {"nodeName": "n"},
        "spec.nodeName would keep the pod here despite berth.dev/elect; remove one",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_election(name):
    annotations, fields, expected = CASES[name]
    assert admitted(annotations, **fields) == expected


def test_the_first_profile_stands_in_for_berth_proxy():
    assert admitted(ASKS, ["batch", "other"]) == ("batch", None)


START, HOSTS = datetime(2030, 1, 1, tzinfo=UTC), ["hook.test"]


def verify(served, bundle, now, host=HOSTS[0]):
    store = Store(x509.load_pem_x509_certificates(bundle["ca.crt"]))
    verifier = PolicyBuilder().store(store).time(now).build_server_verifier(x509.DNSName(host))
    verifier.verify(read_certificate(served["tls.crt"]), [])


def test_through_years_either_side_may_lag_by_a_step():
    held, served = renewed({}, HOSTS, False, START), set()
    for week in range(160):
        now = START + timedelta(weeks=week)
        before, held = held, renewed(held, HOSTS, True, now)
        verify(held, before, now)
        verify(before, held, now)
        assert renewed(held, HOSTS, True, now) == held
        assert held["ca.crt"].count(b"BEGIN") <= 2
        served.add(held["tls.crt"])
    assert len(served) == 5


def test_a_successor_waits_for_its_notice_and_for_the_bundle():
    late = START + timedelta(days=300)
    staged = renewed(renewed({}, HOSTS, False, START), HOSTS, True, late)
    assert renewed(staged, HOSTS, True, late + NOTICE / 2) == staged
    assert renewed(staged, HOSTS, False, late + NOTICE) == staged
    assert renewed(staged, HOSTS, True, late + NOTICE)["tls.crt"] == staged["next.crt"]


GOOD = renewed({}, HOSTS, False, START)
FOREIGN = Authority.create("foreign", now=START).issue("x", hosts=HOSTS, now=START)
BROKEN = {
    "expired": (GOOD, HOSTS[0], START + timedelta(days=400)),
    "for another host": (GOOD, "other.test", START),
    "no key": (GOOD | {"tls.key": b""}, HOSTS[0], START),
    "another's key": (GOOD | {"tls.key": FOREIGN.key}, HOSTS[0], START),
    "another's CA": (GOOD | {"ca.crt": FOREIGN.ca}, HOSTS[0], START),
    "not PEM": (dict.fromkeys(GOOD, b"\xff"), HOSTS[0], START),
}


@pytest.mark.parametrize("name", BROKEN)
def test_an_unusable_certificate_is_replaced_at_once(name):
    held, host, now = BROKEN[name]
    mended = renewed(held, [host], True, now)
    assert mended["tls.crt"] != held["tls.crt"]
    verify(mended, mended, now, host)
