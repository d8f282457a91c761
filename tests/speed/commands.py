"""Times the webhook and each command on a sandbox, then at ten times the size: `make commands`."""

import asyncio
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from rich.console import Console
from rich.table import Column, Table

from berth.api import names
from berthctl.objects import create_all, until
from berthctl.sandbox.bring_up import admin_clients
from tests.support import live_scenarios
from tests.support.builders import container, pod_json
from tests.support.sandbox import Sandbox, berthctl, eventually, target_path

CREATES = 100
# Of the pod that the webhook is asked about.
VARIABLES = 20


def timed(action, *arguments, **options):
    begun = time.monotonic()
    action(*arguments, **options)
    return time.monotonic() - begun


async def fill(box, pods):
    async def all_run():
        await asyncio.sleep(1)
        waiting = box.source.call("GET", "pods", fieldSelector="status.phase=Pending", limit=1)
        return not waiting["items"]

    home = {"namespace": "default"}
    manifests = (pod_json(f"pod-{n}", f"{10 + n % 20}m", meta=home) for n in range(pods))
    async with admin_clients(box.folder, ["source"]) as clients:
        await create_all(clients["source"], manifests)
    await until("the pods to run", all_run, 900)
    for target in box.targets:
        eventually(lambda t=target: not any("finalizers" in p["metadata"] for p in t.pods()), 300)


def webhook_seconds(box, variables):
    """What election adds to a create."""
    env = [{"name": f"SETTING_{n}", "value": "x" * 40} for n in range(variables)]

    def create(**fields):
        pod = pod_json("asked", containers=[container(env=env)], **fields)
        return timed(box.source.call, "POST", "pods", pod, dryRun="All")

    elected = {"annotations": {names.ELECT: ""}, "schedulerName": "default-scheduler"}
    return statistics.median(create(**elected) - create() for _ in range(CREATES))


def measure(home, nodes, pods, variables):
    place, seconds = ("--dir", home / "sandbox"), {}

    def command(label, *arguments):
        begun = time.monotonic()
        output = berthctl(*arguments, env={"KUBECONFIG": str(home / "sandbox/kubeconfig")}).stdout
        seconds[label] = time.monotonic() - begun
        return output

    command("--help", "--help")
    command("sandbox up", "sandbox", "up", *place, f"--nodes={nodes}")
    try:
        box = Sandbox(home / "sandbox")
        asyncio.run(fill(box, pods))
        seconds["The webhook"] = webhook_seconds(box, variables)
        for context in ("source", "target-1"):
            for verb in ("status", "doctor"):
                command(f"{verb} in {context}", verb, f"--context={context}")
        command("explain", "explain", "pod-0")
        (home / "today.yaml").write_text(command("snapshot", "snapshot"))
        command("simulate, of that snapshot", "simulate", home / "today.yaml")
        script = live_scenarios.written(home, live_scenarios.fleet_trial("default"))
        command("scenario run", "scenario", "run", script)
        box.folder.process("proxy").terminate()
        eventually(lambda: not box.folder.process("proxy"))
        seconds["The proxy's start, until both targets answer"] = timed(
            lambda: (box.start("proxy"), box.await_links())
        )
        ends = ("--source=source", "--target=target-2")
        endpoint = box.source.get(target_path("target-2"))["spec"]["endpoint"]
        command("unlink --force", "unlink", *ends, "--force")
        command("link", "link", *ends, "-A", f"--endpoint={endpoint}")
    finally:
        command("sandbox down", "sandbox", "down", *place)
    return seconds


def main(nodes: int = 50, pods: int = 500):
    columns = {}
    for times in (1, 10):
        with TemporaryDirectory(prefix="berth-commands-") as home:
            title = f"{2 * nodes * times:,} nodes, {pods * times:,} pods"
            columns[title] = measure(Path(home), nodes * times, pods * times, VARIABLES * times)
    table = Table("Seconds", *(Column(title, justify="right") for title in columns))
    small, large = columns.values()
    for label in small:
        table.add_row(label, f"{small[label]:.3f}", f"{large[label]:.3f}")
    Console().print(table)


if __name__ == "__main__":
    typer.run(main)
