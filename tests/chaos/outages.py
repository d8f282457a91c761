"""What a bad target, a dead leader and a long absence of the proxy cost: `make outages`."""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory

import typer

from berth.api import names
from tests.chaos.faults import leader
from tests.support.builders import pod_json, workload
from tests.support.sandbox import condition, eventually, own_sandbox

BURST, SINGLES = 200, 15
_numbers = itertools.count()


def seconds_to_place(box, count, annotations=None):
    """From the first create until a watch has shown each pod bound."""
    source, label = box.source, {"batch": str(next(_numbers))}
    pods = [pod_json(f"pod-{next(_numbers)}", "10m", annotations, label) for _ in range(count)]
    bound = {"labelSelector": f"batch={label['batch']}", "fieldSelector": "spec.nodeName!="}
    with source.request("GET", "pods", watch="1", resourceVersion="0", **bound) as stream:
        start = time.monotonic()
        with ThreadPoolExecutor(8) as threads:
            created = threads.map(source.create, pods)
            added = (line for line in stream.iter_lines(chunk_size=None) if b"ADDED" in line[:20])
            assert len(list(itertools.islice(added, count))) == len(list(created))
            return time.monotonic() - start


def clear(box):
    box.source.delete("pods")
    eventually(lambda: not any(cluster.pods() for cluster in box.clusters), 120)
    time.sleep(2)


@contextmanager
def far_away(box):
    box.folder.kill("service-2")
    box.start("service-2", SANDBOX_ROUND_TRIP="500ms")
    box.await_links()
    yield
    with box.killed("service-2"):
        pass


@contextmanager
def hung(box):
    with box.paused("candidate-2"), box.paused("candidate-2-b"):
        yield


def bad_targets(box, repeats):
    states = {
        "healthy": nullcontext,
        "dead": lambda: box.killed("candidate-2", "candidate-2-b"),
        "hung": lambda: hung(box),
        "500 ms away": lambda: far_away(box),
    }
    times = {name: ([], []) for name in states}
    for _, (name, state) in itertools.product(range(repeats), states.items()):
        box.await_links()
        with state():
            # All within the time that the pings take to notice a hung target.
            times[name][0].extend(seconds_to_place(box, 1) for _ in range(SINGLES))
            times[name][1].append(seconds_to_place(box, BURST))
        box.await_links()
        clear(box)
    for name, (singles, bursts) in times.items():
        single, burst = statistics.median(singles) * 1000, statistics.median(bursts)
        print(
            f"target-2 {name:12} one pod {single:4.0f} ms, {BURST} pods {burst:.2f} s", flush=True
        )


def takeovers(box, repeats):
    sides = {"proxy": box.source, "candidate": box.targets[0]}
    for (side, cluster), signal in itertools.product(sides.items(), ("kill", "terminate")):
        times = []
        for _ in range(repeats):
            name, start = leader(cluster, side), time.monotonic()
            getattr(box.folder.process(name), signal)()
            eventually(lambda name=name: not box.folder.process(name))
            seconds_to_place(box, 1, {names.TARGETS: "target-1"})
            times.append(time.monotonic() - start)
            box.start(name)
        print(f"{signal} the leading {side}: next pod after at most {max(times):.1f} s", flush=True)
    clear(box)


def absent_proxy(box, minutes):
    source = box.source
    source.create(workload("apps/v1", "Deployment", "web", pod_json(), replicas=10))
    source.create(workload("batch/v1", "Job", "job", pod_json(restartPolicy="Never")))

    def ready():
        return {
            pod["metadata"]["uid"]
            for pod in source.pods()
            if condition(pod, "Ready").get("status") == "True"
            and "deletionTimestamp" not in pod["metadata"]
        }

    eventually(lambda: len(ready()) == 11)
    before = ready()
    with box.killed("proxy", "proxy-b"):
        time.sleep(minutes * 60)
        taints = source.get("/api/v1/nodes/berth-target-1")["spec"]["taints"]
    time.sleep(45)
    print(
        f"proxy down for {minutes} min: {len(before - ready())} of 11 pods evicted or not Ready, "
        f"{len(box.delegates())} delegates; the node had {[t['effect'] for t in taints]}"
    )


def main(repeats: int = 3, minutes_down: int = 10):
    with TemporaryDirectory() as path, own_sandbox(path, "--standbys", "--nodes=10") as box:
        if repeats:
            bad_targets(box, repeats)
            takeovers(box, repeats)
        if minutes_down:
            absent_proxy(box, minutes_down)


if __name__ == "__main__":
    typer.run(main)
