"""What doctor and explain make of what they read."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from berth.api import crds, kinds, names
from berth.api.decision import Decision, Verdict
from berth.kube.objects import Meta, Object
from berth.link.credentials import Secret, SecretName
from berth.net.pki import TLS_FILES, Authority
from berthctl.inspection import explain, leftovers, status, status_text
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


def explained(record, more=()):
    text = record if isinstance(record, str) else msgspec.json.encode(record).decode()
    return explain.describe(
        explain.explanation_of(source_pod(annotations={names.DECISION: text, **dict(more)}))
    )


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


@pytest.mark.parametrize(
    ("prefer", "omitted", "notes"),
    [
        ("East, own", 0, []),
        ("esat,own", 0, ["Note: berth.dev/prefer: no Target or ClusterTarget was named esat."]),
        ("west", 1, []),
        ("not_a_name", 0, []),
    ],
)
def test_a_preferred_name_that_no_target_has(prefer, omitted, notes):
    verdicts = (Verdict("east", "Chosen"), Verdict("default/own", "NotAsked"))
    said = explained(
        Decision("uid-pod", verdicts=verdicts, omitted=omitted), {names.PREFER: prefer}
    )
    assert [line for line in said.splitlines() if line.startswith("Note:")] == notes


LOST = {"type": "Ready", "status": "False", "reason": "TargetLost", "message": "east is lost"}
PULLING = container_status(waiting={"reason": "ErrImagePull", "message": "no such tag"})
KILLED = container_status(terminated={"reason": "OOMKilled", "exitCode": 137})


@pytest.mark.parametrize(
    ("state", "problems"),
    [
        ({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}, []),
        ({"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}, []),
        ({"phase": "Running", "conditions": [LOST]}, ["not Ready: TargetLost: east is lost"]),
        ({"phase": "Failed", "reason": "Evicted", "message": "no disk"}, ["Evicted: no disk"]),
        ({"containerStatuses": [PULLING]}, ["container main waits: ErrImagePull: no such tag"]),
        (
            {"phase": "Failed", "containerStatuses": [KILLED]},
            ["container main exited with 137: OOMKilled"],
        ),
    ],
)
def test_what_is_wrong_with_a_placed_pod(state, problems):
    said = explain.describe(explain.explanation_of(source_pod(nodeName="berth-east", status=state)))
    rows = (line.split(maxsplit=1) for line in said.splitlines() if line.startswith("Problem:"))
    assert [text for _, text in rows] == problems


def test_pods_on_a_deleted_target():
    pods = [source_pod(nodeName=f"berth-{name}") for name in ("east", "west", "west")]
    pods += [source_pod(), source_pod(nodeName="berth-own.team", status={"conditions": [LOST]})]
    found = leftovers.judge_pods(pods, {"east"})
    assert {key: f.level for key, f in found.items()} == {"west": "warning", "team/own": "broken"}
    assert "2 pods" in found["west"].message and "drain berth-own.team" in found["team/own"].fix


@pytest.mark.parametrize(("namespace", "scope"), [("", "-A"), ("team", "-n team")])
def test_delegates_of_a_deleted_source(namespace, scope):
    (found,) = leftovers.judge_delegates(["hub", "own", "gone"], {"hub", "team/own"}, namespace)
    assert found.level == "broken"
    assert found.fix.endswith(f"kubectl delete pods {scope} -l berth.dev/source=gone")


def shown(row, now=0):
    return status_text.describe(status.Status("hub", {"berth-proxy": "p"}, [row], [], [], []), now)


@pytest.mark.parametrize(
    ("after", "seconds", "words"),
    [
        ("5m", 70, "lost for 1m10s; failover is due in 3m50s"),
        ("30s", 7300, "lost for 2h1m; failover was due 2h1m ago"),
        ("never", 9, "lost for 9s; failover is not planned"),
    ],
)
def test_status_of_a_lost_target(after, seconds, words):
    since, spec = "2030-01-01T00:00:00Z", {"dialsIn": True, "credentialsSecret": "s"}
    target = Object(Meta("east"), spec | {"failoverAfter": after}, {"lostSince": since})
    row = status.target_row("ClusterTarget", target, False, {})
    assert words in shown(row, datetime.fromisoformat(since).timestamp() + seconds)


def test_status_has_one_unit_and_shows_a_cordon():
    room = {"cpu": "23800m", "memory": "97792Mi"}, {"cpu": "100", "memory": "96Gi"}
    health = "True", "Connected", "connected"
    row = status.TargetRow("ClusterTarget", "east", *health, {"Running": 2}, 3, *room, 1, True)
    expected = "east True,Cordoned 3 23.8/100 95.5Gi/96Gi 2 Running (1 not Ready) connected"
    assert expected in " ".join(shown(row).split())
