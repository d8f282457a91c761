"""Whether Kubernetes' own controllers and schedulers have finished with a scenario's objects.

Each function names what is still under way, or returns nothing.
"""

from collections.abc import Iterable

from berth.kube.objects import Json, Node, Pod, find_condition

WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "Job")


def workload_busy(kind: str, workload: Json, pods: Iterable[Pod]) -> str:
    """`pods` are those that it owns."""
    meta, spec, status = workload["metadata"], workload["spec"], workload.get("status", {})
    conditions = {c["type"] for c in status.get("conditions", ()) if c["status"] == "True"}
    living = [p for p in pods if not (p.status.finished or p.metadata.deletion_timestamp)]
    if kind == "Job":
        wanted = spec["parallelism"]
        if "completions" in spec:
            wanted = min(wanted, spec["completions"] - status.get("succeeded", 0))
        # After a failure it backs off, and with no count of completions one success ends it.
        over = (
            conditions
            or status.get("failed")
            or ("completions" not in spec and status.get("succeeded"))
        )
        done = bool(over) or len(living) >= wanted
    elif status.get("observedGeneration", 0) < meta["generation"]:
        done = False
    else:
        # Its next pod waits for this one.
        held_up = kind == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel"
        held_up = held_up and any(not pod.spec.node_name for pod in living)
        refused = "ReplicaFailure" in conditions
        done = kind == "Deployment" or held_up or refused or len(living) == spec["replicas"]
    return (
        ""
        if done
        else f"{kind} {meta['name']} to have its {'replicas' if kind != 'Job' else 'pods'}"
    )


def node_busy(node: Node) -> str:
    """Admission taints every new node, until a controller has seen that it is Ready."""
    tainted = any(taint.key == "node.kubernetes.io/not-ready" for taint in node.spec.taints)
    return (
        f"node {node.metadata.name} to lose its not-ready taint" if tainted and node.ready else ""
    )


def is_unplaced(pod: Pod) -> bool:
    gone = pod.status.finished or pod.metadata.deletion_timestamp
    return not (gone or pod.spec.node_name or pod.spec.scheduling_gates)


def scheduler_busy(pod: Pod) -> str:
    refused = find_condition(pod.status.conditions, "PodScheduled").get("status") == "False"
    if not is_unplaced(pod) or (refused and not pod.status.nominated_node_name):
        return ""
    return f"{pod.spec.scheduler_name} to place or turn down pod {pod.metadata.name}"
