"""Two clusters that are each other's target."""

import pytest

from berth.api import names
from berthctl.sandbox.nodes import node_manifest
from tests.support.builders import pod_json
from tests.support.daemons import add_daemon
from tests.support.sandbox import berthctl, condition, eventually, own_sandbox


@pytest.mark.slow
def test_each_runs_the_others_pods_and_sends_no_delegate_on(tmp_path):
    with own_sandbox(tmp_path, targets=1) as box:
        west, east = box.clusters
        west.create(node_manifest("node-1"), namespaced=False)
        east.patch("/api/v1/namespaces/default", {"metadata": {"labels": {names.ENABLED: "true"}}})
        add_daemon(box, east, "proxy")
        endpoint = add_daemon(box, west, "candidate").address("link")
        contexts = (f"--source={east.name}", f"--target={west.name}")
        berthctl(
            "link", f"--kubeconfig={box.folder.kubeconfig}", *contexts, f"--endpoint={endpoint}"
        )

        for cluster in box.clusters:
            elected = {"annotations": {names.ELECT: ""}, "schedulerName": "default-scheduler"}
            cluster.create(pod_json(f"from-{cluster.name}", **elected))

        def running(cluster):
            pods = cluster.pods()
            return sorted(
                p["spec"]["nodeName"][:5] for p in pods if p["status"]["phase"] == "Running"
            )

        eventually(lambda: running(west) == running(east) == ["berth", "node-"], 60)
        assert len(west.pods()) == len(east.pods()) == 2
        status = east.get(f"/apis/{names.API_VERSION}/clustertargets/source")["status"]
        assert status["nodes"] == 1

        east.create(pod_json("relayed", annotations={names.LINK: "somewhere/else"}))
        eventually(
            lambda: "never sent on" in str(condition(east.get("pods/relayed"), "PodScheduled"))
        )
