"""A source that is its own target."""

import json
import re

import pytest

from berth.api import names
from berthctl.sandbox.nodes import node_manifest
from tests.support.builders import pod_json, resource
from tests.support.commands import run_in
from tests.support.daemons import add_daemon
from tests.support.helm import ROOT
from tests.support.live_scenarios import create, scenario, written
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


@pytest.mark.slow
def test_self_alone_in_both_scopes(tmp_path):
    with own_sandbox(tmp_path, targets=1) as box:
        home, kubeconfig = box.source, f"--kubeconfig={box.folder.kubeconfig}"
        home.create(node_manifest("own-1"), namespaced=False)
        alone = {"self": True}
        home.create(resource(names.API_VERSION, "ClusterTarget", "local", spec=alone), False)
        eventually(lambda: "is not installed in" in box.link("local").get("message", ""))
        add_daemon(box, home, "candidate", behind_services=True)
        eventually(lambda: box.link("local")["status"] == "True")
        home.create(pod_json("wide", annotations={names.PREFER: "lcoal,local"}))
        assert box.in_phase("wide", "Running")["spec"]["nodeName"] == "own-1"
        typo = ("DoubtfulWish", "berth.dev/prefer: no Target or ClusterTarget is named lcoal")
        eventually(lambda: typo in home.events("wide"))
        home.delete(target_path("local"))

        home.create(resource(names.API_VERSION, "Target", "mine", spec=alone))
        for number in range(2):
            marks = {names.GANG: "g", names.GANG_SIZE: "2", names.TARGETS: "mine"}
            home.create(pod_json(f"g-{number}", annotations=marks))
        box.reason("g-0", "no Source or ClusterSource named 'berth-self'")
        grant = resource(names.API_VERSION, "ClusterSource", names.NAMESPACE_SELF)
        home.create(grant | {"spec": {"namespaces": ["other"]}}, False)
        box.reason("g-0", "namespace 'default' is not granted")
        home.create(resource(names.API_VERSION, "Source", names.NAMESPACE_SELF))
        box.in_phase("g-1", "Running")
        # A later member finds the gang's home.
        home.create(pod_json("g-2", annotations=marks))
        assert box.in_phase("g-2", "Running")["spec"]["nodeName"] == "own-1"
        told = berthctl("explain", "g-2", kubeconfig, "--context=source").stdout
        assert "g, whose 2 members go to one target" in told
        assert not box.delegates()

        # The links' CA cannot sign for these sources, and the first certificate is still served.
        berthctl("link", kubeconfig, "--source=source", "--target=source", "--target-name=linked")
        posing = ("--source=source", "--target=source", "--target-name=posing", "--timeout=3s")
        home.delete(f"/apis/{names.API_VERSION}/clustersources/{names.NAMESPACE_SELF}")
        named = f"--source-name={names.NAMESPACE_SELF}"
        assert (
            "no CA that is trusted"
            in berthctl("link", kubeconfig, *posing, named, check=False).stderr
        )
        for name in box.folder.names():
            assert "Traceback" not in box.folder.log(name).read_text(errors="replace"), name


@pytest.mark.slow
def test_scenarios_and_snapshots_count_the_sources_own_nodes_once(tmp_path):
    with own_sandbox(tmp_path / "box", targets=1) as box:
        home = box.source
        home.create(node_manifest("own-1"), namespaced=False)
        add_daemon(box, home, "candidate", behind_services=True)
        home.create(resource(names.API_VERSION, "Source", names.NAMESPACE_SELF))
        file = written(tmp_path, scenario(create(1, pod_json("trial"))))
        for kind, path, key in (
            ("ClusterTarget", target_path("own"), "own"),
            ("Target", f"/apis/{names.API_VERSION}/namespaces/default/targets/own", "default/own"),
        ):
            home.create(resource(names.API_VERSION, kind, "own", spec={"self": True}), "/" in key)
            eventually(lambda path=path: home.get(path).get("status", {}).get("nodes"), 60)
            said = run_in(box, "scenario", "run", file, "-o", "wide").stdout
            (clusters,) = (part for part in said.split("\n\n") if part.startswith("CLUSTER"))
            assert {row.split()[0] for row in clusters.splitlines()[1:]} == {key, "target-1"}
            assert re.search(r"^default/trial +Placed on ", said, re.MULTILINE), said
            assert nodes_in_snapshot(box) == (["own-1"], {None, "target-1"}, "")
            home.delete(path)
            eventually(lambda: len(home.get("/api/v1/nodes")["items"]) == 2)

        spec = {"dialsIn": True, "credentialsSecret": "none"}
        home.create(resource(names.API_VERSION, "ClusterTarget", "source", spec=spec), False)
        own, _, warning = nodes_in_snapshot(box)
        assert own == ["own-1"] and "a target named source stands for the source itself" in warning


def nodes_in_snapshot(box):
    """The source's nodes, all clusters, and the warnings."""
    taken = run_in(box, "snapshot", "-o", "json")
    made = [
        (operation.get("cluster"), operation["createOperation"]["object"])
        for operation in json.loads(taken.stdout)["spec"]["operations"]
    ]
    own = [each["metadata"]["name"] for at, each in made if not at and each["kind"] == "Node"]
    return own, {at for at, _ in made}, taken.stderr
