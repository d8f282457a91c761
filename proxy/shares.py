"""What a proxy that has a share of the namespaces watches, and how it keeps out of the others'."""

import re
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlencode

import msgspec

from berth.api import names
from berth.api.shares import WHOLE, Share, namespaces_in
from berth.errors import UserError
from berth.kube.calls import LEASES, Request, resource_path
from berth.kube.client import Client
from berth.kube.lease import LEASE_SECONDS
from berth.kube.objects import Json, Object
from berth.kube.watch import list_all
from proxy.core.pods.source import SourcePod
from proxy.core.shares import Claims
from proxy.core.targets.fleet import virtual_node_name
from proxy.targets.virtual_nodes import owners

# Each costs its proxy a watch for pods, and several more.
MAX_WATCHED = 64
_MAX_NAME = 32


def read_share(name: str | None, own: str | None, others: str | None) -> tuple[str, Share]:
    """The Lease and the share, from --share, --namespaces and --except-namespaces."""
    if (name is None) != (own is None) or None not in (name, others):
        raise UserError("give --share with --namespaces, or to the main proxy --except-namespaces")
    if (text := own if others is None else others) is None:
        return names.PROXY_SCHEDULER, WHOLE
    try:
        share = Share(namespaces_in(text), rest=name is None)
    except ValueError as error:
        raise UserError(f"--{'except-' * (name is None)}namespaces: {error}") from None
    if name is None:
        return names.PROXY_SCHEDULER, share
    if not re.fullmatch(names.DNS_LABEL, name := name.strip().lower()) or len(name) > _MAX_NAME:
        raise UserError(f"--share: {name[:80]!r} is not up to {_MAX_NAME} of a-z, 0-9 and hyphens")
    if len(share.namespaces) > MAX_WATCHED:
        raise UserError(f"--namespaces: a share has at most {MAX_WATCHED}")
    return names.SHARE_PREFIX + name, share


def scopes(
    share: Share, path: Callable[[str], str], *fields: str
) -> Iterator[tuple[str, dict[str, str]]]:
    """The path and the selectors of each watch. No selector can say: a or b."""
    listed = sorted(share.namespaces)
    if share.rest:
        fields += tuple(f"metadata.namespace!={namespace}" for namespace in listed)
    for namespace in [""] if share.rest else listed:
        yield path(namespace), {"fieldSelector": ",".join(fields)} if fields else {}


async def has_pods(client: Client, profile: str, key: str) -> bool:
    """By live reads, for the main proxy, which does not watch the shares' pods."""
    path, ours = resource_path("pods"), f"spec.schedulerName={profile}"

    async def bound() -> bool:
        query = {"fieldSelector": f"{ours},spec.nodeName={virtual_node_name(key)}", "limit": "1"}
        page = await client.call(Request("GET", path, query=urlencode(query)))
        return bool(page["items"] or page["metadata"].get("continue"))

    if await bound():
        return True
    unbound = await list_all(client, path, SourcePod.parse, fieldSelector=f"{ours},spec.nodeName=")
    # One may have been bound between the two reads.
    return any(pod.choice and pod.choice.target == key for pod in unbound) or await bound()


class OtherProxies:
    """The Neighbours of a proxy's Lease."""

    def __init__(self, client: Client, namespace: str, lease: str, share: Share) -> None:
        self._client = client
        self._path = resource_path("leases", namespace, group_version=LEASES)
        self._share = share
        self._claims = Claims(lease, share, LEASE_SECONDS)

    async def obstacle(self) -> str:
        listed = (await self._client.call(Request("GET", self._path)))["items"]
        leases = msgspec.convert(listed, list[Object])
        if not (found := self._claims.obstacle(leases, time.monotonic())):
            return ""
        for lease in listed:
            if lease["metadata"]["name"] == found.lapsed:
                # It names the version, so it fails if the holder has renewed.
                lease["spec"]["holderIdentity"] = ""
                await self._client.send(Request("PUT", f"{self._path}/{found.lapsed}", lease))
        return found.reason

    async def announce(self, metadata: Json, epoch: int) -> Json:
        marks = metadata["annotations"] | {names.SHARE: f"{epoch} {self._share}"}
        if not self._share.rest and "uid" not in metadata:
            # So that an uninstall clears it, whatever shares there have been.
            metadata = metadata | {"ownerReferences": await owners(self._client)}
        return metadata | {"annotations": marks}
