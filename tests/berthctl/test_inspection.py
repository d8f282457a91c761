"""What doctor and explain make of what they read."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from berth.api import crds, kinds, names
from berth.api.decision import Decision, Verdict
from berth.kube.objects import Meta, Object
from berth.link.credentials import Secret, SecretName
from berth.link.transport import TLS_FILES
from berth.pki import Authority
from berthctl.inspection import explain
from berthctl.inspection.installation_checks import missing_parts, why_no_leader
from berthctl.inspection.link_checks import judge_peer, judge_secret
from tests.support.builders import container_status, source_pod

DAY = timedelta(days=1)
# The certificate's age and life in days, whether Berth renews it, and the CA's days left.
CERTIFICATES = {
    "fresh": ((1, 90, True, 900), "ok", "renews itself"),
    "just due": ((50, 90, True, 900), "ok", "renews itself"),
    "overdue": ((80, 90, True, 900), "warning", "renewal is overdue"),
    "short-lived by choice": ((0, 2, False, 900), "ok", "tls.crt expires"),
    "someone else's, soon": ((350, 365, False, 900), "warning", "Berth does not renew it"),
    "expired": ((91, 90, True, 900), "broken", "tls.crt: the certificate expired on"),
    "CA ends soon": ((1, 90, True, 9), "warning", "ca.crt expires on"),
    "CA has ended": ((1, 90, True, -1), "broken", "ca.crt expired on"),
}


@pytest.mark.parametrize("name", CERTIFICATES)
def test_certificate(name):
    (age, life, renews, ca_left), level, words = CERTIFICATES[name]
    now = datetime.now(UTC)
    authority = Authority.create("ca", (400 + ca_left) * DAY, now - 400 * DAY)
    issued = authority.issue("east", client=True, validity=life * DAY, now=now - age * DAY)
    meta = Meta(annotations={names.RENEW: str(renews)})
    secret = Secret(meta, dict(zip(TLS_FILES, issued, strict=True)))
    finding = judge_secret(SecretName("berth-system", "west"), secret, False, now)
    assert (finding.level, words in finding.message) == (level, True), finding
    assert bool(finding.fix) == (level != "ok")


@pytest.mark.parametrize(
    ("reason", "message", "fix"),
    [
        ("InvalidSpec", "spec.filterWait: {x}", "kubectl edit targets.berth.dev/west -n team"),
        ("NoVirtualNode", "it exists", "Node berth-west.team"),
        ("NoLink", "no link to w:1: Secret team/w has no tls.key", "mend the Secret"),
        ("NoLink", "no link to w:1: PERMISSION_DENIED: no Source", "create that Source"),
        ("NoLink", "no link to w:1: UNAVAILABLE: Connection refused", "check the endpoint"),
        ("NoLink", "no link to tls.dns.test:1: UNAVAILABLE: refused", "check the endpoint"),
    ],
)
def test_fix_of_a_link(reason, message, fix):
    ready = {"type": "Ready", "status": "False", "reason": reason, "message": message}
    finding = judge_peer(kinds.TARGET, Object(Meta("west", "team"), {}, {"conditions": [ready]}))
    assert (finding.level, finding.message) == ("broken", message)
    assert fix in finding.fix


def test_only_an_older_crd_lacks_something():
    current = crds.definition(kinds.SOURCE)
    older = deepcopy(current)
    version = older["spec"]["versions"][0]
    del version["subresources"]
    del version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["quota"]
    assert missing_parts(older, current) == ["spec.quota", "the subresource status"]
    assert missing_parts(current, older) == []


def waiting_in(reason):
    status = {"containerStatuses": [container_status(waiting={"reason": reason})]}
    return [{"metadata": {"name": "p"}, "status": status}]


@pytest.mark.parametrize(
    ("deployment", "pods", "cause", "fix"),
    [
        (None, [], "Deployment is missing", "helm upgrade"),
        ({"spec": {"replicas": 0}}, [], "0 replicas", "kubectl scale"),
        ({"spec": {}}, waiting_in("ImagePullBackOff"), "for busybox", "image.repository"),
        ({"spec": {}}, waiting_in("CrashLoopBackOff"), "keeps ending", "--previous"),
        ({"spec": {}}, [], "not being renewed", "kubectl logs -n ns deployment/berth-proxy"),
    ],
)
def test_why_no_leader(deployment, pods, cause, fix):
    said = why_no_leader(deployment, pods, "berth-proxy", "ns")
    assert cause in said[0] and fix in said[1]


def explained(record):
    text = record if isinstance(record, str) else msgspec.json.encode(record).decode()
    return explain.describe(explain.explanation_of(source_pod(annotations={names.DECISION: text})))


def test_any_plugin_shows_and_its_text_stays_text():
    verdicts = (
        Verdict("east", "Chosen", points={"Proxy": 50, "Carbon": 20.5}),
        Verdict("west", "Filtered", "\x1b[2J[red]\nno", vetoes={"Budget": "spent"}),
    )
    lines = explained(Decision("uid-pod", ("Budget",), verdicts=verdicts)).splitlines()
    rows = [line.split() for line in lines]
    assert ["Budget", "Filter", "passed", "spent"] in rows
    assert ["Carbon", "Score", "20.5", "-"] in rows
    assert ["(total)", "Score", "70.5", "-"] in rows
    assert ["west", "Filtered", "-", "-", r"\x1b[2J[red]\nno"] in rows


@pytest.mark.parametrize("record", ["", "{", "[" * 5000, Decision("another", refusal="x")])
def test_a_foreign_record_does_not_count(record):
    assert "No proxy has tried it yet" in explained(record)
