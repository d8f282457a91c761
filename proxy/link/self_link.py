"""The link of a Target that has `self` alone.

Its address and its CA are in the proxy's namespace, so a Target's owner has a say in neither.
"""

import secrets

import grpc
import msgspec

from berth.api import names
from berth.kube.calls import APPLY_PATCH, Request, resource_path
from berth.kube.client import ApiError
from berth.link import credentials
from berth.link.credentials import CredentialsError
from berth.link.dialer import Connection, Dialer, channel_to
from berth.net import pki
from berth.net.pki import CA_FILE
from proxy.targets.virtual_nodes import owners


class SelfDialer(Dialer):
    """`peer` is the Target's key."""

    async def _open_channel(self) -> grpc.aio.Channel:
        try:
            endpoint, authority = await self._find_candidate(), await self._authority()
        except ApiError as error:
            raise CredentialsError(error.reply.message) from None
        source = names.NAMESPACE_SELF if "/" in self.peer else names.CLUSTER_SELF
        own = authority.issue(source, client=True, validity=10 * pki.YEAR)
        return channel_to(endpoint, own, [("grpc.ssl_target_name_override", names.SELF_HOST)])

    async def _renew(self, connection: Connection) -> None:
        """Each dial has a new certificate, which is never stored."""

    async def _find_candidate(self) -> str:
        namespace, chart = self.secret.namespace, names.CANDIDATE_SCHEDULER
        request = Request("GET", resource_path("services", namespace, chart))
        if (reply := await self.client.send(request)).code == 404:
            raise CredentialsError(f"the chart {chart} is not installed in namespace {namespace}")
        if not reply.ok:
            raise ApiError(request, reply)
        spec = msgspec.json.decode(reply.body)["spec"]
        host = spec.get("clusterIP", "None")
        port = next((p["port"] for p in spec.get("ports", ()) if p.get("name") == "link"), None)
        if host == "None" or not port:
            raise CredentialsError(f"Service {namespace}/{chart} has no cluster IP or no port link")
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    async def _authority(self) -> pki.Authority:
        if (await self.client.send(Request("GET", self.secret.path))).code == 404:
            await self._create_authority()
        trust = credentials.trust_in(self.secret, (await self.secret.read(self.client)).data)
        if not trust.authority:
            raise CredentialsError(f"{self.secret} has no ca.key; delete it, and it is made anew")
        return trust.authority

    async def _create_authority(self) -> None:
        token = secrets.token_hex(8)
        authority = pki.Authority.create(f"Berth self {token}")
        files = {
            CA_FILE: authority.certificate,
            credentials.CA_KEY_FILE: authority.key,
            credentials.HOSTS_FILE: names.SELF_HOST.encode(),
        }
        metadata = {"name": self.secret.name, "ownerReferences": await owners(self.client)}
        data = credentials.encode(files)
        manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        # RBAC can confine an apply to one name. As a new manager, it loses to whoever came first.
        request = Request("PATCH", self.secret.path, manifest, APPLY_PATCH, f"fieldManager={token}")
        if not (reply := await self.client.send(request)).ok and reply.code != 409:
            raise ApiError(request, reply)
