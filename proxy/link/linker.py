"""Keeps one target linked in the way that its spec says: by dialing, or by being dialed."""

import asyncio
from dataclasses import replace

from berth.api.kinds import TargetSpec
from berth.api.names import CANDIDATE_SCHEDULER, SELF_LINK
from berth.link.credentials import SecretName
from berth.link.dialer import Connection, Dialer
from berth.link.pipes import CONNECT
from berth.runtime.leadership import Term
from berth.tasks import cancel_until_done
from proxy.core.targets.fleet import CONNECTING
from proxy.link.reception import Reception
from proxy.link.self_link import SelfDialer
from proxy.link.session import Sessions


class Linker:
    def __init__(
        self, term: Term, reception: Reception, namespace: str, sessions: Sessions
    ) -> None:
        self._term = term
        self._reception = reception
        self._namespace = namespace
        self._sessions = sessions
        self._route: tuple[str, str, bool] | None = None
        self._task: asyncio.Task[None] | None = None

    async def follow_spec(self) -> None:
        """Links anew if the spec has come to name another way there."""
        spec = self._sessions.target.spec
        if spec and self._route != (
            route := (spec.endpoint, spec.credentials_secret, spec.is_self)
        ):
            self._route = route
            if self._task:
                self.stop()
                await asyncio.wait([self._task])
            self._task = self._term.tasks.create_task(self._keep_linked(spec))

    def stop(self) -> None:
        if self._task:
            cancel_until_done([self._task])

    async def _keep_linked(self, spec: TargetSpec) -> None:
        sessions, target = replace(self._sessions, built_in=spec.self_alone), self._sessions.target
        secret = SecretName(target.namespace or self._namespace, spec.credentials_secret)
        try:
            if spec.dials_in:
                await self._reception.expect(self._term, sessions, secret)
            elif spec.self_alone:
                secret = SecretName(self._namespace, SELF_LINK)
                await self._keep_dialing(sessions, CANDIDATE_SCHEDULER, secret)
            else:
                await self._keep_dialing(sessions, spec.endpoint, secret)
        finally:
            sessions.scheduler.link_failed(target, CONNECTING)

    async def _keep_dialing(self, sessions: Sessions, endpoint: str, secret: SecretName) -> None:
        async def attend(connection: Connection) -> str:
            return str(await sessions.run(connection.open(CONNECT), connection.opened.set))

        dialer, client = SelfDialer if sessions.built_in else Dialer, self._term.client
        await dialer(client, sessions.target.key, endpoint, secret, attend, sessions.failed).run()
