"""What the charts' two pre-delete hooks share. Each step may be repeated."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from functools import partial

from berth.errors import UserError
from berth.kube.calls import LEASES, STRATEGIC_PATCH, Request, patch, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Meta, decode_object
from berth.kube.retry import repeat_if_safe

log = logging.getLogger(__name__)

_RBAC = "rbac.authorization.k8s.io/v1"
_SENDERS = 16


async def send_all(client: Client, requests: Iterable[Request]) -> list[ApiError]:
    """The failures. An object that has gone or been replaced is none."""
    remaining, failures = iter(requests), []

    async def send() -> None:
        for request in remaining:
            reply = await repeat_if_safe(request, partial(client.send, request))
            replaced = reply.code == 409 or (reply.code == 422 and "metadata.uid" in reply.message)
            if not (reply.ok or reply.code == 404 or replaced):
                failures.append(ApiError(request, reply))

    await asyncio.gather(*(send() for _ in range(_SENDERS)))
    return failures


async def do_all(client: Client, requests: Iterable[Request]) -> None:
    if failures := await send_all(client, requests):
        more = f" (and {len(failures) - 1} more)" if failures[1:] else ""
        raise UserError(f"{failures[0]}{more}")


async def revoke(client: Client, chart: str) -> None:
    """Ends the daemon's right to write pods. Unlike ending its pods, this holds for any replica."""
    path = resource_path("clusterrolebindings", name=chart, group_version=_RBAC)
    await do_all(client, [Request("DELETE", path)])
    log.info("revoked the permissions of %s", chart)


async def drop_finalizer(client: Client, pods: Sequence[Meta], finalizer: str) -> None:
    def without(pod: Meta) -> Request:
        change = {"uid": pod.uid, "$deleteFromPrimitiveList/finalizers": [finalizer]}
        return patch(pod_path(pod), {"metadata": change}, STRATEGIC_PATCH)

    await do_all(client, map(without, pods))
    log.info("dropped %s from %d pods", finalizer, len(pods))


async def clear_lease(client: Client, chart: str, namespace: str) -> None:
    """A daemon would make it anew, so it goes with the account, which Helm deletes after roles."""
    lease = resource_path("leases", namespace, chart, group_version=LEASES)
    request = Request("GET", resource_path("serviceaccounts", namespace, chart))
    reply = await client.send(request)
    if reply.code == 404:
        return await do_all(client, [Request("DELETE", lease)])
    if not reply.ok:
        raise ApiError(request, reply)
    uid = decode_object(reply.body).metadata.uid
    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": chart, "uid": uid}
    await do_all(client, [patch(lease, {"metadata": {"ownerReferences": [owner]}})])


def pod_path(pod: Meta) -> str:
    return resource_path("pods", pod.namespace, pod.name)
