"""Deletes what a scenario made. It needs only the Scenario's status, so anyone can do it."""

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
from berthctl.overlap import together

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

    async def empty(name: str, last: bool) -> None:
        paths = [path for path in made[name].collections if (path in _LAST) == last]
        await _empty(uid, clusters[name], paths)

    if SOURCE_CLUSTER in made:
        await empty(SOURCE_CLUSTER, last=False)
    await together(empty(name, last=False) for name in made if name != SOURCE_CLUSTER)
    await together(empty(name, last=True) for name in made)


async def _empty(uid: str, cluster: Cluster, collections: list[str]) -> None:
    left: list[str] = []

    async def sweep() -> bool:
        found = [await _delete_marked(uid, cluster, path) for path in collections]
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

    await together(delete() for _ in range(_DELETERS))
    return f"{len(found)} {plural} in {cluster.context}" if found else ""
