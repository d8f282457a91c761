"""The CAs of the targets that dial in. A standby needs them too, to be able to say so."""

import asyncio
from collections.abc import Hashable
from contextlib import suppress

from pydantic import ValidationError

from berth.api.kinds import TargetSpec
from berth.api.names import TARGET_SPEC, VIRTUAL_NODE
from berth.kube.calls import resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Node, decode_node
from berth.kube.watch import Watch
from berth.link.credentials import CredentialsError, SecretName, Trust, trust_in
from berth.tasks import happens_within
from proxy.core.targets.fleet import key_of_node

# The proxy may read a Secret by its name, but not watch it.
_POLL_SECONDS = 5.0


class CallerTrust:
    def __init__(self, client: Client, namespace: str) -> None:
        # Or why the Secret gives none.
        self.of: dict[SecretName, Trust | str] = {}
        self.roots = b""
        self._client = client
        self._namespace = namespace
        self._wanted: dict[Hashable, SecretName] = {}
        self._changed = asyncio.Event()

    def want(self, owner: Hashable, secret: SecretName) -> None:
        if self._wanted.get(owner) != secret:
            self._wanted[owner] = secret
            self._changed.set()

    def drop(self, owner: Hashable) -> None:
        self._wanted.pop(owner, None)

    async def keep_current(self) -> None:
        # Virtual nodes also tell of deleted Targets that still have pods.
        nodes = Watch(
            self._client,
            resource_path("nodes"),
            decode_node,
            self._node_changed,
            lambda uid, last: self.drop(uid),
            selectors={"labelSelector": VIRTUAL_NODE},
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(nodes.run())
            while True:
                self._changed.clear()
                await self._read_all()
                await happens_within(self._changed, _POLL_SECONDS)

    def _node_changed(self, node: Node) -> None:
        meta = node.metadata
        namespace = (key_of_node(meta.name) or "").rpartition("/")[0] or self._namespace
        with suppress(ValidationError):
            spec = TargetSpec.model_validate_json(meta.annotations.get(TARGET_SPEC, ""))
            if spec.dials_in:
                self.want(meta.uid, SecretName(namespace, spec.credentials_secret))
                return
        self.drop(meta.uid)

    async def _read_all(self) -> None:
        # TLS takes the first of two CAs that look alike, so the proxy's own namespace goes first.
        names = sorted(dict.fromkeys(self._wanted.values()), key=self._foreign)
        self.of = {name: await self._read(name) for name in names}
        cas = (trust.ca for trust in self.of.values() if isinstance(trust, Trust))
        self.roots = b"".join(dict.fromkeys(cas))

    def _foreign(self, name: SecretName) -> bool:
        return name.namespace != self._namespace

    async def _read(self, name: SecretName) -> Trust | str:
        try:
            return trust_in(name, (await name.read(self._client)).data)
        except CredentialsError as error:
            cause = error.__cause__
            if isinstance(cause, ApiError) and cause.reply.code not in (403, 404):
                return self.of.get(name, str(error))
            return str(error)
