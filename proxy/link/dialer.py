"""Keeps one stream open to a target's candidate."""

from berth.kube.client import Client
from berth.link.credentials import SecretName
from berth.link.dialer import Connection, Dialer
from berth.link.pipes import CONNECT
from proxy.link.self_link import SelfDialer
from proxy.link.session import Sessions


async def keep_dialing(
    client: Client, sessions: Sessions, endpoint: str, secret: SecretName
) -> None:
    async def attend(connection: Connection) -> str:
        return str(await sessions.run(connection.open(CONNECT), connection.opened.set))

    dialer = SelfDialer if sessions.built_in else Dialer
    await dialer(client, sessions.target.key, endpoint, secret, attend, sessions.failed).run()
