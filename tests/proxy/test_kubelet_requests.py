import h11
import pytest

from berth.errors import UserError
from berth.link.tunnel import Pace
from berth.link.tunnel_terms import TunnelError, checked_query
from berth.link.v1 import link_pb2 as wire
from proxy.kubelet.requests import opening, parse
from proxy.kubelet.server import Options

V4 = "v4.channel.k8s.io"
SPDY = {"Upgrade": "SPDY/3.1", "X-Stream-Protocol-Version": V4}


def head(line, headers=None):
    method, target = line.split()
    return h11.Request(
        method=method, target=target, headers=[("Host", "x"), *(headers or {}).items()]
    )


@pytest.mark.parametrize(
    ("line", "verb", "uid", "query"),
    [
        ("GET /containerLogs/ns/p/c?follow=true&x=1", "get", "", "container=c&follow=true"),
        ("GET /containerLogs/ns/p/c?container=other", "get", "", "container=c"),
        (
            "POST /exec/ns/p/c?command=a+%26%FF&command=",
            "create",
            "",
            "container=c&command=a+%26%FF&command=",
        ),
        ("GET /exec/ns/p/u/c?input=1&error=1", "create", "u", "container=c&stdin=1&stderr=1"),
        ("POST /attach/ns/p/c?output=1&command=sh", "create", "", "container=c&stdout=1"),
        ("GET /portForward/ns/p?port=80,81", "create", "", "ports=80%2C81"),
    ],
)
def test_kubelets_request_becomes_an_api_servers(line, verb, uid, query):
    asked = parse(head(line, SPDY))
    assert (*asked[:3], asked.verb, checked_query(asked.request)) == ("ns", "p", uid, verb, query)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("GET /", 404),
        ("GET /pods", 404),
        ("POST /run/ns/p/c", 404),
        ("GET /containerLogs/ns/p", 404),
        ("GET /containerLogs/ns//c", 404),
        ("POST /containerLogs/ns/p/c", 405),
        ("POST /exec/ns/p/c", 400),
    ],
)
def test_other_requests_are_refused(line, status):
    with pytest.raises(TunnelError) as refusal:
        parse(head(line))
    assert refusal.value.status == status


def test_token_in_the_guise_of_a_protocol_stays_in_the_source():
    offer = f"base64url.bearer.authorization.k8s.io.abc, {V4}"
    asked = parse(
        head("GET /exec/n/p/c", {"Upgrade": "WebSocket", "Sec-WebSocket-Protocol": offer})
    )
    assert list(asked.request.protocols) == [V4]


@pytest.mark.parametrize(
    ("line", "answer", "status"),
    [
        ("GET /containerLogs/n/p/c", {"status": 302}, 500),
        ("GET /containerLogs/n/p/c", {"status": 101}, 500),
        ("GET /containerLogs/n/p/c", {"status": 401}, 500),
        ("GET /containerLogs/n/p/c", {"status": 400}, 400),
        ("POST /exec/n/p/c", {"status": 200}, 500),
        ("POST /exec/n/p/c", {"status": 307}, 500),
        ("POST /exec/n/p/c", {"status": 101, "protocol": "x\r\nLocation: y"}, 500),
    ],
)
def test_target_chooses_no_status_or_header(line, answer, status):
    request = head(line, SPDY)
    with pytest.raises(TunnelError) as refusal:
        opening(request, parse(request).request, wire.TunnelResponse(**answer))
    assert refusal.value.status == status


def test_tunnels_share_one_budget_while_pods_are_placed():
    pods = [0]
    pace = Pace(lambda: pods[0])
    assert pace.pause(2**20, 10) == 0
    pods[0] = 1
    assert [pace.pause(2**18, 10) for _ in range(3)] == [0.25, 0.5, 0.75]
    assert pace.pause(1, 10) == 0.001
    pods[0] = 0
    assert (pace.pause(2**18, 10.75), pace.pause(2**18, 11)) == (0.25, 0)


@pytest.mark.parametrize(
    ("listen", "ip", "reached"),
    [
        (":1", " ::1\n", "::1"),
        ("127.0.0.2:1", "", "127.0.0.2"),
        (":1", "", None),
        ("[::]:1", "", None),
        (":1", "host", None),
    ],
)
def test_address_for_the_nodes(listen, ip, reached):
    if reached:
        assert Options.parse(listen, ip, False).ip == reached
    else:
        with pytest.raises(UserError, match="--kubelet-ip"):
            Options.parse(listen, ip, False)
