"""CPU, memory and API writes, read from outside the processes."""

import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from berth.kube.calls import Request
from berth.kube.client import ApiError, Client
from berthctl.sandbox.processes import Folder

_WRITES = {"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}


def cpu_seconds(folder: Folder) -> dict[str, float]:
    processes = {name: folder.process(name) for name in folder.names()}
    return {name: sum(process.cpu_times()[:2]) for name, process in processes.items() if process}


def ms_per_pod(before: dict[str, float], after: dict[str, float], pods: int) -> dict[str, float]:
    return {name: (seconds - before[name]) * 1000 / pods for name, seconds in after.items()}


def peak_bytes(folder: Folder, name: str) -> int:
    folder.check_alive(name)
    process = folder.process(name)
    assert process
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(peak[0]) * 1024


async def api_writes(client: Client) -> int:
    """By the server's own count, refused ones too. Not dry runs, leases or a Source's status."""
    request = Request("GET", "/metrics")
    reply = await client.send(request)
    if not reply.ok:
        raise ApiError(request, reply)
    lines = re.findall(r"^apiserver_request_total\{.*\n", reply.body.decode(), re.MULTILINE)
    return sum(
        int(sample.value)
        for family in text_string_to_metric_families("".join(lines))
        for sample in family.samples
        if sample.labels["verb"] in _WRITES
        and not sample.labels["dry_run"]
        and sample.labels["resource"] not in ("leases", "clustersources")
    )
