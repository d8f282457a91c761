"""Takes the calls of proxies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from berth.api.names import CANDIDATE_LINK, CLUSTER_SELF, NAMESPACE_SELF, SELF_LINK
from berth.kube.client import Client
from berth.link.credentials import SecretName, Trust
from berth.link.identity import Identity
from berth.link.listener import Listener, distrusted
from berth.link.pipes import CONNECT, TUNNEL, Ending
from candidate.link.streams import Desk
from candidate.link.tunnels import Tunnels

MOUNTED_TLS = Path("/etc/berth/tls")


def load_identity(tls_dir: Path | None, namespace: str) -> Identity:
    if not tls_dir and MOUNTED_TLS.is_dir():
        tls_dir = MOUNTED_TLS
    return Identity(tls_dir or SecretName(namespace, CANDIDATE_LINK))


@dataclass
class _Gate:
    desk: Desk
    identity: Identity
    # For this cluster's own proxy. Neither CA can sign for the other's sources.
    at_home: Identity

    def roots(self) -> bytes:
        return b"".join(trust.ca for trust in (self.identity.trust, self.at_home.trust) if trust)

    def trust_for(self, name: str) -> Trust | Ending:
        signer = self.at_home if name in (CLUSTER_SELF, NAMESPACE_SELF) else self.identity
        return self.desk.refusal(name) or signer.trust or distrusted(name)


@asynccontextmanager
async def listening(
    client: Client, desk: Desk, tunnels: Tunnels, address: str, identity: Identity, namespace: str
) -> AsyncIterator[None]:
    at_home = Identity(SecretName(namespace, SELF_LINK))
    gate = _Gate(desk, identity, at_home)
    listener = Listener(identity, gate, {CONNECT: desk.attend, TUNNEL: tunnels.attend}, at_home)
    async with listener.listening(address), asyncio.TaskGroup() as tasks:
        keepers = [tasks.create_task(each.keep_current(client)) for each in (identity, at_home)]
        yield
        for keeper in keepers:
            keeper.cancel()
