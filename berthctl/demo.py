"""The demo: a Deployment, a Job and an oversized pod, across a source and two targets."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from berth.api import names
from berth.kube.calls import Request, resource_path
from berth.kube.client import Client
from berth.kube.objects import Json, find_condition
from berthctl.objects import collection_of, create_all, until
from berthctl.sandbox.bring_up import Plan, Progress, admin_clients, temporary
from berthctl.sandbox.control_plane import SOURCE
from berthctl.sandbox.kubelets import RUN_FOR

_REPLICAS, _COMPLETIONS = 6, 4


def _template(app: str, cpu: str, **more: object) -> Json:
    container = {"name": app, "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    spec = {"schedulerName": names.PROXY_SCHEDULER, "containers": [container]} | more
    return {"metadata": {"labels": {"app": app}}, "spec": spec}


def _workloads() -> list[Json]:
    def manifest(version: str, kind: str, name: str, spec: Json) -> Json:
        metadata = {"name": name, "namespace": "default"}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    web = {
        "replicas": _REPLICAS,
        "selector": {"matchLabels": {"app": "web"}},
        "template": _template("web", "2"),
    }
    task = _template("batch", "1", restartPolicy="Never")
    task["metadata"]["annotations"] = {RUN_FOR: "1s"}
    job = {"completions": _COMPLETIONS, "parallelism": _COMPLETIONS, "template": task}
    return [
        manifest("apps/v1", "Deployment", "web", web),
        manifest("batch/v1", "Job", "batch", job),
        manifest("v1", "Pod", "oversized", _template("oversized", "64")["spec"]),
    ]


async def run_demo(progress: Progress) -> None:
    plan = Plan.uniform(targets=2, nodes=3)
    workloads = _workloads()
    paths = [f"{collection_of(w)}/{w['metadata']['name']}" for w in workloads]
    async with (
        temporary(plan, progress) as (folder, _),
        admin_clients(folder, list(plan.nodes)) as clients,
    ):
        source = clients[SOURCE]
        progress("Creating a Deployment, a Job and a 64-CPU pod in the source, which has no nodes")
        await create_all(source, workloads)

        async def settled() -> bool:
            web, job, big = [(await source.call(Request("GET", p)))["status"] for p in paths]
            counts = (web.get("readyReplicas"), job.get("succeeded"))
            return counts == (_REPLICAS, _COMPLETIONS) and bool(big.get("conditions"))

        await until("the workloads", settled, 60)
        _show(await _pods(source))

        progress("Deleting them")
        for path in paths:
            await source.call(Request("DELETE", path, {"propagationPolicy": "Background"}))

        async def empty() -> bool:
            return not any([await _pods(client) for client in clients.values()])

        await until("the pods to go", empty, 60)
        progress("No pod is left in any cluster. Ending the sandbox")
    progress("Done")


async def _pods(client: Client) -> list[Json]:
    return list((await client.call(Request("GET", resource_path("pods"))))["items"])


def _show(pods: list[Json]) -> None:
    table = Table("Pod in the source", "Phase", "Virtual node", "Really on", box=None)
    reasons = []
    for pod in pods:
        name, status = pod["metadata"]["name"], pod["status"]
        placed_on = pod["metadata"].get("annotations", {}).get(names.PLACED_ON)
        table.add_row(name, status["phase"], pod["spec"].get("nodeName", "-"), placed_on or "-")
        if not placed_on:
            why = find_condition(status["conditions"], "PodScheduled")["message"]
            reasons.append(Text(f"Why {name} waits: {why}"))
    Console().print("", table, "", *reasons, "", sep="\n")
