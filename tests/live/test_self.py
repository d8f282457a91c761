"""A source that is its own target."""

import pytest

from berth.api import names
from berthctl.sandbox.nodes import node_manifest
from tests.support.builders import pod_json
from tests.support.daemons import add_daemon
from tests.support.helm import ROOT
from tests.support.sandbox import berthctl, eventually, own_sandbox, target_path


@pytest.mark.slow
def test_bursting_example_fills_the_source_first(tmp_path):
    with own_sandbox(tmp_path, targets=1) as box:
        home, kubeconfig = box.source, f"--kubeconfig={box.folder.kubeconfig}"
        home.create(node_manifest("own-1"), namespaced=False)
        endpoint = add_daemon(box, home, "candidate").address("link")
        options = ("--target-name=local", f"--endpoint={endpoint}")
        berthctl("link", kubeconfig, "--source=source", "--target=source", *options)
        assert home.get(target_path("local"))["spec"]["self"]
        eventually(lambda: not home.get("/api/v1/nodes/own-1")["spec"].get("taints"))

        history = home.history()
        home.kubectl("apply", "-f", ROOT / "config" / "examples" / "bursting.yaml")
        eventually(lambda: [p["status"]["phase"] for p in home.pods()] == ["Running"] * 6, 60)
        nodes = sorted(pod["spec"]["nodeName"] for pod in home.pods())
        assert nodes == ["berth-target-1"] * 2 + ["own-1"] * 4
        assert len(box.delegates()) == 2
        local = {p["metadata"]["name"]: p for p in home.pods() if p["spec"]["nodeName"] == "own-1"}
        for pod in (pod for _, pod in history if pod["metadata"]["name"] in local):
            assert not pod["metadata"].get("finalizers")
            assert [t["tolerationSeconds"] for t in pod["spec"]["tolerations"]] == [300, 300]
        for pod in local.values():
            assert pod["metadata"]["annotations"][names.PLACED_ON] == "local/own-1"
        assert (
            "local/own-1" in berthctl("explain", min(local), kubeconfig, "--context=source").stdout
        )

        home.patch(target_path("target-1"), {"spec": {"self": True}})
        eventually(lambda: box.link("target-1").get("reason") == "NotSelf")
        home.create(pod_json("misled", annotations={names.TARGETS: "target-1"}))
        box.reason("misled", "spec.self: its candidate runs in another cluster")
        for name in box.folder.names():
            assert "Traceback" not in box.folder.log(name).read_text(errors="replace"), name
