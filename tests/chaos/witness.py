"""Sees every change to every pod, through an API server of its own that no fault touches.

It shares no code with Berth, and knows only the public marks.
"""

import json
import threading
from collections import defaultdict

import requests

from berthctl.sandbox.control_plane import free_port
from tests.support.sandbox import Cluster, eventually

SOURCE_UID = "berth.dev/source-uid"


def second_server(folder, name):
    """A view of the cluster through one more API server on its etcd."""
    port = free_port()
    command = folder.process(f"apiserver-{name}").cmdline()
    folder.launch(f"witness-{name}", [*command, f"--secure-port={port}"], {"GOGC": "400"}, port)
    cluster = Cluster(folder, name, port)

    def ready():
        try:
            return cluster.request("GET", "/readyz").ok
        except requests.ConnectionError:
            return False

    eventually(ready, 180)
    return cluster


class Record:
    """What was seen of the source's pods and of their delegates."""

    def __init__(self):
        self.lock = threading.Lock()
        self.pods, self.delegates = {}, {}
        # By source UID: the delegates that a node was given and did not turn away.
        self.runs = defaultdict(set)
        self.failed = set()
        self.revived = set()

    def see_pod(self, change, pod):
        uid, phase = pod["metadata"]["uid"], pod["status"]["phase"]
        before = self.pods.get(uid, pod)["status"]["phase"]
        if before in ("Succeeded", "Failed") and phase != before:
            self.revived.add(uid)
        if phase == "Failed" and "deletionTimestamp" not in pod["metadata"]:
            self.failed.add(uid)
        _store(self.pods, change, pod)

    def see_delegate(self, change, pod):
        runs, status = self.runs[pod["metadata"]["labels"][SOURCE_UID]], pod["status"]
        if status.get("message", "").startswith("Pod was rejected"):
            runs.discard(pod["metadata"]["uid"])
        elif pod["spec"].get("nodeName"):
            runs.add(pod["metadata"]["uid"])
        _store(self.delegates, change, pod)

    def counts(self, sabotaged):
        """At rest, all are 0. `sabotaged` has the pods whose delegate a target's owner deleted."""
        with self.lock:
            present = [*self.pods.values(), *self.delegates.values()]
            phases = {
                d["metadata"]["labels"][SOURCE_UID]: d["status"]["phase"]
                for d in self.delegates.values()
            }
            return {
                "pods run twice": sum(len(runs) > 1 for runs in self.runs.values()),
                "pods that left a terminal phase": len(self.revived),
                "pods failed by a crash alone": len(self.failed - sabotaged),
                "orphans": len(phases.keys() - self.pods.keys()),
                "stuck finalizers": sum(bool(p["metadata"].get("finalizers")) for p in present),
                "stuck deletions": sum("deletionTimestamp" in p["metadata"] for p in present),
                "pods unplaced or not mirrored": sum(
                    pod["status"]["phase"] not in _expected(phases.get(uid))
                    for uid, pod in self.pods.items()
                ),
            }


def _expected(delegate_phase):
    if delegate_phase is None:
        return ("Failed", "Succeeded")
    return () if delegate_phase == "Pending" else (delegate_phase,)


def _store(known, change, pod):
    if change == "DELETED":
        known.pop(pod["metadata"]["uid"], None)
    else:
        known[pod["metadata"]["uid"]] = pod


class Witness(Record):
    def __init__(self, source, targets):
        super().__init__()
        self.events = 0
        # If this is not empty, the counts prove nothing.
        self.gaps = []
        for cluster in (source, *targets):
            see = self.see_pod if cluster is source else self.see_delegate
            version = cluster.call("GET", "pods")["metadata"]["resourceVersion"]
            threading.Thread(target=self._follow, args=(cluster, see, version), daemon=True).start()

    def _follow(self, cluster, see, version):
        try:
            while True:
                query = {"resourceVersion": version, "allowWatchBookmarks": "true"}
                stream = cluster.request("GET", "pods", watch="1", timeoutSeconds=30, **query)
                stream.raise_for_status()
                for event in map(json.loads, stream.iter_lines(chunk_size=None)):
                    assert event["type"] != "ERROR", event
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        with self.lock:
                            self.events += 1
                            see(event["type"], event["object"])
        except Exception as error:
            self.gaps.append(f"{cluster.name}: {error!r}")
