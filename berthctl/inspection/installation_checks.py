"""Whether a chart's CRDs, permissions and daemon are in order."""

from collections.abc import Iterator

from berth.api import crds, kinds, names
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Json, find_condition
from berthctl.access.cluster import Cluster
from berthctl.inspection.findings import Finding
from berthctl.overlap import together

# What each daemon cannot work without, in any namespace: RESOURCE[.GROUP][/SUBRESOURCE], verbs.
_NEEDS = {
    names.PROXY_SCHEDULER: {
        "pods": "get list watch patch delete",
        "pods/binding": "create",
        "pods/status": "patch",
        "nodes": "list watch create patch",
        "nodes/status": "patch",
        "targets.berth.dev": "list watch",
        "targets.berth.dev/status": "patch",
        "clustertargets.berth.dev": "list watch",
        "clustertargets.berth.dev/status": "patch",
        "placementpolicies.berth.dev": "list watch",
        "placementpolicies.berth.dev/status": "patch",
    },
    names.CANDIDATE_SCHEDULER: {
        "pods": "get list watch create patch delete",
        "nodes": "list watch",
        "namespaces": "list watch",
        "services": "list watch",
        "persistentvolumes": "list watch",
        "persistentvolumeclaims": "list watch",
        "sources.berth.dev": "list watch",
        "sources.berth.dev/status": "patch",
        "clustersources.berth.dev": "list watch",
        "clustersources.berth.dev/status": "patch",
        "anchors.berth.dev": "list watch create",
    },
}
_REVIEWS = resource_path("subjectaccessreviews", group_version="authorization.k8s.io/v1")
_CRDS = resource_path("customresourcedefinitions", group_version="apiextensions.k8s.io/v1")


def restore(chart: str, home: str) -> str:
    return f"restore the chart's objects: helm upgrade RELEASE charts/{chart} -n {home}"


async def check_crds(cluster: Cluster, chart: str) -> list[Finding]:
    problems = []
    for kind in (kind for kind in crds.KINDS if kind.chart == chart):
        name = f"{kind.plural}.{names.GROUP}"
        if not (installed := await cluster.find(f"{_CRDS}/{name}")):
            problems.append(f"{name} is missing")
        elif lacking := missing_parts(installed, crds.definition(kind)):
            problems.append(f"{name} is out of date: it lacks {', '.join(lacking[:4])}")
    subject = f"CRDs of {chart}"
    if not problems:
        return [Finding("ok", subject, "up to date")]
    fix = f"kubectl apply --server-side --force-conflicts -f charts/{chart}/crds"
    return [Finding("broken", subject, "; ".join(problems), fix)]


def missing_parts(installed: Json, wanted: Json) -> list[str]:
    """A newer definition lacks nothing."""

    def parts(definition: Json) -> Iterator[str]:
        for version in definition["spec"]["versions"]:
            if version["name"] == names.VERSION:
                yield from (f"the subresource {name}" for name in version.get("subresources", ()))
                yield from _fields(version["schema"]["openAPIV3Schema"], "")

    return sorted(set(parts(wanted)) - set(parts(installed)))


def _fields(schema: Json, parent: str) -> Iterator[str]:
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield parent + name
        yield from _fields(field, f"{parent}{name}.")


async def check_permissions(cluster: Cluster, chart: str, home: str) -> list[Finding]:
    async def allowed(verb: str, what: str, namespace: str) -> bool:
        named, _, subresource = what.partition("/")
        resource, _, group = named.partition(".")
        action = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        if namespace:
            action |= {"namespace": namespace, "name": chart}
        groups = [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{home}",
        ]
        user = f"system:serviceaccount:{home}:{chart}"
        spec = {"user": user, "groups": groups, "resourceAttributes": action}
        review = await cluster.call(Request("POST", _REVIEWS, {"spec": spec}))
        return bool(review["status"].get("allowed"))

    needs = [(verb, what, "") for what, verbs in _NEEDS[chart].items() for verb in verbs.split()]
    needs += [(verb, "leases.coordination.k8s.io", home) for verb in ("get", "update")]
    if chart == names.PROXY_SCHEDULER:
        needs.append(("list", "leases.coordination.k8s.io", home))
    subject = f"ServiceAccount {home}/{chart}"
    # One first, so that a user who may not ask is refused once.
    answers = [await allowed(*needs[0]), *await together(allowed(*n) for n in needs[1:])]
    if denied := [" ".join(need[:2]) for need, ok in zip(needs, answers, strict=True) if not ok]:
        listed = ", ".join(denied[:6]) + (f" and {len(denied) - 6} more" if denied[6:] else "")
        return [Finding("broken", subject, f"it may not {listed}", restore(chart, home))]
    return [Finding("ok", subject, "has the permissions that placing needs")]


async def explain_no_leader(cluster: Cluster, chart: str, home: str) -> Finding:
    path = resource_path("deployments", home, chart, group_version="apps/v1")
    own = f"app.kubernetes.io/name={chart}"
    try:
        pods = [pod async for pod in cluster.items(resource_path("pods", home), labelSelector=own)]
        cause, fix = why_no_leader(await cluster.find(path), pods, chart, home)
    except ApiError as error:
        cause, fix = f"the cause is hidden: {error.reply.message}", "ask the cluster's admin"
    return Finding("broken", chart, f"no replica leads: {cause}", fix)


def why_no_leader(
    deployment: Json | None, pods: list[Json], chart: str, home: str
) -> tuple[str, str]:
    """The cause, and the fix."""
    logs = f"read the reason in: kubectl logs -n {home} deployment/{chart}"
    if not deployment:
        return "its Deployment is missing", restore(chart, home)
    if deployment["spec"].get("replicas") == 0:
        return "it has 0 replicas", f"kubectl scale -n {home} deployment/{chart} --replicas=2"
    conditions = deployment.get("status", {}).get("conditions", ())
    if failure := find_condition(conditions, "ReplicaFailure").get("message"):
        return failure, f"have namespace {home} admit its pods"
    for pod in pods:
        name, status = pod["metadata"]["name"], pod["status"]
        scheduled = find_condition(status.get("conditions", ()), "PodScheduled")
        if scheduled.get("status") == "False":
            cause = f"pod {name} has no node: {scheduled.get('message')}"
            return cause, "add a node, or change the chart's nodeSelector, tolerations or resources"
        for container in status.get("containerStatuses", ()):
            reason = container.get("state", {}).get("waiting", {}).get("reason", "")
            if "Image" in reason:
                cause = f"pod {name} is in {reason} for {container.get('image')}"
                return cause, "set the chart's image.repository, image.tag or imagePullSecrets"
            if reason == "CrashLoopBackOff":
                return f"pod {name} keeps ending", f"{logs} --previous"
            if reason:
                return f"pod {name} is in {reason}", f"kubectl describe -n {home} pod/{name}"
    return "its lease is not being renewed", logs


async def check_anchor(cluster: Cluster, home: str) -> list[Finding]:
    anchor = await cluster.find(kinds.ANCHOR.path(name=names.ANCHOR))
    if anchor and "deletionTimestamp" not in anchor["metadata"]:
        return []
    state = "being deleted" if anchor else "missing"
    fix = (
        "the candidate makes a new one once the old is gone; if it does not, read: "
        f"kubectl logs -n {home} deployment/{names.CANDIDATE_SCHEDULER}"
    )
    return [Finding("broken", f"Anchor {names.ANCHOR}", f"{state}, so no pod is taken", fix)]
