"""Kills, pauses and cut links, each mended after a while."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

# What is hit, how, and how often. Some pauses outlast a lease, a ping and a request's deadline.
MENU = {
    ("proxy", "kill"): 5,
    ("proxy", "terminate"): 2,
    ("proxy", "pause"): 3,
    ("candidate", "kill"): 5,
    ("candidate", "terminate"): 2,
    ("candidate", "pause"): 3,
    ("link", "kill"): 3,
    ("link", "pause"): 2,
    ("apiserver", "kill"): 2,
    ("apiserver", "pause"): 2,
    ("etcd", "pause"): 1,
}
_SECONDS = (0.2, 0.5, 1, 1, 2, 2, 4, 8, 14, 24)


def leader(cluster, side):
    """The name of the process that holds the lease, or last did."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/berth-system/leases/berth-{side}"
    return cluster.get(path)["spec"].get("holderIdentity", "").rpartition("_")[0]


class Faults:
    def __init__(self, folder, clusters, choose):
        self.done = Counter()
        self._folder, self._clusters, self._choose = folder, clusters, choose
        self._threads = ThreadPoolExecutor(32)
        self._under_way = {}

    def plan(self):
        """Returns what starts a random fault on a process that has none now."""
        choose = self._choose
        while True:
            ((role, action),) = choose.choices(list(MENU), list(MENU.values()))
            name = self._victim(role)
            if name and (name not in self._under_way or self._under_way[name].done()):
                break

        def start():
            if earlier := self._under_way.get(name):
                earlier.result()
            self.done[f"{action} {role}"] += 1
            seconds = choose.choice(_SECONDS)
            self._under_way[name] = self._threads.submit(self._run, name, action, seconds)

        return start

    def await_mended(self):
        for fault in self._under_way.values():
            fault.result()

    def _victim(self, role):
        source, *targets = self._clusters
        target = self._choose.choice(targets)
        if role == "link":
            return target.name.replace("target", "service")
        if role in ("proxy", "candidate"):
            return leader(source if role == "proxy" else target, role)
        return f"{role}-{self._choose.choice(self._clusters).name}"

    def _run(self, name, action, seconds):
        self._folder.check_alive(name)
        process = self._folder.process(name)
        if action == "pause":
            process.suspend()
            time.sleep(seconds)
            process.resume()
            return
        if action == "terminate":
            process.terminate()
            time.sleep(2)
        self._folder.kill(name)
        time.sleep(seconds / 2)
        self._folder.start(name)
