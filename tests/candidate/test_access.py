import pytest

from berth.kube.objects import Meta, Object
from berth.link.tunnel_terms import TunnelError, checked_query
from berth.link.v1 import link_pb2 as wire
from tests.support.builders import node
from tests.support.candidate import Bench, stored


@pytest.fixture
def bench():
    bench = Bench([node("a")])
    bench.offer()
    bench.commit()
    bench.core.ledger.pod_changed(stored(bench.api.take()[0].body))
    return bench


def reach(bench, subresource="log", source="source", uid="pod", number=1):
    """The delegate's path, or the status of the refusal."""
    attempt = wire.Attempt(pod_uid=uid, number=number)
    request = wire.TunnelRequest(
        session=str(bench.session.id), attempt=attempt, subresource=subresource
    )
    try:
        return bench.core.access.admit(source, request).path.rpartition("-")[0]
    except TunnelError as error:
        return error.status


OWN = "/api/v1/namespaces/default/pods/pod"


def test_link_reaches_its_own_living_delegates_alone(bench):
    assert reach(bench) == OWN
    assert (reach(bench, uid="delegate"), reach(bench, number=2)) == (404, 404)
    bench.core.grants.update(Object(Meta("other", uid="o"), {"namespaces": ["*"]}))
    assert reach(bench, source="other") == 503
    bench.connect("other")
    assert reach(bench, source="other") == 404
    bench.connect(target="another")
    assert reach(bench) == 404
    bench.connect()
    assert reach(bench) == OWN
    bench.core.ledger.pod_removed("delegate", None)
    assert reach(bench) == 404


@pytest.mark.parametrize(
    ("wide", "own", "log", "others"),
    [
        ({"allowLogs": False}, None, 403, OWN),
        ({"allowExec": False}, None, OWN, 403),
        ({"allowExec": False}, {"allowExec": True}, OWN, 403),
        ({}, {"allowLogs": False}, 403, OWN),
        ({"namespaces": ["other"]}, None, 403, 403),
        ({"namespaces": ["other"]}, {}, OWN, OWN),
    ],
)
def test_either_source_can_forbid(bench, wide, own, log, others):
    bench.core.grants.update(Object(Meta("source", uid="s"), {"namespaces": ["*"]} | wide))
    if own is not None:
        bench.core.grants.update(Object(Meta("source", namespace="default", uid="n"), own))
    assert reach(bench) == log
    assert {reach(bench, kind) for kind in ("exec", "attach", "portforward")} == {others}


@pytest.mark.parametrize(
    "fields",
    [
        {"subresource": "proxy"},
        {"subresource": "log/../../other/log"},
        {"parameters": [{"name": "insecureSkipTLSVerifyBackend", "value": b"true"}]},
        {"upgrade": "websocket"},
        {"subresource": "exec"},
        {"subresource": "exec", "upgrade": "h2c"},
        {"subresource": "exec", "upgrade": "websocket", "protocols": ["channel.k8s.io\n"]},
        {
            "subresource": "exec",
            "upgrade": "websocket",
            "protocols": ["base64url.bearer.authorization.k8s.io.a"],
        },
    ],
)
def test_request_off_the_lists_is_refused(fields):
    with pytest.raises(TunnelError):
        checked_query(wire.TunnelRequest(**{"subresource": "log"} | fields))
