"""Several sources on one candidate: quotas, shares, limits, and sources that stay away."""

import msgspec
import pytest
from pydantic import ValidationError

from berth.api import names
from berth.api.kinds import SourceSpec
from berth.kube.calls import Reply
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.absentees import PATIENCE
from candidate.core.sources import limits
from candidate.core.sources.session import StreamRefusedError
from tests.support.builders import node
from tests.support.candidate import Bench, stored


@pytest.fixture
def bench():
    return Bench([node("a"), node("b")])


def grant(bench, name="source", namespace="", **spec):
    uid = "s" if (name, namespace) == ("source", "") else name + namespace
    bench.core.grants.update(Object(Meta(name, namespace, uid), {"namespaces": ["*"]} | spec))


def place(bench, name, **fields):
    bench.offer(name, **fields)
    bench.commit(name)
    request, done = bench.api.take()
    delegate = stored(request.body, uid=name)
    done(Reply(201, msgspec.json.encode(delegate)))
    bench.core.ledger.pod_changed(delegate)
    return request


@pytest.mark.parametrize("namespace", ["", "default"])
def test_quota_counts_reservations_and_delegates_until_they_end(bench, namespace):
    grant(bench, namespace=namespace, quota={"cpu": "2500m"})
    request = place(bench, "placed", cpu=1)
    assert bench.offer("reserved", cpu=1).reservation.node
    refusal = bench.offer("third", cpu=1).refusal
    assert (
        refusal.reason
        == "the source's quota of cpu is 2500m, with 2 in use, and the pod asks for 1"
    )
    bench.core.ledger.pod_changed(stored(request.body, 2, {"phase": "Succeeded"}, uid="placed"))
    bench.clock.advance(1)
    assert [room.pods for room in bench.heard("room")] == [1]
    bench.core.close(bench.session)
    assert not bench.core.holdings.held


def test_uncommitted_reservations_get_an_equal_share(bench):
    first = bench.session
    grant(bench, "other")
    bench.connect("other")
    held = [bool(bench.offer(f"p{n}", cpu=1).reservation.node) for n in range(8)]
    assert held == [True] * 4 + [False] * 4
    assert "1/2 share of cpu" in bench.offer("more", cpu=1).refusal.reason
    bench.commit("p0")
    bench.api.take()
    assert bench.offer("more", cpu=1).reservation.node
    bench.session = first
    assert bench.offer("own", cpu=1).reservation.node


def test_mistake_in_a_source_does_not_fall_back_on_the_cluster_source(bench):
    grant(bench, namespace="default", quota={"cpus": 1})
    assert "Source default/source: spec.quota: 'cpus' is not" in bench.offer().refusal.reason


def test_mistake_in_the_only_source_keeps_its_link_and_takes_no_pod(bench):
    grant(bench, quota={"pod": 100})
    assert "ClusterSource source: spec.quota: 'pod' is not" in bench.offer().refusal.reason
    assert not bench.ended


def test_quota_as_people_write_it():
    quota = {" CPU": 2, "requests.memory": "1Ki", "requests.nvidia.com/gpu": "8"}
    assert SourceSpec(quota=quota).quota == {"cpu": 2000, "memory": 1024, "nvidia.com/gpu": 8}
    for bad in ({"limits.cpu": 1}, {"count/pods": 1}, {"cpu": -1}, {"cpu": 1, "requests.cpu": 2}):
        with pytest.raises(ValidationError):
            SourceSpec(quota=bad)


def flood(bench, count, template):
    for number in range(count):
        attempt = {"pod_uid": f"flood-{number}", "number": 1}
        bench.send(offer={"attempt": attempt, "namespace": "default", "template": template(number)})
        yield attempt


FLOODS = {
    "offers": (limits.MAX_OPEN_OFFERS + 1, lambda n: b'{"spec":{}}', "offers are open"),
    "bytes": (9, lambda n: (b'{"spec":{"a":%d}}' % n).ljust(2**20), "await their dry run"),
    "calls": (limits.MAX_PENDING_CALLS + 2, lambda n: b'{"spec":{"a":%d}}' % n, "is behind"),
}


@pytest.mark.parametrize("name", FLOODS)
def test_flood_is_refused_at_once_and_spares_other_sources(bench, name):
    count, template, reason = FLOODS[name]
    list(flood(bench, count, template))
    (answer,) = bench.heard("answer")
    assert reason in answer.refusal.reason
    assert {request.lane for request, _ in bench.api.calls} == {"source"}
    bench.api.calls.clear()
    grant(bench, "other")
    bench.connect("other")
    assert bench.offer().reservation.node


def test_released_offers_still_count_until_their_dry_run_ends(bench):
    for attempt in flood(bench, limits.MAX_OPEN_OFFERS + 1, lambda n: b'{"spec":{}}'):
        bench.send(release=attempt)
    assert "await their dry run" in bench.heard("answer")[-1].refusal.reason
    bench.api.take()[1](Reply(500))
    assert bench.offer().reservation.node


def test_limits_of_streams_and_names(bench):
    for number in range(1, limits.MAX_STREAMS):
        bench.connect(target=f"t{number}")
    with pytest.raises(StreamRefusedError, match="128 streams"):
        bench.connect(target="one more")
    bench.send(offer={"pod_name": "x" * 254})
    assert bench.ended == ["RESOURCE_EXHAUSTED"]


def test_source_cannot_mark_its_pod_as_a_mirror_or_as_anothers(bench):
    marks = {"kubernetes.io/config.mirror": "x", names.LINK: "theirs", "own": "kept"}
    request = place(bench, "pod", annotations=marks, labels={names.SOURCE: "other"})
    metadata = request.body["metadata"]
    assert marks.items() & metadata["annotations"].items() == {("own", "kept")}
    assert (metadata["labels"][names.SOURCE], request.fenced) == ("source", True)


def test_delegate_is_not_sent_on(bench):
    answer = bench.offer(terms={"handover_to": names.PROXY_SCHEDULER})
    assert "cannot be sent on" in answer.refusal.reason


@pytest.mark.parametrize("revoked", [False, True])
def test_deleted_delegate_of_an_absent_source_goes_and_is_not_run_again(bench, revoked):
    request, session = place(bench, "pod"), str(bench.session.id)
    bench.core.ledger.pod_changed(stored(request.body, 2, uid="pod", deletionTimestamp="now"))
    bench.core.close(bench.session)
    if revoked:
        bench.core.grants.remove("s")
    else:
        bench.clock.advance(PATIENCE)
        assert not bench.api.calls
    bench.clock.advance(5)
    era, done = bench.api.take()
    anchor = Object(Meta(uid="anchor", annotations=era.body["metadata"]["annotations"]))
    done(Reply(200, msgspec.json.encode(anchor)))
    assert names.HISTORY_FINALIZER in str(bench.api.take()[0].body)

    restarted = Bench([node()])
    restarted.core.anchor.update(anchor)
    restarted.connect()
    restarted.send(inquiry={"attempt": {"pod_uid": "pod", "number": 1}, "session": session})
    restarted.clock.advance(30)
    restarted.api.take()[1](Reply(404))
    (report,) = restarted.heard("report")
    assert (report.state, report.never_ran) == (wire.DELEGATE_STATE_GONE, False)
