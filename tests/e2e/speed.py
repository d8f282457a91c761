"""The figures of docs/logs-and-exec.md: `python -m tests.e2e.run -s tests/e2e/speed.py`."""

import itertools
import json
import statistics
import subprocess
import time
from contextlib import ExitStack

from tests.e2e.support import DIALED, busybox, kubectl, running_kubectl

MIB = 2**20
LINES, LINE_BYTES, EXEC_BYTES = 50_000, 200, 30 * MIB
ROUNDS, PODS, STALLED = 3, 8, 8
FLOOD = ("--", "cat", "/dev/zero")
_numbers = itertools.count()


def ways(box):
    """The context and the pod, by title."""
    direct = ("target-1", box.delegate("target-1")[1]["metadata"]["name"])
    return {
        "direct": direct,
        "proxy dials": ("source", "target-1"),
        "candidate dials": ("source", DIALED),
    }


def test_throughput(box, shells):
    fill = f"yes {'x' * (LINE_BYTES - 1)} | head -n {LINES} >/proc/1/fd/1"
    for pod in ("target-1", DIALED):
        kubectl(box, "exec", pod, "--", "sh", "-c", fill)
    reads = {
        "logs": ([f"--tail={LINES}"], LINES * LINE_BYTES),
        "exec": (["--", "head", "-c", str(EXEC_BYTES), "/dev/zero"], EXEC_BYTES),
    }
    for verb, (arguments, size) in reads.items():
        rates = {title: [] for title in ways(box)}
        for _, (title, (context, pod)) in itertools.product(range(ROUNDS), ways(box).items()):
            begun = time.monotonic()
            output = kubectl(box, verb, pod, *arguments, context=context)[1]
            rates[title].append(round(size / MIB / (time.monotonic() - begun), 1))
            assert len(output) == size, title
        print(f"\n{verb}, MiB/s: {rates}")


def time_to_bind(box):
    name = f"timed-{next(_numbers)}"
    # The node has no such image, and so spends little on it.
    pod = busybox(name, "", image="none", imagePullPolicy="Never")
    with box.source.request(
        "GET", "pods", watch="1", resourceVersion="0", fieldSelector=f"metadata.name={name}"
    ) as watch:
        begun = time.monotonic()
        box.source.create(pod)
        lines = watch.iter_lines(chunk_size=None)
        next(line for line in lines if "nodeName" in json.loads(line)["object"]["spec"])
        took = time.monotonic() - begun
    box.source.delete(f"pods/{name}")
    time.sleep(0.2)
    return 1000 * took


def test_placement_beside_a_flood(box, shells):
    floods = {"none": None} | ways(box)
    times = {title: [] for title in floods}
    for _, (title, way) in itertools.product(range(ROUNDS), floods.items()):
        with ExitStack() as stack:
            if way:
                options = {"context": way[0], "stdout": subprocess.DEVNULL}
                stack.enter_context(running_kubectl(box, "exec", way[1], *FLOOD, **options))
                time.sleep(1)
            times[title] += [time_to_bind(box) for _ in range(PODS)]
            if way:
                kubectl(
                    box, "exec", way[1], "--", "sh", "-c", "kill $(pidof cat -o 1)", context=way[0]
                )
    medians = {title: round(statistics.median(each)) for title, each in times.items()}
    print(f"\ncreate to bound, median ms: {medians}")


def test_memory_of_stalled_streams(box, shell):
    def used():
        return [
            box.folder.process(name).memory_info().rss / MIB for name in ("proxy", "candidate-1")
        ]

    before = used()
    with ExitStack() as stack:
        for _ in range(STALLED):
            stack.enter_context(running_kubectl(box, "exec", shell, *FLOOD)).stdout.read(1)
        for _ in range(2):
            time.sleep(4)
            grown = [
                round((now - was) / STALLED, 1) for was, now in zip(before, used(), strict=True)
            ]
            print(f"\n{shell}: MiB a stalled stream, in the proxy and the candidate: {grown}")
