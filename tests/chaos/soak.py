"""The daemons' memory over an hour of churn, on the sandbox: `make soak`."""

import itertools
import random
import statistics
import sys
import time
from collections import deque
from tempfile import TemporaryDirectory

import typer

from tests.support.builders import pod_json
from tests.support.sandbox import own_sandbox

DAEMONS = ("proxy", "candidate-1", "candidate-2")
ALIVE = 100
# Caches fill during the first half. The second may add this much.
TOLERATED_MIB = 3.0


def workloads(choose):
    """Pods of ever new workloads, so that anything kept per template or name shows as growth."""
    for app in itertools.count():
        name, kind = f"app-{app}", choose.random()
        cpu = "100" if kind < 0.1 else f"{choose.randint(10, 200)}m"
        marks = {"sandbox.berth.dev/run-for": "2s"} if kind > 0.6 else {}
        marks |= {"berth.dev/handover": "true"} if kind > 0.9 else {}
        volumes = [{"name": "settings", "configMap": {"name": name}}] if 0.4 < kind < 0.7 else []
        if volumes:
            yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        for number in range(choose.randint(1, 8)):
            yield pod_json(
                f"{name}-{number}",
                cpu,
                marks,
                {"app": name},
                restartPolicy="Never",
                volumes=volumes,
            )


def own_mib(process):
    """Less the pages of files, which the kernel may drop at any time, and so hide a leak."""
    memory = process.memory_full_info()
    return (memory.rss - memory.shared + memory.swap) / 2**20


def main(minutes: int = 60, per_second: int = 5, seed: int = 1):
    objects, alive, pods = workloads(random.Random(seed)), deque(), 0
    sizes = {name: [] for name in DAEMONS}
    with TemporaryDirectory(prefix="berth-soak-") as path, own_sandbox(path, "--nodes=10") as box:
        start = time.monotonic()
        for second in range(1, minutes * 60 + 1):
            for manifest in itertools.islice(objects, per_second):
                box.source.create(manifest)
                pods += manifest["kind"] == "Pod"
                alive.append(f"{manifest['kind'].lower()}s/{manifest['metadata']['name']}")
            while len(alive) > ALIVE:
                box.source.delete(alive.popleft())
            time.sleep(max(0, start + second - time.monotonic()))
            if second % 60 == 0:
                for name in DAEMONS:
                    sizes[name].append(own_mib(box.folder.process(name)))
                now = ", ".join(f"{name} {mib[-1]:.1f}" for name, mib in sizes.items())
                held = f"{len(box.delegates())} delegates"
                print(f"Minute {second // 60}: {pods} pods so far, {held}. MiB: {now}", flush=True)
    late = {name: mib[minutes // 2 :] for name, mib in sizes.items()}
    growth = {
        name: statistics.linear_regression(range(len(mib)), mib).slope * len(mib)
        for name, mib in late.items()
    }
    print("Growth in the second half, MiB:", *(f"{n} {mib:+.1f}" for n, mib in growth.items()))
    sys.exit(max(growth.values()) > TOLERATED_MIB)


if __name__ == "__main__":
    typer.run(main)
