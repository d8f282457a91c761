"""PlacementPolicies on real API servers."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from berth.api import names
from berth.api.policy import PLACEMENT_POLICY
from tests.support.builders import pod_json, resource
from tests.support.sandbox import berthctl, eventually, own_sandbox, target_path

ROOT = Path(__file__).parents[2]
REGION = "topology.kubernetes.io/region"
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/placementpolicies.berth.dev"


def placed(source, policy, count, seconds=60):
    """How many of the policy's pods each target has, once that many are placed."""

    def marks():
        # A list of this many pods is costly.
        time.sleep(count / 500)
        every = (pod["metadata"].get("annotations", {}) for pod in source.pods())
        own = [m for m in every if m.get(names.POLICY) == policy and m.get(names.PLACED_ON)]
        return own if len(own) == count else None

    return Counter(m[names.PLACED_ON].partition("/")[0] for m in eventually(marks, seconds))


def create_policy(source, name, **spec):
    source.create(resource(names.API_VERSION, "PlacementPolicy", name, spec=spec))


def create_pods(source, policy, numbers):
    pods = (pod_json(f"{policy}-{n}", annotations={names.POLICY: policy}) for n in numbers)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(source.create, pods))


def test_pod_waits_for_its_policy_and_names_the_snapshot(sandbox):
    source = sandbox.source
    create_pods(source, "fixed", [1])
    sandbox.reason("fixed-1", "PlacementPolicy fixed: not found")
    create_policy(source, "fixed", placementType="PickFixed", clusterNames=["target-2"])
    assert placed(source, "fixed", 1) == {"target-2": 1}
    assert source.get("pods/fixed-1")["metadata"]["annotations"][names.POLICY_SNAPSHOT] == "fixed-1"
    path = PLACEMENT_POLICY.path(source.namespace, "fixed")
    status = eventually(lambda: source.get(path).get("status"))
    assert [t["clusterName"] for t in status["targetClusters"] if t["selected"]] == ["target-2"]


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    with own_sandbox(
        tmp_path_factory.mktemp("regions"), "--nodes=11", "--no-kubelet", targets=3
    ) as box:
        for number, (region, price) in enumerate({"eu": "0.3", "us": "0.2", "asia": 1}.items(), 1):
            labels = {REGION: region, "jurisdiction": region}
            change = {"metadata": {"labels": labels}, "spec": {"properties": {"price": price}}}
            box.source.patch(target_path(f"target-{number}"), change)
        yield box


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "policy", "expected"),
    [
        ("three-regions", "three-regions", {"target-1": 2, "target-2": 2, "target-3": 2}),
        ("cheapest-first", "cheapest-first", {"target-2": 6}),
        ("data-residency", "eu-only", {"target-1": 6}),
    ],
)
def test_example(regions, example, policy, expected):
    regions.source.kubectl("apply", "-f", ROOT / "config" / "examples" / f"{example}.yaml")
    assert placed(regions.source, policy, 6) == expected


@pytest.mark.slow
def test_weights_and_a_choice_outlast_a_restart(regions):
    source = regions.source
    weights = [{"clusterName": f"target-{n}", "weight": w} for n, w in ((1, 70), (2, 30))]
    create_policy(source, "split", weights=weights)
    create_policy(source, "one", placementType="PickN", numberOfClusters=1)
    path = PLACEMENT_POLICY.path("default", "one")
    source.patch(target_path("target-1"), {"spec": {"taints": [{"key": "closed"}]}})
    eventually(lambda: "taint closed" in json.dumps(source.get(path)))
    source.patch(target_path("target-1"), {"spec": {"taints": None}})
    eventually(lambda: "taint closed" not in json.dumps(source.get(path)))
    create_pods(source, "split", range(2))
    assert placed(source, "split", 2) == {"target-1": 1, "target-2": 1}
    with regions.killed("proxy"):
        create_pods(source, "split", range(2, 1000))
        create_pods(source, "one", range(3))
    assert placed(source, "split", 1000, 600) == {"target-1": 700, "target-2": 300}
    assert placed(source, "one", 3) == {"target-2": 3}
    assert source.get(path)["status"]["snapshot"] == "one-1"
    env = {"KUBECONFIG": str(regions.folder.kubeconfig)}
    told = berthctl("explain", "split-1", "--context=source", env=env).stdout
    assert "split-1" in told.partition("Policy snapshot")[2] and "PolicyWeights" in told


@pytest.mark.slow
def test_spread_holds_for_1000_pods_through_a_crash(regions):
    source = regions.source
    create_policy(source, "even", topologySpreadConstraints=[{"topologyKey": REGION}])
    create_pods(source, "even", range(200))
    eventually(lambda: source.get("pods/even-100")["spec"].get("nodeName"), 120)
    with regions.killed("proxy"):
        create_pods(source, "even", range(200, 1000))
    assert sorted(placed(source, "even", 1000, 600).values()) == [333, 333, 334]


@pytest.mark.slow
def test_proxy_works_without_the_crd(regions):
    with regions.killed("proxy"):
        regions.source.delete(CRD)
        eventually(lambda: not regions.source.get(CRD))
    regions.source.create(pod_json("plain"))
    create_pods(regions.source, "one", ["held"])
    eventually(lambda: regions.source.get("pods/plain")["spec"].get("nodeName"), 120)
    regions.reason("one-held", "not found")
