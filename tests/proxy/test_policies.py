"""PlacementPolicies on virtual time, with the examples in config/."""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from berth.api import names
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berth.settings.documents import read_documents
from berthctl.bench.workloads import TARGETS, synthetic
from berthctl.inspection.explain import Explanation, describe
from proxy.core.targets.policies import SCORE_SECONDS
from tests.proxy.test_admiralty import Clusters
from tests.support.builders import PREFERRED, REQUIRED, expression, source_pod

EXAMPLES = Path(__file__).parents[2] / "config" / "examples"
REGION = "topology.kubernetes.io/region"
LINK = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
SEVENTY_THIRTY = [{"clusterName": "a", "weight": 70}, {"clusterName": "b", "weight": 30}]


def required(*terms):
    return {"affinity": {"clusterAffinity": {REQUIRED: {"clusterSelectorTerms": list(terms)}}}}


def having(*requirement):
    name, operator, value = requirement
    wanted = {"name": name, "operator": operator, "values": [value]}
    return {"propertySelector": {"matchExpressions": [wanted]}}


def preferred(*terms):
    weighted = [{"weight": weight, "preference": term} for weight, term in terms]
    return {"affinity": {"clusterAffinity": {PREFERRED: weighted}}}


def sorter(name, order="Ascending"):
    return {"propertySorter": {"name": name, "sortOrder": order}}


def pick(number):
    return {"placementType": "PickN", "numberOfClusters": number}


def owned_by(uid):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": uid, "controller": True}
    return {"ownerReferences": [owner]}


class Governed(Clusters):
    """With one policy, whose status is written as it falls due."""

    def __init__(self):
        super().__init__()
        self.policies, self.resource = self.offering.policies, None
        self.writes, self.snapshots, self.decisions, self.pods = 0, {}, {}, 0

    def add(self, name, labels=None, cpus=1000, spec=None, **behaviour):
        cluster = super().add(name, labels or {}, cpus, **behaviour)
        self.edit(name, labels, **spec or {})
        return cluster

    def edit(self, name, labels=None, **spec):
        self.fleet.update(Object(Meta(name, labels=labels or {}), LINK | spec))

    def apply(self, spec, name="policy"):
        old = self.resource or Object()
        meta = Meta(name, "default", "uid", generation=old.metadata.generation + 1)
        self.load(Object(meta, spec, old.status))

    def load(self, resource):
        self.resource = resource
        self.policies.update(resource)

    def example(self, name):
        policy, deployment = read_documents((EXAMPLES / f"{name}.yaml").read_text(), 1000)
        self.apply(policy["spec"], policy["metadata"]["name"])
        return deployment["spec"]["template"]["metadata"]["annotations"]

    def create(self, count, annotations=None, owner="web"):
        for self.pods in range(self.pods + 1, self.pods + count + 1):  # noqa: B020
            wishes = annotations or {names.POLICY: "policy"}
            self.submit(f"{owner}-{self.pods}", annotations=wishes, meta=owned_by(owner))

    def run(self, seconds=3):
        for _ in range(seconds * 2):
            self.clock.advance(0.5)
            for _, status in self.policies.statuses_due():
                self.writes += 1
                self.load(msgspec.structs.replace(self.resource, status=status))

    def outcome(self, uid):
        name = uid.removeprefix("uid-")
        if pick := self.waiting[name].pick:
            self.snapshots[name] = pick.cycle.annotations.get(names.POLICY_SNAPSHOT)
            self.decisions[name] = self.waiting[name].decision
        super().outcome(uid)

    def listed(self):
        return {target["clusterName"]: target for target in self.resource.status["targetClusters"]}

    def selected(self):
        return "".join(name for name, target in self.listed().items() if target["selected"])

    def messages(self):
        return {applicant.message for applicant in self.waiting.values()}


@pytest.fixture
def world():
    return Governed()


def test_example_of_three_regions_holds_for_a_burst_of_1000(world):
    world.add("eu-1", {REGION: "eu"}, score=99)
    world.add("eu-2", {REGION: "eu"}, score=99)
    world.add("us", {REGION: "us"}, delay=0.03)
    world.add("asia", {REGION: "asia"}, delay=0.4, score=1)
    world.add("nowhere", score=100)
    world.create(1000, world.example("three-regions"))
    world.run(10)
    regions = Counter(dict.fromkeys(("eu", "us", "asia"), 0))
    for target, _ in world.placed.values():
        regions[target.partition("-")[0]] += 1
        assert max(regions.values()) - min(regions.values()) <= 1
    assert sorted(regions.values()) == [333, 333, 334]


def test_example_of_cheapest_first(world):
    for name, price, score in (("dear", 5, 99), ("cheap", "0.1", 1), ("fair", "0.101", 50)):
        world.add(name, cpus=40, spec={"properties": {"price": price}}, score=score)
    world.create(70, world.example("cheapest-first"))
    world.run()
    assert world.counts() == {"cheap": 40, "fair": 30}
    assert world.listed()["dear"]["clusterScore"] == {"affinityScore": 0}


def test_example_of_data_residency(world):
    world.add("paris", {"jurisdiction": "eu"}, 2, {"taints": [{"key": "regulated"}]})
    ohio = world.add("ohio", {"jurisdiction": "us"})
    world.create(3, world.example("data-residency"))
    world.run()
    assert (world.counts(), ohio.offers) == ({"paris": 2}, 0)
    assert world.messages() == {
        "0/2 targets are available. ohio: policy eu-only: fails the required affinity: "
        "label jurisdiction In eu. paris: full."
    }


def test_taint_keeps_out_pods_without_a_policy_until_it_is_removed(world):
    world.add("a", spec={"taints": [{"key": "regulated", "effect": "NoSchedule"}]})
    world.submit("pod")
    world.run()
    assert "a: it has the taint regulated" in world.waiting["pod"].message
    world.edit("a")
    world.run()
    assert world.snapshots == {"pod": None}


def test_weights_hold_for_a_burst_of_1000_at_one_offer_a_pod(world):
    targets = [world.add("a", delay=0.4, score=1), world.add("b"), world.add("c", score=99)]
    world.apply({"weights": SEVENTY_THIRTY})
    world.create(1000)
    world.run()
    assert world.counts() == {"a": 700, "b": 300}
    assert [target.offers for target in targets] == [700, 300, 0]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"weights": SEVENTY_THIRTY}, {"a": 5, "b": 25}),
        (
            {"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]},
            {"a": 5, "b": 13, "c": 12},
        ),
        ({"topologySpreadConstraints": [{"maxSkew": 2}]}, {"a": 5, "b": 7, "c": 7}),
    ],
)
def test_when_one_target_is_full(world, spec, expected):
    world.add("a", cpus=5), world.add("b"), world.add("c")
    world.apply(spec)
    world.create(30)
    world.run()
    assert world.counts()["a"] == 5
    assert sorted(world.counts().values()) == sorted(expected.values())


def test_lost_region_does_not_stop_the_others(world):
    lost = world.add("a").target
    world.add("b"), world.add("c")
    lost.link = None
    world.apply({"topologySpreadConstraints": [{}]})
    world.create(10)
    world.run()
    assert world.counts() == {"b": 1, "c": 1}
    lost.lost_since = world.clock.wall()
    world.fleet.changed()
    world.run()
    assert world.counts() == {"b": 5, "c": 5}


def test_spread_takes_the_cheapest_target_of_each_region(world):
    for name, price in {"eu-cheap": 1, "eu-dear": 4, "us-cheap": 2, "us-dear": 3}.items():
        slow = {"delay": 0.3, "score": 1} if "cheap" in name else {}
        world.add(name, {REGION: name[:2]}, spec={"properties": {"price": price}}, **slow)
    spread = {"topologySpreadConstraints": [{"topologyKey": REGION}]}
    world.apply(spread | preferred((1, sorter("price"))))
    world.create(60)
    world.run(10)
    assert world.counts() == {"eu-cheap": 30, "us-cheap": 30}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"weights": SEVENTY_THIRTY}, {"web": {"a": 4, "b": 6}, "api": {"a": 7, "b": 3}}),
        ({"topologySpreadConstraints": [{}]}, {"web": {"b": 10}, "api": {"a": 5, "b": 5}}),
    ],
)
def test_each_workload_counts_the_pods_that_it_has_already(world, spec, expected):
    world.add("a"), world.add("b")
    for number in range(10):
        old = source_pod(
            f"old-{number}", annotations={names.POLICY: " Policy"}, meta=owned_by("web")
        )
        world.fleet.census.set_claimed(old.metadata, "a")
    world.apply(spec)
    world.create(10, owner="web"), world.create(10, owner="api")
    world.run()
    for owner, counts in expected.items():
        assert Counter(t for n, (t, _) in world.placed.items() if n.startswith(owner)) == counts


def priced(world):
    for name, region, price, cores in (("a", "eu", 1, 4), ("b", "eu", 2, 64), ("c", "us", 3, 16)):
        target = world.add(name, {REGION: region}, spec={"properties": {"price": price}}).target
        target.capacity = wire.Capacity(nodes=price, free={"cpu": cores * 1000, "memory": 2**30})
    return world


SELECTIONS = {
    "all": ({}, "abc"),
    "fixed": ({"placementType": "PickFixed", "clusterNames": ["c", "z"]}, "c"),
    "cheapest two": (pick(2) | preferred((50, sorter("price"))), "ab"),
    "roomiest": (pick(1) | preferred((50, sorter("free.cpu", "Descending"))), "b"),
    "shunned": (pick(1) | preferred((-5, {"labelSelector": {"matchLabels": {REGION: "eu"}}})), "c"),
    "two regions": (pick(2) | {"topologySpreadConstraints": [{"topologyKey": REGION}]}, "ac"),
    "cores": (required(having("free.cpu", "Ge", 16)), "bc"),
    "either term": (required(having("nodes", "Eq", "1"), having("price", "Gt", "2500m")), "ac"),
    "memory": (required(having("free.memory", "Lt", "1Gi")), ""),
    "no GPUs": (required(having("free.nvidia.com/gpu", "Gt", 0)), ""),
    "missing property": (required(having("carbon", "Ne", 1)), ""),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_selection(world, name):
    spec, selected = SELECTIONS[name]
    priced(world).apply(spec)
    world.create(6)
    world.run()
    assert world.selected() == selected
    assert set(world.counts()) <= set(selected)
    assert len(world.placed) == (6 if selected else 0)


def test_pick_n_keeps_its_choice_while_it_qualifies_and_across_a_restart(world):
    spec = pick(1) | preferred((50, sorter("price")))
    spec["affinity"]["clusterAffinity"] |= required(having("nodes", "Gt", 0))["affinity"][
        "clusterAffinity"
    ]
    priced(world).apply(spec)
    world.create(1)
    world.clock.advance(5)
    assert not world.placed, "the choice is not recorded yet"
    world.run()
    world.edit("a", properties={"price": 9})
    world.run()
    assert (world.selected(), world.counts()) == ("a", {"a": 1})

    later = priced(Governed())
    later.edit("a", properties={"price": 9})
    target = later.fleet.by_key["a"]
    target.link = target.capacity = None
    later.load(world.resource)
    later.run()
    assert (later.selected(), later.resource.status["snapshot"]) == ("a", "policy-1")
    target.lost_since = later.clock.wall()
    later.run(290)
    assert later.selected() == "a"
    later.run(15)
    assert later.selected() == "b"


def test_edit_affects_only_pods_that_are_not_placed(world):
    slow = world.add("a", delay=2)
    world.add("b")
    world.apply({"placementType": "PickFixed", "clusterNames": ["a"]})
    world.create(1)
    world.run()
    world.create(1)
    world.run(1)
    world.apply({"placementType": "PickFixed", "clusterNames": ["b"]})
    world.run()
    assert world.snapshots == {"web-1": "policy-1", "web-2": "policy-2"}
    assert (world.counts(), slow.held) == ({"a": 1, "b": 1}, {})


MISTAKES = {
    "spec: numberOfClusters is required for PickN": {"placementType": "PickN"},
    "spec: clusterNames needs placementType PickFixed": {"clusterNames": ["a"]},
    "spec.colour: unknown field": {"colour": "red"},
    "spec.tolerations[0]: needs a key": {"tolerations": [{}]},
    "weights names a target twice": {"weights": SEVENTY_THIRTY * 2},
    "values[0]: '1,5' is not a quantity": required(having("price", "Lt", "1,5")),
    "clusterSelectorTerms[0].labelSelector: a requirement: region In needs values": required(
        {"labelSelector": {"matchExpressions": [expression("region", "In")]}}
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistake_holds_its_pods_until_it_is_mended(world, cause):
    world.add("a")
    world.create(1)
    world.run()
    assert world.messages() == {"PlacementPolicy policy: not found in the pod's namespace"}
    world.apply(MISTAKES[cause])
    world.run()
    assert cause in world.waiting["web-1"].message
    assert cause in world.resource.status["conditions"][0]["message"]
    world.apply({})
    world.run()
    assert world.snapshots == {"web-1": "policy-2"}
    world.policies.remove("uid")
    world.create(1)
    world.run()
    assert "not found" in world.waiting["web-2"].message


def test_policy_neither_sees_nor_names_the_targets_of_other_namespaces(world):
    world.add("a", spec={"properties": {"price": 2}})
    world.fleet.update(Object(Meta("secret", "other"), LINK | {"properties": {"price": 1}}))
    world.apply(
        preferred((50, sorter("price"))) | {"weights": [{"clusterName": "secret", "weight": 1}]}
    )
    world.run()
    assert [target["reason"] for target in world.listed().values()] == [
        "selected by PickAll",
        "no such Target or ClusterTarget",
    ]


def test_status_is_written_on_change_alone_and_seldom_for_scores(world):
    priced(world).apply(preferred((100, sorter("free.cpu"))))
    world.run(60)
    assert world.writes == 1
    for second in range(int(2 * SCORE_SECONDS)):
        world.fleet.by_key["c"].capacity.free["cpu"] = 5000 + 900 * second
        world.run(1)
    assert world.writes == 3


@pytest.mark.parametrize(("name", "first"), [("spread", 5), ("weights", 7), ("affinity", 10)])
def test_policies_of_the_bench(world, name, first):
    load = replace(synthetic(6, 10, 1, "plain"), policy=name)
    world.add(TARGETS[0], score=1).target.capacity = wire.Capacity(free={"cpu": 2})
    world.add(TARGETS[1]).target.capacity = wire.Capacity(free={"cpu": 1})
    (policy,) = load.policies()
    world.apply(policy["spec"], policy["metadata"]["name"])
    world.create(10, load.manifest(load.pods[0], names.PROXY_SCHEDULER)["metadata"]["annotations"])
    world.run()
    assert (len(world.placed), world.counts()[TARGETS[0]]) == (10, first)


def test_explain_shows_each_plugins_verdict(world):
    priced(world).apply(
        preferred((9, sorter("price")))
        | {"weights": SEVENTY_THIRTY, "topologySpreadConstraints": [{"topologyKey": REGION}]}
    )
    world.edit("b")
    world.create(2)
    world.run()
    text = describe(Explanation("", "", "", "", "", "", world.decisions["web-2"], []))
    rows = {" ".join(line.split()) for line in text.splitlines()}
    lacks = f"policy policy: lacks the label {REGION} to spread by"
    assert f"PolicySelection Filter passed passed {lacks}" in rows
    assert f"PolicySpread Filter passed the spread by {REGION} would pass maxSkew 1 passed" in rows
    assert {"PolicyWeights Rank 1", "PolicyAffinity Rank 1"} <= {r.rstrip(" -") for r in rows}


@pytest.mark.parametrize("seed", range(20))
def test_no_wake_up_is_lost_and_nothing_leaks_among_edits(world, seed):
    choose = random.Random(seed)
    specs = [
        {"weights": SEVENTY_THIRTY},
        {"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]},
        {"topologySpreadConstraints": [{}], "weights": SEVENTY_THIRTY},
        preferred((5, sorter("price"))),
    ]
    wishes = [{names.POLICY: "policy"}, {names.PREFER: "a,b"}, {names.PREFER: "b"}, {}]
    targets = [
        world.add(name, None, choose.randrange(9), {"properties": {"price": price}}, delay=delay)
        for price, (name, delay) in enumerate(
            zip("abc", choose.choices([0.001, 0.05, 0.4], k=3), strict=True)
        )
    ]
    for number in range(120):
        action = choose.random()
        if action < 0.05 or not number:
            world.apply(spec := choose.choice(specs))
        elif action < 0.6:
            world.submit(f"pod-{number}", choose.randint(1, 4), annotations=choose.choice(wishes))
        elif action < 0.9:
            choose.choice(targets).add_room(choose.randint(1, 6))
        elif world.waiting:
            world.offering.withdraw(world.waiting.pop(choose.choice(list(world.waiting))))
        world.clock.advance(choose.choice([0, 0, 0.01, 0.3]))
    # Well short of the filter wait, which would hide a pod that defers for nothing.
    world.clock.advance(15)
    assert world.placed
    assert not any(target.held for target in targets)
    assert world.offering.pending()["unschedulable"] == len(world.waiting)
    assert not world.fleet.offered.count("default", ())
    for applicant in world.waiting.values():
        cpus = int(applicant.pod.view.spec.containers[0].resources.requests["cpu"])
        if spec is not specs[2] or not applicant.group.wishes.policy:
            assert all(target.free < cpus for target in targets)


def test_target_that_was_not_asked_says_why(world):
    for name in "abc":
        world.add(name)
    world.apply({"weights": [{"clusterName": name, "weight": 1} for name in "ab"]})
    world.create(1)
    world.run()
    assert [(v.outcome, v.reason) for v in world.decisions["web-1"].verdicts[1:]] == [
        ("NotAsked", "a target that was asked before it had room"),
        ("NotAsked", "a preferred target had room"),
    ]
