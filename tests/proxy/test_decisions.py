"""The record of a round, and what is counted of it."""

import msgspec
import pytest

from berth.api import names
from berth.api.decision import Decision
from berth.link.v1 import link_pb2 as wire
from proxy.core.lifecycle import requests
from proxy.core.offering.decisions import MAX_TEXT, MAX_VERDICTS
from tests.proxy.test_offering import CountingTarget, World
from tests.support.builders import node, source_pod


class Recording(World):
    def __init__(self):
        super().__init__()
        self.counted, self.decisions = [], {}
        self.offering.observer.attempted = lambda _, result, __: self.counted.append(result)

    def outcome(self, uid):
        name = uid.removeprefix("uid-")
        self.decisions[name] = self.waiting[name].decision
        super().outcome(uid)

    def verdicts(self, name):
        return {verdict.target: verdict for verdict in self.decisions[name].verdicts}


@pytest.fixture
def world():
    return Recording()


def test_each_target_has_its_verdict(world):
    CountingTarget(world, "best", 1, score=80)
    CountingTarget(world, "second", 1, score=30)
    CountingTarget(world, "preempting", 1).prospect = wire.PROSPECT_PREEMPTS
    CountingTarget(world, "full", 0)
    CountingTarget(world, "silent", 1, delay=None)
    CountingTarget(world, "down", 1).target.link = None
    world.fleet.set_node(CountingTarget(world, "other", 1).target, "", node(unschedulable=True))
    listed = "best,second,preempting,full,silent,down"
    world.submit("pod", annotations={names.TARGETS: listed, names.FILTER_WAIT: "7s"})
    world.clock.advance(1)
    verdicts = world.verdicts("pod")
    assert {name: (v.outcome, v.reason, v.points.get("Proxy")) for name, v in verdicts.items()} == {
        "best": ("Chosen", "", 80),
        "second": ("Reserved", "", 30),
        "preempting": ("Reserved", "would preempt", None),
        "full": ("Refused", "full", None),
        "silent": ("NoAnswer", "none yet when the choice was made", None),
        "down": ("NotReady", "connecting", None),
        "other": ("Filtered", f"not in {names.TARGETS}", None),
    }
    assert list(verdicts["other"].vetoes) == ["TargetNames", "TargetCordon"]
    assert {v.filter_wait for v in verdicts.values()} == {"7s, set by the pod's annotation"}
    assert world.counted == ["scheduled"]


def test_a_pod_that_was_never_offered_has_its_groups_verdicts(world):
    full, silent = CountingTarget(world, "full", 0), CountingTarget(world, "silent", 1, delay=None)
    for name in ("first", "second"):
        world.submit(name, annotations={names.FILTER_WAIT: "100ms"})
        world.clock.advance(0.2)
    assert (full.offers, silent.offers) == (1, 1)
    outcomes = {name: verdict.outcome for name, verdict in world.verdicts("second").items()}
    assert outcomes == {"full": "Refused", "silent": "NoAnswer"}
    assert world.offering.pending() == {"active": 0, "backoff": 0, "unschedulable": 2, "placing": 0}
    assert set(world.counted) == {"unschedulable"}


def test_the_record_is_bounded_and_keeps_the_winner(world):
    for number in range(100):
        target = CountingTarget(world, f"t{number}", 1).target
        target.link, target.link_problem = None, "x" * 5000
    CountingTarget(world, "winner", 1)
    world.submit("pod")
    world.clock.advance(1)
    decision = world.decisions["pod"]
    assert (decision.verdicts[0].target, decision.omitted) == ("winner", 101 - MAX_VERDICTS)
    assert len(msgspec.json.encode(decision)) < MAX_VERDICTS * (MAX_TEXT + 150)


def test_the_record_does_not_split_a_template(world):
    full = CountingTarget(world, "full", 0)
    for name in ("first", "second"):
        world.submit(name, annotations={names.DECISION: name})
        world.clock.advance(0.1)
    assert full.offers == 1
    assert world.waiting["first"].group is world.waiting["second"].group


def test_the_record_is_never_the_cause_of_a_write_or_of_its_failure():
    said = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "full"}]}
    decision = Decision("uid-pod")
    assert requests.waiting(source_pod(status=said), "full", "now", "", decision) is None
    for size, fits in ((10, True), (256 * 1024 - 20, False)):
        pod = source_pod(annotations={"note": "x" * size})
        marks = requests.waiting(pod, "full", "now", "", decision).body["metadata"]["annotations"]
        assert bool(marks[names.DECISION]) == fits
