"""Serves the kubelet's port. Every replica listens, and the leader's address is on the nodes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import NamedTuple

import h11

from berth.errors import UserError
from berth.kube.calls import Request, resource_path
from berth.kube.client import Client
from berth.kube.objects import Meta, decode_pod
from berth.link import tunnel
from berth.link.tunnel_terms import TunnelError
from berth.link.v1 import link_pb2 as wire
from berth.net import http1
from berth.net.connections import Accepted
from berth.net.listening import Address
from berth.runtime.leadership import Term
from berth.tasks import TrackedGroup, cancel_until_done, race
from proxy.core.pods.source import read_choice
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Target
from proxy.kubelet import requests
from proxy.kubelet.callers import Callers
from proxy.kubelet.tls import ELSEWHERE, Tls, condition
from proxy.kubelet.tunnels import Tunnels
from proxy.targets.virtual_nodes import KubeletEndpoint

log = logging.getLogger(__name__)

# For the handshake, and again for the request and the caller's credentials.
_GREETING_SECONDS = 10.0
_LINGER_SECONDS = 5.0
_MAX_CONNECTIONS = 4 * tunnel.MAX_TUNNELS


OFF = KubeletEndpoint(
    "", 0, condition("False", "Disabled", f"The proxy runs without --kubelet-listen. {ELSEWHERE}")
)
_TOO_OLD = condition(
    "False", "OldCandidate", f"The target's candidate needs an upgrade. {ELSEWHERE}"
)


class Options(NamedTuple):
    listen: Address
    # Where API servers reach this replica.
    ip: str
    approves: bool

    @classmethod
    def parse(cls, listen: str, ip: str, approves: bool) -> "Options":
        address = Address.parse("--kubelet-listen", listen)
        try:
            reached = ip_address(ip.strip() or address.host.strip("[]"))
        except ValueError:
            reached = None
        if not reached or reached.is_unspecified:
            raise UserError(f"--kubelet-ip: {ip.strip()!r} is not the IP address of this replica")
        if not address.port:
            raise UserError("--kubelet-listen: the port must not be 0")
        return cls(address, str(reached), approves)


@dataclass(frozen=True)
class _Leader:
    term: Term
    core: ProxyScheduler
    pace: tunnel.Pace
    ended: asyncio.Event


class Kubelet:
    def __init__(self, client: Client, options: Options, tunnels: Tunnels) -> None:
        self._options = options
        self.tls = Tls(client, options.ip, options.approves)
        self._callers = Callers(client)
        self._tunnels = tunnels
        self._leader: _Leader | None = None

    def endpoint(self, target: Target) -> KubeletEndpoint:
        too_old = target.link and not target.link.welcome.tunnels
        state = _TOO_OLD if too_old else self.tls.condition
        return KubeletEndpoint(self._options.ip, self._options.listen.port, state)

    def lead(self, term: Term, core: ProxyScheduler) -> None:
        """Call once the pods are known."""

        def step_down() -> None:
            ended.set()
            self._leader, self.tls.on_change = None, lambda: None

        ended = asyncio.Event()
        self._leader = _Leader(term, core, tunnel.Pace(core.pods_in_hand), ended)
        term.on_end.append(step_down)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if len(tasks.alive) > _MAX_CONNECTIONS or not server.is_serving():
                writer.transport.abort()
            else:
                tasks.create_task(self._attend(reader, writer))

        server = await self._options.listen.accept(connected, self.tls.listening, _GREETING_SECONDS)
        async with TrackedGroup() as tasks:
            tasks.create_task(self.tls.keep_current())
            try:
                yield
            finally:
                server.close()
                cancel_until_done(tasks.alive)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with closing(writer), suppress(*http1.FAULTS):
                if not writer.is_closing():
                    certificate = writer.get_extra_info("ssl_object").getpeercert(True)
                    caller = http1.Exchange(h11.SERVER, Accepted(reader, writer))
                    await self._answer(caller, certificate)
        # Anyone can reach this port, and no request may end the scheduler.
        except Exception:
            log.exception("a request to the kubelet's port failed")

    async def _answer(self, caller: http1.Exchange, certificate: bytes | None) -> None:
        try:
            async with asyncio.timeout(_GREETING_SECONDS):
                if not isinstance(head := await caller.next_event(), h11.Request):
                    return
                authorization = "".join(requests.header(head, "Authorization")[:1])
                user = await self._callers.identify(certificate, authorization)
                if await caller.read_body():
                    raise TunnelError(400, "the request must have no body")
            asked = requests.parse(head)
            if not (leader := self._leader) or not leader.term.holds():
                raise TunnelError(500, "this replica of Berth's proxy stands by; try again")
            pod, node = await _find_pod(leader.term.client, asked)
            await self._callers.authorize(user, asked.verb, node)
            target = _route(leader.core, pod, asked.request)
            await race(self._relay(leader, target, caller, head, asked), leader.ended.wait())
        except TunnelError as error:
            # An API server would drop the text of the other server errors.
            response = requests.plain_response(500 if error.status > 405 else error.status)
            await caller.send(response, h11.Data(str(error).encode()), h11.EndOfMessage())

    async def _relay(
        self,
        leader: _Leader,
        target: Target,
        caller: http1.Exchange,
        head: h11.Request,
        asked: requests.Asked,
    ) -> None:
        pace, request = leader.pace, asked.request

        async def copy_log(pipe: tunnel.TunnelPipe) -> None:
            await pace.deliver(pipe, lambda data: caller.send(h11.Data(data)))
            await caller.send(h11.EndOfMessage())
            # The caller hangs up once it has read it all, however slowly.
            await asyncio.Future()

        async def copy_stream(pipe: tunnel.TunnelPipe) -> None:
            await pace.deliver(pipe, caller.write)
            # The caller should hang up first, or its next ping would reset what it has not read.
            await asyncio.sleep(_LINGER_SECONDS)

        async def use(pipe: tunnel.TunnelPipe, response: wire.TunnelResponse) -> None:
            await caller.send(requests.opening(head, request, response))
            # From here on, only a closed connection can tell the caller of a fault.
            with suppress(TunnelError):
                if request.upgrade:
                    await race(copy_stream(pipe), pace.send(caller.read, pipe))
                else:
                    await race(copy_log(pipe), caller.read())

        try:
            await self._tunnels.run(target, request, use)
        except TunnelError as error:
            reason = str(error)[: tunnel.MAX_REASON]
            raise TunnelError(error.status, f"target {target.key}: {reason}") from None


async def _find_pod(client: Client, asked: requests.Asked) -> tuple[Meta | None, str]:
    """And its node."""
    reply = await client.send(Request("GET", resource_path("pods", asked.namespace, asked.pod)))
    if reply.code in (400, 404):
        return None, ""
    if not reply.ok:
        raise TunnelError(500, f"Berth's proxy cannot read the pod: {reply.message}")
    pod = decode_pod(reply.body)
    return pod.metadata if asked.uid in ("", pod.metadata.uid) else None, pod.spec.node_name


def _route(core: ProxyScheduler, pod: Meta | None, request: wire.TunnelRequest) -> Target:
    """Fills in the request's attempt."""
    if not pod:
        raise TunnelError(404, "there is no such pod")
    tracked = core.pods.roster.pods.get(pod.uid)
    # A share's pod is known from its mark alone. The candidate finds no other pod's delegate by it.
    claim = (tracked and tracked.claim) if core.share.covers(pod.namespace) else read_choice(pod)
    target = core.fleet.by_key.get(claim.target) if claim else None
    if not (claim and target and target.serves(pod.namespace)):
        raise TunnelError(400, f"pod {pod.namespace}/{pod.name} has no delegate in any target")
    # A pod whose choice was removed knows its attempt only from the target.
    number = ((tracked and tracked.delegate) or claim).attempt
    request.attempt.CopyFrom(wire.Attempt(pod_uid=pod.uid, number=number))
    return target
