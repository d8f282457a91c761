import asyncio
import signal
import subprocess
import time

import psutil
import pytest

from berth.api import names
from berth.errors import UserError
from berthctl.sandbox import install
from berthctl.sandbox.control_plane import Cluster
from berthctl.sandbox.processes import Folder
from tests.support.builders import pod_json, resource
from tests.support.sandbox import BIN, Sandbox, berthctl, condition, eventually


def processes_in(path):
    return [
        p
        for p in psutil.process_iter(["cmdline"])
        if str(path) in " ".join(p.info["cmdline"] or ())
    ]


def test_layout(sandbox):
    roles = ("etcd", "apiserver", "controller-manager", "scheduler", "kubelet")
    expected = {f"{role}-{cluster.name}" for role in roles for cluster in sandbox.clusters}
    expected |= {"proxy", "candidate-1", "candidate-2"}
    folder = sandbox.folder
    for suffix in ("pid", "log"):
        assert {file.stem for file in folder.path.glob(f"*.{suffix}")} == expected
    for name in expected:
        listening = [c for c in folder.process(name).net_connections() if c.status == "LISTEN"]
        assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} <= {"127.0.0.1"}, name
    assert folder.kubeconfig.stat().st_mode & 0o077 == folder.state.stat().st_mode & 0o077 == 0
    assert (
        sandbox.source.get("/api/v1/namespaces/default")["metadata"]["labels"][names.ENABLED]
        == "true"
    )


def test_mistakes_get_one_line(sandbox, tmp_path):
    running = sandbox.folder.path
    (tmp_path / "kubeconfig").write_text("mine")
    mistakes = {
        "a sandbox is running": ("up", "--dir", running),
        "is in the way": ("up", "--dir", tmp_path),
        "proxy is still running": ("start", "proxy", "--dir", running),
        "the sandbox has no 'nope'": ("start", "nope", "--dir", running),
        "holds no sandbox": ("down", "--dir", tmp_path),
    }
    for expected, arguments in mistakes.items():
        result = berthctl("sandbox", *arguments, check=False)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, expected in line) == (1, True), line
    assert (tmp_path / "kubeconfig").read_text() == "mine"


def test_kubelet_rejects_as_a_real_one_does(sandbox):
    target = sandbox.targets[0]
    cases = {"OutOfcpu": {"cpu": 9}, "NodeAffinity": {"nodeSelector": {"no": "such"}}}
    for reason, fields in cases.items():
        path = f"pods/{reason.lower()}"
        target.create(pod_json(reason.lower(), nodeName="node-1", **fields))
        eventually(lambda path=path: target.get(path)["status"]["phase"] == "Failed")
        assert target.get(path)["status"]["reason"] == reason


def test_without_kubelet_or_nodes_a_later_node_is_adopted(tmp_path):
    berthctl("sandbox", "up", "--dir", tmp_path, "--targets=1", "--nodes=0", "--no-kubelet")
    try:
        box = Sandbox(tmp_path, targets=1)
        box.source.create(pod_json(cpu=1))
        box.reason("pod", "target-1: the cluster has no nodes")
        box.targets[0].create(resource("v1", "Node", "late"), namespaced=False)
        eventually(lambda: box.source.get("pods/pod")["spec"].get("nodeName"))
        eventually(lambda: "finalizers" not in box.source.get("pods/pod")["metadata"])
        node = box.targets[0].get("/api/v1/nodes/late")
        assert (condition(node, "Ready")["status"], node["spec"].get("taints")) == ("True", None)
        assert box.delegate("pod")[1]["status"]["phase"] == "Pending"
    finally:
        berthctl("sandbox", "down", "--dir", tmp_path)
    assert not processes_in(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_leaves_nothing_running(tmp_path, number):
    command = [BIN / "berthctl", "sandbox", "up", "--dir", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as up:
        eventually((tmp_path / "apiserver-source.pid").exists, 600)
        time.sleep(0.2 if number == signal.SIGTERM else 0)
        up.send_signal(number)
        assert "Traceback" not in up.communicate(timeout=60)[1]
    assert up.returncode == 128 + number
    assert not processes_in(tmp_path)


def test_bad_config_stops_the_start_and_leaves_nothing_running(tmp_path):
    (tmp_path / "proxy.yaml").write_text("kind: KubeSchedulerConfiguration\n")
    result = berthctl("sandbox", "up", "--dir", tmp_path, "--targets=1", check=False)
    assert result.returncode == 1
    assert "proxy.yaml: apiVersion: is required" in result.stderr
    assert not processes_in(tmp_path)


def test_demo():
    shown = " ".join(berthctl("demo").stdout.split())
    assert (shown.count("Running"), shown.count("Succeeded")) == (6, 4)
    assert "target-1/node-" in shown
    assert "target-2/node-" in shown
    assert "Why oversized waits: 0/2 targets are available" in shown


def test_a_helm_that_hangs_is_named(tmp_path, monkeypatch):
    (folder := Folder(tmp_path)).prepare()
    folder.programs.mkdir()
    (helm := folder.programs / "helm").write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    helm.chmod(0o700)
    monkeypatch.setattr(install, "_HELM_SECONDS", 0.1)
    with pytest.raises(UserError, match="helm install berth-candidate in east: no end after"):
        asyncio.run(
            install.install_chart(
                folder, Cluster("east", folder, folder.programs), {}, scenarios=False
            )
        )
