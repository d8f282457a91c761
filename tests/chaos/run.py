"""Pods with churn under random faults, on the sandbox: `make chaos`."""

import itertools
import random
import sys
import time
from tempfile import mkdtemp

import typer

from tests.chaos.faults import Faults
from tests.chaos.witness import SOURCE_UID, Witness, second_server
from tests.support.builders import pod_json
from tests.support.sandbox import own_sandbox

NODES = 20
REST_SECONDS = 240


class Churn:
    """Users who create and delete pods, and target owners who delete delegates."""

    def __init__(self, source, targets, witness, choose):
        self.created, self.sabotaged = 0, set()
        self._source, self._targets, self._witness, self._choose = source, targets, witness, choose
        self._numbers = itertools.count()

    def create(self, name=None):
        choose, annotations = self._choose, {}
        if choose.random() < 0.5:
            annotations["sandbox.berth.dev/run-for"] = choose.choice(("50ms", "1s", "5s"))
        if choose.random() < 0.1:
            annotations["berth.dev/handover"] = "true"
        name = name or f"pod-{next(self._numbers)}"
        cpu = choose.choice(("50m", "100m", "200m"))
        manifest = pod_json(name, cpu, annotations, restartPolicy="Never")
        manifest["metadata"]["namespace"] = self._source.namespace
        made = self._source.request("POST", "pods", manifest).ok
        self.created += made
        return made

    def disturb(self, count):
        choose = self._choose
        with self._witness.lock:
            pods = list(self._witness.pods.values())
            delegates = list(self._witness.delegates.values())
        # The newest are the likeliest to be in flight.
        for pod in choose.sample(pods[-4 * count :], min(count, len(pods))):
            name, forced = pod["metadata"]["name"], choose.random() < 0.2
            options = {"gracePeriodSeconds": 0} if forced else {}
            self._source.request("DELETE", f"pods/{name}", options)
            # As a StatefulSet does. It is refused while the name is taken.
            if choose.random() < 0.3:
                self.create(name)
        for pod in choose.sample(delegates[-4 * count :], min(count // 8, len(delegates))):
            self.sabotaged.add(pod["metadata"]["labels"][SOURCE_UID])
            options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
            for target in self._targets:
                target.request("DELETE", f"pods/{pod['metadata']['name']}", options)


def at_rest(witness, sabotaged, also=lambda: True):
    """The counts, once they are all 0 or the time is up."""
    deadline = time.monotonic() + REST_SECONDS
    while time.monotonic() < deadline:
        events = witness.events
        time.sleep(2)
        if events == witness.events and not any(witness.counts(sabotaged).values()) and also():
            break
    return witness.counts(sabotaged)


def empty_out(source, witness, sabotaged):
    for pod in source.pods():
        source.request("DELETE", f"pods/{pod['metadata']['name']}")
    return at_rest(witness, sabotaged, lambda: not witness.pods)


def leaked_nodes(source, witness, sabotaged):
    """On empty clusters, a pod that takes a whole node runs only where nothing is held."""
    for number in range(2 * NODES):
        source.create(pod_json(f"filler-{number}", 8))
    # Less than the pre-bind wait, which would hide a leak by ending it.
    deadline = time.monotonic() + 20
    while len(witness.delegates) < 2 * NODES and time.monotonic() < deadline:
        time.sleep(0.2)
    missing = 2 * NODES - len(witness.delegates)
    empty_out(source, witness, sabotaged)
    return missing


def main(pods: int = 5000, faults: int = 125, rounds: int = 5, seed: int | None = None):
    seed = random.randrange(10**6) if seed is None else seed
    choose, path, start = random.Random(seed), mkdtemp(prefix="berth-chaos-"), time.monotonic()
    print(f"Seed {seed}. Logs are in {path}", flush=True)
    with own_sandbox(path, "--standbys", f"--nodes={NODES}") as box:
        source, *targets = clusters = [second_server(box.folder, c.name) for c in box.clusters]
        witness = Witness(source, targets)
        churn, trouble = (
            Churn(source, targets, witness, choose),
            Faults(box.folder, clusters, choose),
        )
        burst, worst = -(-pods // faults), {}
        for number in range(1, rounds + 1):
            for _ in range(-(-faults // rounds)):
                strike, moment = trouble.plan(), choose.randrange(burst)
                for index in range(burst):
                    assert churn.create()
                    if index == moment:
                        strike()
                churn.disturb(burst // 4)
                time.sleep(choose.uniform(1, 4))
            trouble.await_mended()
            found = [at_rest(witness, churn.sabotaged), empty_out(source, witness, churn.sabotaged)]
            box.await_links()
            found.append({"leaked reservations": leaked_nodes(source, witness, churn.sabotaged)})
            for name, count in (item for counts in found for item in counts.items()):
                worst[name] = max(count, worst.get(name, 0))
            seconds, total = time.monotonic() - start, trouble.done.total()
            print(f"Round {number}: {seconds:.0f} s, {total} faults, {worst}", flush=True)
        worst["gaps in the watcher's record"] = len(witness.gaps)
        daemons = [name for name in box.folder.names() if name.startswith(("proxy", "candidate"))]
        logs = [box.folder.log(name).read_text(errors="replace") for name in daemons]
        worst["tracebacks in the daemons' logs"] = sum(log.count("Traceback") for log in logs)
        seen = f"{len(witness.runs)} got a delegate, and {witness.events} changes were seen"
        print(f"\n{churn.created} pods were created, {seen}", *witness.gaps)
    print("Faults:", ", ".join(f"{count} {kind}" for kind, count in sorted(trouble.done.items())))
    for name, count in worst.items():
        print(f"{count:6} {name}")
    sys.exit(any(worst.values()))


if __name__ == "__main__":
    typer.run(main)
