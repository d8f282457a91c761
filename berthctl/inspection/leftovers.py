"""What outlives a deleted Target or Source, and the next step."""

from collections import Counter
from collections.abc import Collection, Iterable

from berth.api import names
from berth.kube.objects import find_condition
from berthctl.access.cluster import Cluster
from berthctl.inspection import reading
from berthctl.inspection.findings import Finding
from berthctl.inspection.text import counted
from berthctl.link.parts import Mark, parts_of
from proxy.core.lifecycle.steps import TARGET_LOST
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import virtual_node_name


def target_kind(key: str) -> str:
    return "Target" if "/" in key else "ClusterTarget"


def deleted_target(key: str, pods: int, lost: bool = False) -> Finding:
    message = f"it is deleted, but still has {counted(pods, 'pod')}" + ", and is lost" * lost
    fix = (
        f"delete its pods, or kubectl drain {virtual_node_name(key)} --ignore-daemonsets; "
        "if berthctl unlink began this, then run that again"
    )
    # While its link lasts, this is a way to take a cluster out of service.
    return Finding("broken" if lost else "warning", f"{target_kind(key)} {key}", message, fix)


def deleted_source(name: str, delegates: int, namespace: str) -> Finding:
    message = f"it is deleted, but still has {counted(delegates, 'delegate')}"
    scope = f"-n {namespace}" if namespace else "-A"
    fix = f"restore its Source or ClusterSource, or kubectl delete pods {scope} -l {names.SOURCE}="
    return Finding("broken", f"source {name}", message, fix + name)


def judge_pods(pods: Iterable[SourcePod], targets: Collection[str]) -> dict[str, Finding]:
    """By the key of each target that has pods and no Target."""
    left, lost = Counter[str](), set()
    for pod in pods:
        if key := _deleted_target_of(pod, targets):
            left[key] += 1
            if find_condition(pod.view.status.conditions, "Ready").get("reason") == TARGET_LOST:
                lost.add(key)
    return {key: deleted_target(key, count, key in lost) for key, count in left.items()}


def _deleted_target_of(pod: SourcePod, targets: Collection[str]) -> str:
    return "" if (key := reading.target_of(pod)) in targets else key


def judge_delegates(
    owners: Iterable[str], sources: Collection[str], namespace: str
) -> list[Finding]:
    """`owners` has the source's name for each delegate. Any Source of that name keeps the link."""
    known = {key.rpartition("/")[2] for key in sources}
    left = Counter(name for name in owners if name not in known)
    return [deleted_source(name, count, namespace) for name, count in left.items()]


async def check_targets(
    cluster: Cluster, namespace: str, targets: Collection[str]
) -> list[Finding]:
    # Only the few that matter are kept in memory.
    pods = reading.source_pods(cluster, namespace)
    strays = [pod async for pod in pods if _deleted_target_of(pod, targets)]
    return list(judge_pods(strays, targets).values())


async def check_sources(
    cluster: Cluster, namespace: str, sources: Collection[str]
) -> list[Finding]:
    delegates = reading.delegates(cluster, namespace)
    owners = [pod["metadata"]["labels"][names.SOURCE] async for pod in delegates]
    return judge_delegates(owners, sources, namespace)


async def check_half_links(
    cluster: Cluster, namespace: str, targets: Collection[str]
) -> list[Finding]:
    """Link writes the Secret before the Target, and unlink removes it last."""
    ours, findings = f"{names.LINKED_FROM}={await cluster.cluster_uid()}", []
    for secret in await parts_of(cluster, "Secret", labelSelector=ours):
        if (mark := Mark.of(secret.found or {})) and mark.key not in targets:
            scope, _, name = mark.key.rpartition("/")
            if not namespace or scope in ("", namespace):
                options = f"--target-name {name}" + f" -n {scope}" * bool(scope)
                fix = f"to finish: berthctl unlink --source CONTEXT --target CONTEXT {options}"
                subject = f"{target_kind(mark.key)} {mark.key}"
                findings.append(Finding("warning", subject, "it is gone, but not its Secret", fix))
    return findings
