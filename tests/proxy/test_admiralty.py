"""Workloads and configuration files that were written for Admiralty."""

import json
import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.api import admiralty, names
from berth.api.constraints import Constraints, parse_constraints
from berth.api.wishes import read_wishes
from berth.framework.verdicts import Refusal
from berth.kube.objects import Meta, Object, Requirement
from candidate import settings as candidate
from proxy import settings as proxy
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.group import Standing
from proxy.core.pods.translation import template_of
from proxy.core.targets.census import Census
from proxy.core.targets.node_labels import relabel
from tests.proxy.test_offering import CountingTarget, World
from tests.support.builders import PREFERRED, expression, node, node_affinity, source_pod

BY_NAME = f"{admiralty.PREFIX}cluster-target-name"
ELECTED = {admiralty.ELECT: ""}
FROM_SPEC = {admiralty.CONSTRAINTS_FROM_SPEC: ""}


def asking(**constraints):
    return {admiralty.CONSTRAINTS: json.dumps(constraints)}


def spread(key="region", when="DoNotSchedule", **fields):
    selector = {"matchLabels": {"app": "web"}}
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when}
    return {"topologySpreadConstraints": [constraint | {"labelSelector": selector} | fields]}


def preferring(*requirement):
    term = {"weight": 1, "preference": {"matchExpressions": [expression(*requirement)]}}
    return {"nodeAffinity": {PREFERRED: [term]}}


class Clusters(World):
    """Placed pods stay in the census, as the lifecycle would keep them."""

    def add(self, name, labels, cpus=1000, taints=(), node_labels=None, **behaviour):
        cluster = CountingTarget(self, name, cpus, **behaviour)
        spec = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
        self.fleet.update(Object(Meta(name, labels=labels), spec))
        self.fleet.set_node(cluster.target, "", node(f"berth-{name}", node_labels, taints=taints))
        return cluster

    def outcome(self, uid):
        applicant = self.waiting[uid.removeprefix("uid-")]
        if applicant.pick:
            self.fleet.census.set_claimed(applicant.pod.metadata, applicant.pick.target.key)
        super().outcome(uid)

    def burst(self, count, constraints, first=0):
        for number in range(first, first + count):
            self.submit(f"web-{number}", labels={"app": "web"}, annotations=asking(**constraints))

    def counts(self):
        return Counter(target for target, _ in self.placed.values())


@pytest.fixture
def world():
    return Clusters()


def taint(effect, key="spot"):
    return [{"key": key, "effect": effect}]


SPOT = [{"key": "spot", "operator": "Exists"}]
NAMED_A = {"matchFields": [expression("metadata.name", "In", "berth-a")]}
# Target a has the label region=eu, and tier=gold on its node. Target b has the better score.
CHOICES = {
    "no constraints": (ELECTED, {}, [], "b"),
    "the Target's label": (asking(nodeSelector={"region": "eu"}), {}, [], "a"),
    "the node's label": (asking(nodeSelector={"tier": "gold"}), {}, [], "a"),
    "Admiralty's labels": (
        asking(nodeSelector={BY_NAME: "a", "type": "virtual-kubelet"}),
        {},
        [],
        "a",
    ),
    "the node's name": (asking(affinity=node_affinity(NAMED_A)), {}, [], "a"),
    "preferred affinity": (asking(affinity=preferring(BY_NAME, "In", "a")), {}, [], "a"),
    "the spec speaks of real nodes": (ELECTED, {"nodeSelector": {"region": "eu"}}, [], "b"),
    "the spec, when asked": (FROM_SPEC, {"nodeSelector": {"region": "eu"}}, [], "a"),
    "the spec and the annotation": (
        FROM_SPEC | asking(nodeSelector={"region": "us"}),
        {"nodeSelector": {"tier": "gold"}},
        [],
        "a: its virtual node lacks the label region=us. b: its virtual node lacks the label tier",
    ),
    "an empty term": (asking(affinity=node_affinity({})), {}, [], "required node affinity"),
    "a taint": (ELECTED, {}, taint("NoSchedule"), "a"),
    "a soft taint": (ELECTED, {}, taint("PreferNoSchedule"), "a"),
    "a tolerated taint": (asking(tolerations=SPOT), {}, taint("NoSchedule"), "b"),
    "a controller's taint": (ELECTED, {}, taint("NoExecute", "node.kubernetes.io/not-ready"), "b"),
    "a taint that would evict": (asking(tolerations=SPOT), {}, taint("NoExecute"), "a"),
    "the same, tolerated in the spec": (FROM_SPEC, {"tolerations": SPOT}, taint("NoExecute"), "b"),
    "a pod of Berth's own": ({}, {}, taint("NoSchedule"), "b"),
    "spread by a missing label": (asking(**spread("rack")), {}, [], "lacks the label rack"),
    "pod affinity in the spec": (
        FROM_SPEC,
        {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": {}}]}}},
        [],
        "spec.affinity.podAntiAffinity: Berth cannot apply it",
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_choice_of_target(world, name):
    annotations, spec, taints, expected = CHOICES[name]
    own = taint("NoSchedule", names.VIRTUAL_NODE)
    world.add("a", {"region": "eu"}, taints=own, node_labels={"tier": "gold"})
    world.add("b", {"region": "us"}, taints=own + taints, score=90)
    world.submit("pod", annotations=annotations, **spec)
    world.clock.advance(1)
    if len(expected) == 1:
        assert world.counts() == {expected: 1}
    else:
        assert expected in world.waiting["pod"].message


def test_pods_that_differ_only_in_their_virtual_node_are_not_alike(world):
    for name in "ab":
        world.add(name, {})
        world.submit(name, annotations=FROM_SPEC, nodeSelector={BY_NAME: name})
    world.clock.advance(1)
    assert {pod: target for pod, (target, _) in world.placed.items()} == {"a": "a", "b": "b"}


def test_a_new_label_frees_a_waiting_pod(world):
    cluster = world.add("a", {})
    world.submit("pod", annotations=asking(nodeSelector={"tier": "gold"}))
    world.clock.advance(1)
    assert not world.placed
    world.fleet.set_node(cluster.target, "", node("berth-a", {"tier": "gold"}))
    world.clock.advance(1)
    assert world.counts() == {"a": 1}


def test_a_profile_without_the_plugins_holds_the_pod(world):
    world.add("a", {})
    filters = world.offering._groups._profiles[names.PROXY_SCHEDULER].plugins.plugins["filter"]
    filters[:] = [plugin for plugin in filters if plugin.name != "VirtualNodeAffinity"]
    world.submit("pod", annotations=asking(nodeSelector={"tier": "gold"}))
    world.clock.advance(1)
    assert "need the plugin VirtualNodeAffinity" in world.waiting["pod"].message


@pytest.mark.parametrize("seed", range(12))
def test_a_burst_keeps_the_spread_at_every_moment(world, seed):
    rng = random.Random(seed)
    skew, regions = rng.choice([1, 2]), {"a": "eu", "b": "eu", "c": "us", "d": "asia"}
    clusters = [
        world.add(
            name, {"region": region}, delay=rng.choice([0.001, 0.03, 0.4]), score=rng.random()
        )
        for name, region in regions.items()
    ]
    for first in range(0, 120, 40):
        world.burst(40, spread(maxSkew=skew), first)
        world.clock.advance(rng.random() / 2)
    world.clock.advance(10)
    assert len(world.placed) == 120
    so_far = dict.fromkeys(regions.values(), 0)
    for target, _ in world.placed.values():
        so_far[regions[target]] += 1
        assert max(so_far.values()) - min(so_far.values()) <= skew
    assert max(cluster.offers for cluster in clusters) <= 120
    assert not any(cluster.held for cluster in clusters)


def test_a_large_burst_waits_for_a_slow_domain(world):
    world.add("a", {"region": "eu"})
    world.add("b", {"region": "us"}, delay=2)
    world.burst(600, spread())
    world.clock.advance(10)
    assert world.counts() == {"a": 300, "b": 300}


def test_a_full_domain_holds_pods_back_until_a_pod_leaves_or_room_comes(world):
    roomy, full = world.add("a", {"region": "eu"}), world.add("b", {"region": "us"}, cpus=1)
    world.burst(7, spread())
    world.clock.advance(60)
    assert world.counts() == {"a": 2, "b": 1}
    assert not roomy.held
    message = next(iter(world.waiting.values())).message
    assert "a: the spread by region would pass maxSkew 1. b: full" in message

    leaver = next(pod for pod, (target, _) in world.placed.items() if target == "a")
    del world.placed[leaver]
    world.fleet.census.set_claimed(source_pod(leaver).metadata, None)
    world.clock.advance(1)
    assert (world.counts(), len(world.waiting)) == ({"a": 2, "b": 1}, 3)
    full.add_room(10)
    world.clock.advance(1)
    assert world.counts() == {"a": 3, "b": 3}


# Target c is cordoned and has no tier.
DOMAINS = {
    "a cordoned target is a domain": (spread(), 2),
    "unless taints are honoured": (spread(nodeTaintsPolicy="Honor"), 6),
    "or the selector rules it out": (spread() | {"nodeSelector": {"tier": "1"}}, 6),
    "and that is heeded": (
        spread(nodeAffinityPolicy="Ignore") | {"nodeSelector": {"tier": "1"}},
        2,
    ),
    "too few domains": (spread(nodeTaintsPolicy="Honor", minDomains=3), 2),
    "a wish never holds a pod": (spread(when="ScheduleAnyway"), 6),
}


@pytest.mark.parametrize("name", DOMAINS)
def test_which_domains_count(world, name):
    constraints, placed = DOMAINS[name]
    world.add("a", {"region": "eu", "tier": "1"}, score=90)
    world.add("b", {"region": "us", "tier": "1"})
    cordoned = world.add("c", {"region": "asia"}).target
    world.fleet.set_node(cordoned, "", node("berth-c", unschedulable=True))
    world.fleet.update(Object(Meta("d", "elsewhere", labels={"region": "moon", "tier": "1"}), {}))
    world.burst(6, constraints)
    world.clock.advance(5)
    assert world.counts() == {"a": placed // 2, "b": placed // 2}


def test_a_stuck_pod_does_not_count_where_it_would_leave(world):
    for name in "ab":
        world.add(name, {"region": name})
    stuck = source_pod("stuck", cpu=1, labels={"app": "web"}, annotations=asking(**spread()))
    world.fleet.census.set_claimed(stuck.metadata, "a")
    world.fleet.census.set_claimed(source_pod("other", labels={"app": "web"}).metadata, "b")
    world.waiting["stuck"] = Applicant(stuck, standing=Standing("a", frozenset(), False))
    world.offering.submit(world.waiting["stuck"], stuck)
    world.clock.advance(1)
    assert "b: the spread by region" in world.waiting["stuck"].message


@given(
    st.lists(
        st.tuples(
            st.sampled_from("123"),
            st.booleans(),
            st.sampled_from(["a", "b", None]),
            st.sampled_from(["web", "db"]),
        )
    )
)
def test_the_census_agrees_with_a_recount(changes):
    census, chosen, claimed = Census(), {}, {}
    for uid, is_choice, target, app in changes:
        meta = Meta(namespace="n", uid=uid, labels={"app": app})
        (census.set_chosen if is_choice else census.set_claimed)(meta, target)
        (chosen if is_choice else claimed)[uid] = target and (target, app)
        seats = filter(None, (chosen.get(uid) or claimed.get(uid) for uid in "123"))
        counted = census.count("n", (Requirement("app", "In", ("web",)),))
        assert +Counter(counted) == Counter(target for target, app in seats if app == "web")


def test_the_delegate_keeps_only_what_a_real_node_can_satisfy():
    def delegate(**spec):
        return json.loads(template_of(source_pod(annotations=FROM_SPEC, **spec)))["spec"]

    named, ssd = expression(BY_NAME, "In", "a"), expression("disk", "In", "ssd")
    spec = delegate(
        nodeSelector={BY_NAME: "a", "type": "gpu", "kubernetes.io/role": "cluster"},
        affinity=node_affinity({"matchExpressions": [named, ssd]}),
        **spread(BY_NAME),
    )
    assert spec["nodeSelector"] == {"type": "gpu"}
    assert spec["topologySpreadConstraints"] == []
    assert [ssd] in [t["matchExpressions"] for t in find(spec, "nodeSelectorTerms")]
    either = node_affinity({"matchExpressions": [named]}, {"matchExpressions": [ssd]})
    for affinity in (either, preferring(BY_NAME, "In", "a"), node_affinity(NAMED_A)):
        assert delegate(affinity=affinity)["affinity"] == {"nodeAffinity": {PREFERRED: []}}


def find(spec, field):
    return next(v[field] for v in spec["affinity"]["nodeAffinity"].values() if field in v)


def test_a_node_follows_its_targets_labels_and_keeps_its_others():
    labels = {"old": "1", "by-hand": "1", "region": "us"}
    meta = {"name": "berth-a", "labels": labels, "annotations": {names.TARGET_LABELS: "old,region"}}
    before = msgspec.convert({"metadata": meta}, type(node()))
    reserved = ["node-role.kubernetes.io/control-plane", "kubernetes.io/os", names.VIRTUAL_NODE]
    wanted = {"region": "eu", "topology.kubernetes.io/zone": "z"}
    change = relabel(before, wanted | dict.fromkeys(reserved, "x")).body["metadata"]
    assert change["labels"] == wanted | {"old": None}
    assert relabel(before, {"old": "1", "region": "us"}) is None


HANDOVERS = [
    ({admiralty.NO_RESERVATION: ""}, "default-scheduler"),
    ({admiralty.NO_RESERVATION: " False"}, None),
    ({admiralty.NO_RESERVATION: "", names.HANDOVER: "volcano"}, "volcano"),
    (dict.fromkeys(admiralty.WITHOUT_EFFECT, "^kueue"), None),
]


@pytest.mark.parametrize(("annotations", "scheduler"), HANDOVERS)
def test_no_reservation_is_a_handover(annotations, scheduler):
    assert read_wishes(annotations).handover == scheduler


CLEAN = "nodeSelector:\n  gpu: 'true'\n  version: '1.10'\n"
AS_TYPED = [
    CLEAN.replace("'", ""),
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "---\n# note\n" + CLEAN + "tolerations:\naffinity: {}\n",
    "".join(f"    {line}  \n" for line in CLEAN.splitlines()),
    '{"nodeSelector": {"gpu": true, "version": 1.10}}',
    "nodeSelector: {<<: &a {gpu: true}, version: 1.10}",
]


@pytest.mark.parametrize("text", AS_TYPED)
def test_constraints_as_people_type_them(text):
    wanted = (Requirement("gpu", "In", ("true",)), Requirement("version", "In", ("1.10",)))
    assert read_wishes({admiralty.CONSTRAINTS: text}).constraints == Constraints(wanted)


def with_expression(*requirement):
    return {"affinity": node_affinity({"matchExpressions": [expression(*requirement)]})}


DOUBLING = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
CHAINED = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))
BAD = {
    "longer than the limit of 16384": "#" * 16385,
    "nested too deeply": "[" * 8000,
    "line 32: nested too deeply": CHAINED,
    "more than the limit of 2,000 values": DOUBLING,
    "the alias *a names nothing": "a: &a [*a]",
    "line 2: found duplicate key": "nodeSelector: {}\nnodeSelector: {}",
    "not YAML": '"\\UFFFFFFFF"',
    "holds 2 documents": f"{CLEAN}---\n{CLEAN}",
    "must be YAML with nodeSelector": "region=eu",
    "unknown field nodeselector; is it nodeSelector?": "nodeselector: {a: b}",
    "unknown field nodeName": "nodeName: a",
    "unknown field '\\xa0\\xa0a'": "nodeSelector:\n\xa0\xa0a: b",
    "Expected `str`, got `null`": "nodeSelector:\n  region:",
    "is not a label's value": with_expression("a", "NotIn", "\u201cus\u201d"),
    "'notin' is not one of In, NotIn": with_expression("a", "notin", "b"),
    "a NotIn needs values": with_expression("a", "NotIn"),
    "a Gt needs one whole number": with_expression("a", "Gt", "b"),
    "tolerations[0].effect: 'noschedule' is not": {"tolerations": taint("noschedule")},
    "whenUnsatisfiable: 'Never' is not": spread(when="Never"),
    "maxSkew and minDomains must be from 1": spread(maxSkew=0),
    "affinity.podAffinity: Berth cannot": {
        "affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": {}}]}}
    },
    "admiralty-a is one of Admiralty's nodes": {
        "affinity": node_affinity(
            {"matchFields": [expression("metadata.name", "NotIn", "admiralty-a")]}
        )
    },
}


@pytest.mark.parametrize("expected", BAD)
def test_bad_constraints_hold_the_pod(expected):
    text = BAD[expected] if isinstance(BAD[expected], str) else json.dumps(BAD[expected])
    refusal = read_wishes({admiralty.CONSTRAINTS: text})
    assert isinstance(refusal, Refusal)
    assert refusal.reason.startswith(f"annotation {admiralty.CONSTRAINTS}: ")
    assert expected in refusal.reason


PIECES = ["nodeSelector", "tolerations", "affinity", ": ", "\n", "  ", "- ", "? ", "~", "a", "<<"]
PIECES += [*"[]{},'\"|>=\t\0", "&a ", "*a", "!!set ", "!!binary ", "!!omap ", "%YAML 1.3", "---"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_constraints_or_a_cause(text):
    try:
        assert isinstance(parse_constraints(text), Constraints)
    except ValueError as error:
        assert str(error)


CONFIG = """
apiVersion: kubescheduler.config.k8s.io/{version}
kind: KubeSchedulerConfiguration
leaderElection: {{leaderElect: true, resourceName: admiralty}}
profiles:
- schedulerName: admiralty-proxy
  plugins:
    multiPoint: {{enabled: [name: {proxy}]}}
    filter: {{enabled: [name: {proxy}]}}
    reserve: {{enabled: [name: {proxy}]}}
    preBind: {{enabled: [name: {proxy}]}}
    postBind: {{enabled: [name: {proxy}]}}
  pluginConfig:
  - name: {proxy}
    args: {{kind: ProxyArgs, filterWaitDurationSeconds: 60, labelKeysToSkipPrefixing: [a]}}
- schedulerName: admiralty-candidate
  plugins:
    preFilter: {{enabled: [name: {candidate}]}}
    reserve: {{enabled: [name: {candidate}]}}
    preBind: {{enabled: [name: {candidate}]}}
  pluginConfig:
  - name: {candidate}
    args: {{apiVersion: kubescheduler.config.k8s.io/{version}, preBindWaitDurationSeconds: 120}}
"""


@pytest.mark.parametrize(("version", "case"), [("v1", str.lower), ("v1beta3", str.title)])
def test_its_scheduler_configuration_loads(tmp_path, version, case):
    file = tmp_path / "config.yaml"
    file.write_text(
        CONFIG.format(version=version, proxy=case("proxy"), candidate=case("candidate"))
    )
    waits = proxy.load_settings("here", "ns", file, {}).filter_waits
    assert waits == {"berth-proxy": (60, "plugin args")}
    holds = candidate.load_settings("here", "ns", file, {}).pre_bind_waits
    assert holds == {"berth-candidate": (120, "plugin args")}
