import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.framework.plugin import Cycle
from berth.kube.footprint import footprint
from berthctl.sandbox.pod_states import rejection
from tests.support.builders import (
    PREFERRED,
    REQUIRED,
    container,
    expression,
    node,
    node_affinity,
    pod,
)
from tests.support.candidate import Bench

FITS = None
SELECTOR = "node(s) didn't match Pod's node affinity/selector"
PORTS = "node(s) didn't have free ports for the requested pod ports"
GPU = "nvidia.com/gpu"
TAINTED = {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}


def asking(**requests):
    return {
        "containers": [container(requests={k.replace("gpu", GPU): v for k, v in requests.items()})]
    }


def port(number, **fields):
    return {"containers": [container(ports=[{"hostPort": number} | fields])]}


def wanting(*expressions):
    return {"affinity": node_affinity({"matchExpressions": list(expressions)})}


def tolerating(**fields):
    return {"tolerations": [fields]}


def shunning(**term):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "x"}}} | term
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


ZONED = {"labels": {"zone": "a", "size": "8"}}
SHUNNED = "node(s) didn't satisfy existing pods anti-affinity rules"
# The pod, the node, a pod that is already on it, and the verdict.
CASES = {
    "fits exactly": (asking(cpu="3"), {}, asking(cpu="1"), FITS),
    "a millicore short": (asking(cpu="3001m"), {}, asking(cpu="1"), "Insufficient cpu"),
    "a byte short": (asking(memory=str(2**33 + 1)), {}, None, "Insufficient memory"),
    "absurd request": (
        asking(memory="9E"),
        {"room": {"memory": "8E"}},
        None,
        "Insufficient memory",
    ),
    "finished pod is free": (
        asking(cpu="4"),
        {},
        asking(cpu="4") | {"status": {"phase": "Failed"}},
        FITS,
    ),
    "asks none of what is overcommitted": (asking(memory="1"), {}, asking(cpu="9"), FITS),
    "pod slots": ({}, {"room": {"pods": "1"}}, {}, "Too many pods"),
    "GPU": (asking(gpu="1"), {"room": {GPU: "2"}}, asking(gpu="1"), FITS),
    "GPU taken": (asking(gpu="2"), {"room": {GPU: "2"}}, asking(gpu="1"), f"Insufficient {GPU}"),
    "no GPUs": (asking(gpu="1"), {}, None, f"Insufficient {GPU}"),
    "selector": ({"nodeSelector": {"zone": "a"}}, ZONED, None, FITS),
    "selector misses": ({"nodeSelector": {"zone": "b"}}, ZONED, None, SELECTOR),
    "NotIn a missing label": (wanting(expression("rack", "NotIn", "a")), ZONED, None, FITS),
    "Gt": (wanting(expression("size", "Gt", "7")), ZONED, None, FITS),
    "Lt": (wanting(expression("size", "Lt", "8")), ZONED, None, SELECTOR),
    "Gt on text": (wanting(expression("zone", "Gt", "1")), ZONED, None, SELECTOR),
    "empty term": ({"affinity": node_affinity({})}, ZONED, None, SELECTOR),
    "by name": (
        {
            "affinity": node_affinity(
                {}, {"matchFields": [expression("metadata.name", "In", "node")]}
            )
        },
        {},
        None,
        FITS,
    ),
    "taint": ({}, TAINTED, None, "node(s) had untolerated taint k"),
    "tolerated": (tolerating(key="k", value="v"), TAINTED, None, FITS),
    "tolerates all": (tolerating(operator="Exists"), TAINTED, None, FITS),
    "other effect": (
        tolerating(key="k", value="v", effect="NoExecute"),
        TAINTED,
        None,
        "node(s) had untolerated taint k",
    ),
    "soft taint": ({}, {"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}, None, FITS),
    "cordon": ({}, {"unschedulable": True}, None, "node(s) were unschedulable"),
    "cordon tolerated": (tolerating(operator="Exists"), {"unschedulable": True}, None, FITS),
    "same port": (port(80), {}, port(80), PORTS),
    "other protocol": (port(53, protocol="UDP"), {}, port(53), FITS),
    "other address": (port(80, hostIP="127.0.0.2"), {}, port(80, hostIP="127.0.0.3"), FITS),
    "any address": (port(80, hostIP="127.0.0.2"), {}, port(80, hostIP="0.0.0.0"), PORTS),
    "shunned": ({"labels": {"app": "x"}}, ZONED, shunning(), SHUNNED),
    "mutual dislike counts once": (
        {"labels": {"app": "x"}} | shunning(),
        ZONED,
        {"labels": {"app": "x"}} | shunning(),
        "node(s) didn't match pod anti-affinity rules",
    ),
    "shuns another app": ({"labels": {"app": "y"}}, ZONED, shunning(), FITS),
    "shuns elsewhere": ({"labels": {"app": "x"}}, ZONED, shunning(namespaces=["other"]), FITS),
}


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    incoming, host, running, expected = CASES[name]
    others = [] if running is None else [pod("other", nodeName="node", **running)]
    answer = Bench([node(**host)], others).offer(**incoming)
    assert answer.HasField("reservation") == (expected is FITS)
    assert dict(answer.refusal.node_counts) == ({expected: 1} if expected else {})


def test_preemptor_keeps_its_room():
    nominated = pod("preemptor", cpu=4, status={"nominatedNodeName": "node"})
    assert "Insufficient cpu" in Bench([node()], [nominated]).offer(cpu=1).refusal.reason


PREFERS_B = {"weight": 1, "preference": {"matchExpressions": [expression("zone", "In", "b")]}}
SOFT = [{"key": "k", "effect": "PreferNoSchedule"}]
CHOICES = {
    "the emptier": ({}, [node("a"), node("b", room={"cpu": "8"})]),
    "the preferred": (
        {"affinity": {"nodeAffinity": {PREFERRED: [PREFERS_B]}}},
        [node("a", room={"cpu": "64"}), node("b", {"zone": "b"})],
    ),
    "the untainted": ({}, [node("a", room={"cpu": "64"}, taints=SOFT), node("b")]),
    "one that has not rejected it": (
        {"avoid_nodes": ["a"]},
        [node("a", room={"cpu": "64"}), node("b")],
    ),
    "the only one, though it has": ({"avoid_nodes": ["b"]}, [node("b")]),
}


@pytest.mark.parametrize("name", CHOICES)
def test_choice(name):
    fields, nodes = CHOICES[name]
    assert Bench(nodes).offer(cpu=2, **fields).reservation.node == "b"


def test_score_is_the_same_in_any_cluster():
    fields = {"cpu": 2, "affinity": {"nodeAffinity": {PREFERRED: [PREFERS_B]}}}
    alone = Bench([node("a")]).offer(**fields).reservation
    among_worse = (
        Bench([node("w", room={"cpu": "2"}, taints=SOFT), node("a")]).offer(**fields).reservation
    )
    better = Bench([node("a", {"zone": "b"})]).offer(**fields).reservation
    assert alone == among_worse
    assert 0 < alone.score < better.score <= 100


NAMES = st.sampled_from([f"n{number}" for number in range(12)])
LABELS = st.dictionaries(st.sampled_from("ab"), st.sampled_from(["1", "2", "x"]))
EXPRESSIONS = st.one_of(
    st.builds(
        expression,
        st.sampled_from("ab"),
        st.sampled_from(["In", "NotIn", "Gt", "Lt"]),
        st.sampled_from("12"),
    ),
    st.builds(expression, st.sampled_from("ab"), st.sampled_from(["Exists", "DoesNotExist"])),
)
PODS = st.builds(
    lambda cpu, ports: {"containers": [container(requests={"cpu": str(cpu)}, ports=ports)]},
    st.integers(0, 4),
    st.lists(st.just({"hostPort": 80}), max_size=1),
)
CHANGES = st.one_of(
    st.builds(
        node,
        NAMES,
        LABELS,
        taints=st.lists(st.just({"key": "k", "effect": "NoExecute"}), max_size=1),
    ),
    st.builds(
        lambda name, on, fields: pod(f"on-{name}", nodeName=on, **fields), NAMES, NAMES, PODS
    ),
    st.tuples(st.sampled_from(["uid-", "uid-on-"]), NAMES).map("".join),
)


@given(st.lists(CHANGES, max_size=40), PODS, st.lists(EXPRESSIONS, max_size=2))
def test_arrays_agree_with_judging_each_node_alone(changes, incoming, expressions):
    bench, nodes, pods = Bench([]), {}, {}
    snapshot = bench.core.snapshot
    incoming = incoming | (wanting(*expressions) if expressions else {})
    for change in changes:
        if isinstance(change, str):
            if nodes.pop(change, None):
                snapshot.remove_node(change)
            elif pods.pop(change, None):
                snapshot.remove_pod(change)
        elif change.metadata.name.startswith("on-"):
            pods[change.metadata.uid] = change
            snapshot.set_pod(change)
        else:
            nodes[change.metadata.uid] = change
            snapshot.set_node(change)

        def on(host):
            return [footprint(p) for p in pods.values() if p.spec.node_name == host.metadata.name]

        fitting = {
            n.metadata.name for n in nodes.values() if not rejection(pod(**incoming), n, on(n))
        }
        assert bench.offer(**incoming).reservation.node in (fitting or {""})
        bench.send(release={"pod_uid": "pod", "number": 1})


@pytest.mark.parametrize(("percentage", "offers_until_the_best"), [("", 1), ("10", 3)])
def test_a_sample_of_nodes_moves_on_with_each_pod(tmp_path, percentage, offers_until_the_best):
    config = tmp_path / "config.yaml"
    head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    config.write_text(f"{head}percentageOfNodesToScore: {percentage}")
    nodes = [node(f"n{n}", room={"cpu": "64" if n == 250 else "4"}) for n in range(300)]
    bench = Bench(nodes, config=config)
    places = [bench.offer(f"pod-{n}", cpu=2).reservation.node for n in range(3)]
    assert places.index("n250") + 1 == offers_until_the_best


def test_pod_level_requests_count_for_the_fit_but_not_for_the_fit_score():
    def score(**fields):
        bench = Bench([node()])
        ((profile, _),) = bench.core.profiles.values()
        cycle = Cycle("uid", profile.prepare(pod(cpu=1, **fields)))
        return profile.rank(cycle, bench.core.snapshot.present).raw["NodeResourcesFit"][0]

    assert score(resources={"requests": {"cpu": "3"}}) == score()
    assert Bench([node()]).offer(cpu=1, resources={"requests": {"cpu": "5"}}).HasField("refusal")
