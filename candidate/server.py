"""Takes the calls of proxies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from berth.api.names import CANDIDATE_LINK
from berth.kube.client import Client
from berth.link.credentials import SecretName, Trust
from berth.link.identity import Identity
from berth.link.listener import Listener, distrusted
from berth.link.pipes import CONNECT, TUNNEL, Ending
from candidate.streams import Desk
from candidate.tunnels import Tunnels

MOUNTED_TLS = Path("/etc/berth/tls")


def load_identity(tls_dir: Path | None, namespace: str) -> Identity:
    if not tls_dir and MOUNTED_TLS.is_dir():
        tls_dir = MOUNTED_TLS
    return Identity(tls_dir or SecretName(namespace, CANDIDATE_LINK))


@dataclass
class _Gate:
    desk: Desk
    identity: Identity

    def roots(self) -> bytes:
        trust = self.identity.trust
        return trust.ca if trust else b""

    def trust_for(self, name: str) -> Trust | Ending:
        return self.desk.refusal(name) or self.identity.trust or distrusted(name)


@asynccontextmanager
async def listening(
    client: Client, desk: Desk, tunnels: Tunnels, address: str, identity: Identity
) -> AsyncIterator[None]:
    listener = Listener(
        identity, _Gate(desk, identity), {CONNECT: desk.attend, TUNNEL: tunnels.attend}
    )
    async with listener.listening(address), asyncio.TaskGroup() as tasks:
        keeping = tasks.create_task(identity.keep_current(client))
        yield
        keeping.cancel()
