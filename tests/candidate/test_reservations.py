"""Reservations and the word on each attempt, on virtual time."""

import msgspec
import pytest

from berth.kube.calls import NO_ANSWER, NOT_SENT, Reply
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.lookup import CREATE_DEADLINE
from candidate.core.reserving.fitting import Fitter
from candidate.core.reserving.reservations import EXPIRED_SECONDS
from candidate.core.sources.grants import Grants
from tests.support.builders import container_status, node, pod
from tests.support.candidate import Bench, stored

ATTEMPT = {"pod_uid": "pod", "number": 1}
ABSENT, PRESENT, GONE = (
    wire.DELEGATE_STATE_ABSENT,
    wire.DELEGATE_STATE_PRESENT,
    wire.DELEGATE_STATE_GONE,
)


def free_cpu(bench):
    return bench.core.snapshot.free("cpu").sum() // 1000


def states(bench):
    return [report.state for report in bench.heard("report")]


@pytest.fixture
def bench():
    bench = Bench([node()])
    assert bench.offer(cpu=3).reservation.node == "node"
    return bench


@pytest.mark.parametrize("ending", ["release", "expiry", "lost stream", "inquiry"])
def test_reservation_ends_and_cannot_be_committed(bench, ending):
    assert free_cpu(bench) == 1
    {
        "release": lambda: bench.send(release=ATTEMPT),
        "expiry": lambda: bench.clock.advance(30),
        "lost stream": bench.connect,
        "inquiry": lambda: bench.send(inquiry={"attempt": ATTEMPT}),
    }[ending]()
    assert free_cpu(bench) == 4
    bench.commit()
    assert not bench.api.calls


@pytest.mark.parametrize(("late_by", "answers"), [(1, [ABSENT]), (EXPIRED_SECONDS, [])])
def test_expired_offer_is_not_kept_for_ever(bench, late_by, answers):
    bench.clock.advance(30 + late_by)
    bench.commit()
    assert (states(bench), bench.api.calls) == (answers, [])


def test_a_pod_that_no_node_has_room_for_is_not_judged_while_that_lasts(bench, monkeypatch):
    assert bench.offer("rival", cpu=2).refusal.retry == wire.RETRY_ON_ROOM
    with monkeypatch.context() as patch:
        patch.setattr(Fitter, "judge", lambda *_: pytest.fail("judged"))
        bench.core.ledger.pod_changed(pod("brief", cpu=1, nodeName="node"))
        bench.core.ledger.pod_removed("uid-brief", None)
        bench.clock.advance(1)
    bench.send(release=ATTEMPT)
    bench.clock.advance(1)
    assert bench.heard("room") == [wire.Room(template_id=7, pods=2)]


def test_room_is_reported_once_preempting_would_make_it():
    low, high = (pod(f"p{rank}", cpu=2, nodeName="node", priority=rank) for rank in (0, 9))
    bench = Bench([node()], [low, high])
    assert bench.offer(cpu=3, priority=5).refusal.retry == wire.RETRY_ON_ROOM
    bench.core.ledger.pod_removed(high.metadata.uid, high)
    bench.clock.advance(1)
    assert len(bench.heard("room")) == 1


def test_room_is_reported_once_and_only_when_the_pod_would_fit(bench):
    assert bench.offer("small", cpu=1).HasField("reservation")
    assert bench.offer("rival", cpu=2).refusal.retry == wire.RETRY_ON_ROOM
    bench.send(release={"pod_uid": "small", "number": 1})
    bench.clock.advance(1)
    assert not bench.heard("room")
    bench.send(release=ATTEMPT)
    bench.core.snapshot.set_node(node("another", room={"cpu": "2"}))
    bench.clock.advance(1)
    assert bench.heard("room") == [wire.Room(template_id=7, pods=3)]


def test_commit_checks_the_node_again(bench):
    bench.core.ledger.pod_changed(pod("local", cpu=2, nodeName="node"))
    bench.commit()
    assert (states(bench), bench.api.calls, free_cpu(bench)) == ([ABSENT], [], 2)


def test_stale_and_repeated_commits_create_nothing(bench):
    bench.offer(number=2, cpu=3)
    for number in (1, 2, 2):
        bench.commit(number=number)
    request, _ = bench.api.take()
    assert request.body["metadata"]["annotations"]["berth.dev/attempt"] == "2"
    assert not states(bench)


@pytest.mark.parametrize("first", ["reply", "watch"])
def test_delegate_is_charged_once(bench, first):
    bench.commit()
    request, done = bench.api.take()
    delegate = stored(request.body)
    steps = [
        lambda: done(Reply(201, msgspec.json.encode(delegate))),
        lambda: bench.core.ledger.pod_changed(delegate),
    ]
    for step in steps if first == "reply" else reversed(steps):
        step()
        assert free_cpu(bench) == 1
    bench.core.ledger.pod_removed("delegate", None)
    assert (states(bench), free_cpu(bench)) == ([PRESENT, GONE], 4)


@pytest.mark.parametrize("code", [NOT_SENT, 403, 409, 422, 429])
def test_refused_create_is_definite(bench, code):
    bench.commit()
    bench.api.take()[1](Reply(code))
    assert (states(bench), free_cpu(bench)) == ([ABSENT], 4)


@pytest.mark.parametrize("code", [NO_ANSWER, 408, 500, 503, 504])
@pytest.mark.parametrize("lands", [False, True])
def test_unknown_outcome_is_only_asked_about_after_the_deadline(bench, code, lands):
    bench.commit()
    create, done = bench.api.take()
    done(Reply(code))
    bench.send(inquiry={"attempt": ATTEMPT})
    bench.clock.advance(CREATE_DEADLINE - 0.1)
    assert (states(bench), bench.api.calls, free_cpu(bench)) == ([], [], 1)
    bench.clock.advance(0.1)
    request, done = bench.api.take()
    assert request.method == "GET"
    done(Reply(200, msgspec.json.encode(stored(create.body))) if lands else Reply(404))
    assert (states(bench), free_cpu(bench)) == (([PRESENT], 1) if lands else ([ABSENT], 4))


@pytest.mark.parametrize(
    ("session", "wait"), [("this.1", 0), ("", 0), ("earlier.1", CREATE_DEADLINE)]
)
def test_absence_waits_out_the_creates_of_other_processes(session, wait):
    bench = Bench([node()])
    bench.send(
        inquiry={"attempt": ATTEMPT, "namespace": "default", "pod_name": "pod", "session": session}
    )
    if wait:
        bench.clock.advance(wait - 0.5)
        assert not bench.api.calls
    bench.clock.advance(0.5)
    bench.api.take()[1](Reply(503))
    bench.clock.advance(1)
    assert not states(bench)
    bench.api.take()[1](Reply(404))
    assert states(bench) == [ABSENT]


REJECTION = {"phase": "Failed", "message": "Pod was rejected: full"}
CREATING = {"containerStatuses": [container_status(waiting={})]}


@pytest.mark.parametrize(
    ("history", "rejected"),
    [
        ([{}, REJECTION], True),
        ([{}, {"phase": "Failed"}], False),
        ([{}, CREATING, REJECTION], False),
        ([{}, "gap", REJECTION], False),
        ([REJECTION], False),
    ],
)
def test_rejection_counts_only_if_nothing_can_have_run(bench, history, rejected):
    bench.commit()
    manifest = bench.api.take()[0].body
    for version, status in enumerate(history, 1):
        if status == "gap":
            bench.core.ledger.relisting()
        else:
            bench.core.ledger.pod_changed(stored(manifest, version, status))
    assert bench.heard("report")[-1].never_ran == rejected


@pytest.mark.parametrize(("skipped", "rejected"), [({}, True), (CREATING, False)])
def test_reply_that_overtakes_the_watch_proves_no_rejection(bench, skipped, rejected):
    bench.commit()
    manifest = bench.api.take()[0].body
    bench.core.ledger.pod_changed(stored(manifest))
    bench.send(settle=ATTEMPT)
    settled = stored(manifest, 3, REJECTION, finalizers=[])
    bench.api.take()[1](Reply(200, msgspec.json.encode(settled)))
    assert not bench.heard("report")[-1].never_ran
    bench.core.ledger.pod_changed(stored(manifest, 2, skipped))
    bench.core.ledger.pod_changed(settled)
    assert bench.heard("report")[-1].never_ran == rejected


def test_lagging_watch_does_not_bring_back_a_deleted_delegate(bench):
    bench.commit()
    create, done = bench.api.take()
    done(Reply(201, msgspec.json.encode(stored(create.body))))
    bench.send(deletion={"attempt": ATTEMPT})
    bench.api.take()[1](Reply(404))
    assert states(bench) == [PRESENT, GONE]
    bench.core.ledger.pod_changed(stored(create.body))
    bench.core.ledger.pod_removed("delegate", None)
    bench.connect()
    assert (states(bench), free_cpu(bench)) == ([], 4)


def test_vanished_delegate_is_remembered_until_its_source_has_heard(bench):
    bench.commit()
    manifest = bench.api.take()[0].body
    bench.core.ledger.pod_changed(stored(manifest))
    bench.core.ledger.pod_removed("delegate", stored(manifest, 2, {"phase": "Succeeded"}))
    states(bench)
    bench.connect()
    (report,) = bench.heard("report")
    assert (report.state, report.status) == (GONE, b'{"phase":"Succeeded"}')
    bench.send(deletion={"attempt": ATTEMPT})
    bench.connect()
    assert not states(bench)


@pytest.mark.parametrize(
    ("listed", "namespace", "granted"),
    [
        (["*"], "team", True),
        (["team-*"], "team-a", True),
        (["team-*"], "other", False),
        ([], "team", False),
        (["*"], "kube-system", False),
        (["*"], "berth-system", False),
        (["*"], "", False),
        (["kube-public"], "kube-public", True),
    ],
)
def test_grants(listed, namespace, granted):
    grants = Grants("berth-system")
    grants.update(Object(Meta("east", uid="1"), {"namespaces": listed}))
    assert bool(grants.find("east", namespace)) == granted
    assert not grants.find("west", namespace)


def test_invalid_source_grants_nothing_and_says_why():
    grants = Grants("berth-system")
    grants.update(Object(Meta("east", "team", uid="1"), {"preBindWait": 0}))
    assert not grants.find("east", "team")
    assert not grants.why_unknown("east")
    assert (
        grants.why_not("east", "team")
        == "Source team/east: spec.preBindWait: '0' is not between 1ms and 24h"
    )
