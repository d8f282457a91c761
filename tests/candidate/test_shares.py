"""Several proxies of one source, each with a stream for its namespaces."""

import pytest

from berth.api import names
from berth.api.references import Followed, Ref
from berth.api.shares import Share
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.absentees import PATIENCE
from candidate.core.delegates.manifest import Identity, Offered, delegate_manifest
from candidate.core.sources.session import StreamRefusedError
from tests.candidate.test_copies import Storm
from tests.support.builders import node
from tests.support.candidate import Bench, stored


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ("a,b", "c", ""),
        ("a,b", "b,c", "namespace b"),
        ("* but a,b", "a,b", ""),
        ("* but a", "a,b", "namespace b"),
        ("*", "all", "namespace all"),
        ("* but a", "* but b", "the unlisted namespaces"),
    ],
)
def test_overlap(first, second, common):
    one, other = Share.parse(first), Share.parse(second)
    assert (str(one), one.overlap(other), other.overlap(one)) == (first, common, common)


def delegate_in(bench, namespace, **meta):
    identity = Identity(bench.session.link, namespace, 1, namespace, "pod")
    offered = Offered.parse(namespace, b'{"spec": {"containers": []}}')
    manifest = delegate_manifest(offered, identity, "node", "anchor")
    bench.core.ledger.pod_changed(stored(manifest, uid=namespace, **meta))


def connect(bench, share, epoch=0):
    """All that this stream is sent."""
    bench.sent = []
    bench.connect(share=share, epoch=epoch)
    return bench.sent


def reported(messages):
    return [m.report.namespace for m in messages if m.HasField("report")]


def test_each_stream_hears_of_its_own_delegates_also_after_a_move():
    bench = Bench([node()])
    delegate_in(bench, "a")
    main, batch = connect(bench, "* but a,b"), connect(bench, "a,b")
    delegate_in(bench, "b")
    delegate_in(bench, "c")
    assert (reported(main), reported(batch), len(bench.ended)) == (["c"], ["a", "b"], 1)
    assert reported(connect(bench, "* but a")) == ["b", "c"]
    assert len(bench.ended) == 3


def test_epochs_fence_only_where_shares_overlap():
    bench = Bench([node()])
    connect(bench, "* but a", epoch=9)
    connect(bench, "a", epoch=5)
    for share, cause in (("a", "newer proxy"), ("b", "newer proxy"), ("a_b", "not a namespace")):
        with pytest.raises(StreamRefusedError, match=cause):
            connect(bench, share, epoch=4)
    assert bench.core.links_by_source() == {"source": 2}


def test_deleted_delegates_are_let_go_only_where_the_proxy_is_away():
    bench = Bench([node()])
    connect(bench, "* but a")
    for namespace in "ab":
        delegate_in(bench, namespace, deletionTimestamp="2030-01-01T00:00:00Z")
    bench.clock.advance(PATIENCE + 10)
    request, _ = bench.api.take()
    (mark,) = request.body["metadata"]["annotations"]
    assert mark.startswith(names.LET_GO_PREFIX)


def test_one_share_has_no_say_in_the_copies_of_another():
    storm = Storm(1)
    storm.faulty, bench = False, storm.bench
    storm.send_originals()
    storm.commit(1)
    storm.clock.advance(25)
    assert len(storm.objects) == 3
    connect(bench, "* but default")
    bench.send(following=wire.Following())
    bench.send(original=wire.Original(name=Ref(Followed.SERVICE, "default", "web").to_wire()))
    storm.clock.advance(100)
    assert len(storm.objects) == 3
    # Its own proxy can tell that no Service leads to the delegate any more.
    connect(bench, "default")
    bench.send(following=wire.Following())
    storm.clock.advance(100)
    assert [ref.kind for ref in storm.objects] == [Followed.SECRET]
