"""Drives a real sandbox from tests."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import requests

from berth.api import names
from berthctl.objects import collection_of
from berthctl.sandbox.processes import Folder

BIN = Path(sys.executable).parent


def berthctl(*arguments, env=None, check=True):
    result = subprocess.run(
        [BIN / "berthctl", *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert not check or result.returncode == 0, result.stderr + result.stdout
    return result


def eventually(check, seconds=30):
    """Returns the first true result."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds}s"
        time.sleep(0.05)
    return result


def condition(obj, kind):
    return next((c for c in obj.get("status", {}).get("conditions", []) if c["type"] == kind), {})


class Cluster:
    """An admin's view of one cluster, in the test's namespace."""

    def __init__(self, folder, name, port=None):
        config = json.loads(folder.kubeconfig.read_text())
        named = {key: {e["name"]: e for e in config[key]}[name] for key in ("clusters", "users")}
        self.name = name
        self.namespace = "default"
        self._folder = folder
        self._server = named["clusters"]["cluster"]["server"]
        if port:
            self._server = f"{self._server.rpartition(':')[0]}:{port}"
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.verify = str(folder.state / name / "ca.crt")
        self._http.headers["Authorization"] = f"Bearer {named['users']['user']['token']}"

    def request(self, method, path, body=None, **params):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return self._http.request(
            method,
            self._server + self._path(path),
            json=body,
            headers={"Content-Type": kind},
            params=params,
            timeout=40,
            stream="watch" in params,
        )

    def call(self, method, path, body=None, **params):
        response = self.request(method, path, body, **params)
        assert response.ok, response.text
        return response.json()

    def get(self, path):
        response = self.request("GET", path)
        assert response.ok or response.status_code == 404, response.text
        return response.json() if response.ok else None

    def create(self, manifest, namespaced=True):
        if namespaced:
            manifest = manifest | {"metadata": {"namespace": self.namespace} | manifest["metadata"]}
        return self.call("POST", collection_of(manifest), manifest)

    def patch(self, path, body):
        return self.call("PATCH", path, body)

    def strategic_patch(self, path, body):
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        url = self._server + self._path(path)
        response = self._http.patch(url, json=body, headers=headers, timeout=40)
        assert response.ok, response.text

    def delete(self, path, **options):
        return self.call("DELETE", path, options)

    def pods(self):
        return self.call("GET", "pods")["items"]

    def events(self, pod):
        found = self.call("GET", "events", fieldSelector=f"involvedObject.name={pod}")["items"]
        return [(event["reason"], event["message"]) for event in found]

    def kubectl(self, *arguments, stdin=None):
        command = [self._folder.programs / "kubectl", f"--kubeconfig={self._folder.kubeconfig}"]
        command += [f"--context={self.name}", f"--namespace={self.namespace}"]
        command += [f"--cache-dir={self._folder.state / 'kubectl'}", *arguments]
        text = json.dumps(stdin) if stdin else None
        result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=90)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def history(self):
        """A list that gains (type, pod) for every change from now on."""
        events = []
        version = self.call("GET", "pods")["metadata"]["resourceVersion"]
        stream = self.request("GET", "pods", watch="1", resourceVersion=version, timeoutSeconds=120)

        def follow():
            try:
                for line in stream.iter_lines(chunk_size=None):
                    event = json.loads(line)
                    events.append((event["type"], event["object"]))
            except requests.RequestException:
                return

        threading.Thread(target=follow, daemon=True).start()
        return events

    @contextmanager
    def having(self, manifest):
        """A cluster-wide object, for a while."""
        self.create(manifest, namespaced=False)
        try:
            yield
        finally:
            self.request("DELETE", f"{collection_of(manifest)}/{manifest['metadata']['name']}")

    def _path(self, path):
        return path if path.startswith("/") else f"/api/v1/namespaces/{self.namespace}/{path}"


class Sandbox:
    def __init__(self, path, targets=2):
        self.folder = Folder(path)
        self.source = Cluster(self.folder, "source")
        self.targets = [Cluster(self.folder, f"target-{n + 1}") for n in range(targets)]
        self.clusters = [self.source, *self.targets]

    def delegates(self, name=None):
        """As (target, pod)."""
        return [
            (target, pod)
            for target in self.targets
            for pod in target.pods()
            if (of := pod["metadata"].get("annotations", {}).get(names.SOURCE_NAME))
            and name in (None, of)
        ]

    def delegate(self, name):
        (found,) = eventually(lambda: self.delegates(name))
        return found

    def in_phase(self, name, phase, seconds=30):
        def check():
            pod = self.source.get(f"pods/{name}")
            return pod if pod and pod["status"]["phase"] == phase else None

        return eventually(check, seconds)

    def reason(self, name, containing="", seconds=30):
        """Why the pod waits, once it says so."""

        def check():
            message = condition(self.source.get(f"pods/{name}"), "PodScheduled").get("message", "")
            return message if containing in message else print(message)

        return eventually(check, seconds)

    def link(self, name):
        return condition(self.source.get(target_path(name)), "Ready")

    def await_links(self):
        # A pod's answer is the proof: a Target's status may be left from before a restart.
        huge = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "999"}}}
        spec = {"schedulerName": names.PROXY_SCHEDULER, "containers": [huge]}
        metadata = {"generateName": "probe-", "namespace": "default"}
        path = "/api/v1/namespaces/default/pods"
        path += (
            "/"
            + self.source.call("POST", path, {"metadata": metadata, "spec": spec})["metadata"][
                "name"
            ]
        )

        def answers():
            message = condition(self.source.get(path), "PodScheduled").get("message", "")
            return message.count("nodes are available") >= len(self.targets)

        eventually(answers, 60)
        self.source.delete(path)

    def start(self, name, **environment):
        berthctl("sandbox", "start", name, "--dir", self.folder.path, env=environment)

    @contextmanager
    def killed(self, *processes):
        self.folder.kill(*processes)
        try:
            yield
        finally:
            for name in processes:
                self.start(name)

    @contextmanager
    def paused(self, name):
        process = self.folder.process(name)
        process.suspend()
        try:
            yield
        finally:
            process.resume()


@contextmanager
def own_sandbox(path, *options, targets=2):
    berthctl("sandbox", "up", "--dir", path, f"--targets={targets}", *options)
    try:
        yield Sandbox(Path(path), targets)
    finally:
        berthctl("sandbox", "down", "--dir", path)


def target_path(name):
    return f"/apis/{names.API_VERSION}/clustertargets/{name}"
