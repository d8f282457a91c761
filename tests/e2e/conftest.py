import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.e2e.support import DIALED, REAL_NODE, busybox, running_kubectl
from tests.support.sandbox import berthctl, condition, eventually, own_sandbox, target_path


@pytest.fixture(scope="session")
def node_folder():
    if "BERTH_E2E_NODE" not in os.environ:
        pytest.skip("run these with `make e2e`")
    return Path(os.environ["BERTH_E2E_NODE"])


@pytest.fixture(scope="session")
def box(node_folder, tmp_path_factory):
    """A source with two Targets for one cluster, whose one node is real. `dialed` dials in."""
    with own_sandbox(tmp_path_factory.mktemp("e2e"), "--nodes=0", targets=1) as box:
        folder, source, target = box.folder, box.source, box.targets[0]
        folder.kill("kubelet-target-1")
        home = folder.state / "target-1"
        shutil.copyfile(home / "ca.crt", node_folder / "ca.crt")
        shutil.copyfile(home / "kubelet.kubeconfig", node_folder / "new").rename(
            node_folder / "kubeconfig"
        )
        berthctl(
            *("link", "--kubeconfig", folder.kubeconfig, "--source=source", "--target=target-1"),
            *("--dials-in", "--all-namespaces", "--source-name=dialed", f"--target-name={DIALED}"),
            f"--endpoint={folder.listens('proxy')['link']}",
        )
        eventually(lambda: condition(target.get(REAL_NODE) or {}, "Ready").get("status") == "True")
        for name in ("target-1", DIALED):
            state = lambda n=name: condition(source.get(target_path(n)), "LogsAndExec")  # noqa: E731
            eventually(lambda state=state: state().get("status") == "True")
        yield box
        for name in folder.names():
            assert "Traceback" not in folder.log(name).read_text(errors="replace"), name


@pytest.fixture(scope="session")
def shells(box):
    """A pod by way of each Target, named as that is. It echoes its input, and serves port 80."""
    script = "seq 3; mkdir /www; echo served >/www/index.html; httpd -h /www; exec cat"
    for name in ("target-1", DIALED):
        box.source.create(busybox(name, script, name, stdin=True))
    for name in ("target-1", DIALED):
        box.in_phase(name, "Running", 60)


@pytest.fixture(params=["target-1", DIALED])
def shell(request, shells):
    return request.param


@pytest.fixture(scope="session")
def idle_logs(box):
    """Open while the other tests run, to save waiting."""
    pods = {f"idle-{target}": target for target in ("target-1", DIALED)}
    for name, target in pods.items():
        box.source.create(busybox(name, "echo early; exec sleep 999", target))
    with ExitStack() as stack:
        followers = {}
        for name in pods:
            box.in_phase(name, "Running", 60)
            followers[name] = stack.enter_context(running_kubectl(box, "logs", "-f", name))
            assert followers[name].stdout.readline() == b"early\n"
        yield time.monotonic(), followers
