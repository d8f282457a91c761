"""Deletes what a scenario made. It needs only the Scenario's status, so anyone can do it."""

import asyncio
from collections.abc import Mapping

from berth.api.names import SCENARIO
from berth.api.scenarios.spec import SOURCE_CLUSTER
from berth.api.scenarios.turns import Made
from berth.errors import UserError
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Json
from berthctl.access.cluster import Cluster
from berthctl.objects import until

CLEANUP_SECONDS = 180.0
_DELETERS = 16
# Pods end cleanly only while these are there.
_LAST = (resource_path("nodes"), resource_path("namespaces"))


def delete_request(path: str, found: Json, propagation: str) -> Request:
    only = {"uid": found["metadata"]["uid"]}
    return Request("DELETE", path, {"preconditions": only, "propagationPolicy": propagation})


async def clean_up(uid: str, made: Mapping[str, Made], clusters: Mapping[str, Cluster]) -> None:
    """The source's pods go first, and take their delegates with them."""
    for name, there in made.items():
        if await clusters[name].cluster_uid() != there.cluster_uid:
            context = clusters[name].context
            raise UserError(f"cluster {name}: the scenario did not run in the context {context}")
    places = [(name, path) for name, there in made.items() for path in there.collections]
    early = [place for place in places if place[1] not in _LAST]
    for stage in (
        [place for place in early if place[0] == SOURCE_CLUSTER],
        [place for place in early if place[0] != SOURCE_CLUSTER],
        [place for place in places if place[1] in _LAST],
    ):
        await _empty(uid, [(clusters[name], path) for name, path in stage])


async def _empty(uid: str, collections: list[tuple[Cluster, str]]) -> None:
    left: list[str] = []

    async def sweep() -> bool:
        found = [await _delete_marked(uid, cluster, path) for cluster, path in collections]
        left[:] = filter(None, found)
        return not left

    try:
        await until("the clean-up", sweep, CLEANUP_SECONDS)
    except UserError as error:
        raise UserError(f"{error}; left are {', '.join(left) or 'some objects'}") from None


async def _delete_marked(uid: str, cluster: Cluster, collection: str) -> str:
    """Says what it found, if anything."""
    found = await cluster.items_if_served(collection, labelSelector=f"{SCENARIO}={uid}")
    standing = (item for item in found if "deletionTimestamp" not in item["metadata"])
    prefix, _, plural = collection.rpartition("/")

    async def delete() -> None:
        for item in standing:
            meta = item["metadata"]
            namespace = "" if "/namespaces/" in collection else meta.get("namespace", "")
            own = resource_path(plural, namespace, meta["name"])
            path = prefix + own.removeprefix("/api/v1")
            request = delete_request(path, item, "Background")
            reply = await cluster.send(request)
            # The next sweep repeats what may pass.
            if reply.code in (401, 403):
                raise ApiError(request, reply)

    for outcome in await asyncio.gather(
        *(delete() for _ in range(_DELETERS)), return_exceptions=True
    ):
        if outcome:
            raise outcome
    return f"{len(found)} {plural} in {cluster.context}" if found else ""
