"""berth.dev/target-selector and berth.dev/prefer, on virtual time."""

import random
from collections import Counter

import pytest

from berth.api import names
from berth.api.wishes import read_wishes
from berth.link.v1 import link_pb2 as wire
from proxy.core.offering.asking import MAX_UNANSWERED
from tests.proxy.test_admiralty import Clusters

LABELS = {"a": {"region": "eu", "gpus": "8"}, "b": {"region": "US", "spot": ""}, "c": {}}
SELECTED = {
    "region=eu": "a",
    "\ufeff Region == EU ,\r\n": "a",
    "region!=us": "ac",
    "region in (eu, us)": "ab",
    "region IN(eu,\n us,)": "ab",
    "region notin (eu)": "bc",
    "region not in (eu)": "bc",
    "region,! spot": "a",
    "region\r\n!spot\r\n": "a",
    "spot=": "b",
    "gpus>4": "a",
    "gpus < 4": "",
}
MISTAKES = {
    " ": "is empty",
    "region: eu": "cannot read 'region: eu'",
    "region=eu gpus=8": "cannot read",
    "region in eu": "cannot read",
    "region in ()": "needs values",
    "region='eu'": "is not a label's value",
    "region=eu;spot": "is not a label's value",
    "gpus>many": "needs one whole number",
    "a," * 65: "limit of 64 terms",
}


@pytest.fixture
def world():
    return Clusters()


def burst(world, count, prefer, prefix="pod"):
    for number in range(count):
        world.submit(f"{prefix}-{number}", annotations={names.PREFER: prefer})


@pytest.mark.parametrize("text", SELECTED)
def test_selector_as_typed(text):
    wishes = read_wishes({names.TARGET_SELECTOR: text})
    assert "".join(n for n, labels in LABELS.items() if wishes.admit(n, labels)) == SELECTED[text]


@pytest.mark.parametrize("text", MISTAKES)
def test_mistaken_selector_names_the_cause(text):
    reason = read_wishes({names.TARGET_SELECTOR: text}).reason
    assert reason.startswith(f"annotation {names.TARGET_SELECTOR}: ")
    assert MISTAKES[text] in reason


def test_selector_holds_the_pod_until_a_target_matches(world):
    world.add("a", {"region": "us"})
    world.submit("pod", annotations={names.TARGET_SELECTOR: "region=eu"})
    world.clock.advance(1)
    assert "a: its labels fail region=eu" in world.waiting["pod"].message
    world.add("b", {"region": "eu"})
    world.clock.advance(1)
    assert world.counts() == {"b": 1}


@pytest.mark.parametrize("delay", [0.001, 2])
def test_burst_fills_targets_in_order(world, delay):
    world.add("first", {}, 300, delay=delay, score=1)
    world.add("second", {}, 200, delay=0.3, score=2)
    world.add("rest", {}, score=99)
    burst(world, 600, "First, second")
    world.clock.advance(20)
    assert world.counts() == {"first": 300, "second": 200, "rest": 100}


@pytest.mark.parametrize("seed", range(12))
def test_reservations_that_will_lose_spill_no_pod(world, seed):
    choose = random.Random(seed)
    home = world.add("home", {}, 40, delay=choose.choice([0.001, 0.03, 0.3]), score=1)
    world.add("cloud", {}, 10_000, delay=choose.choice([0.001, 0.05]), score=99)
    for wave in range(10):
        for number in range(choose.randrange(20, 60)):
            world.submit(f"plain-{wave}-{number}")
        burst(world, 4, "home", f"pod-{wave}")
        world.clock.advance(choose.choice([0, 0.01, 0.06]))
    world.clock.advance(10)
    spilled = Counter(t for name, (t, _) in world.placed.items() if name.startswith("pod"))
    assert spilled == {"home": 40}
    assert not (world.waiting or home.held or world.offering.in_flight)


def test_steady_losing_reservations_do_not_hold_a_pod_that_cannot_fit(world):
    world.add("home", {}, 4, delay=0.02, score=1)
    world.add("cloud", {}, delay=0.05, score=99)
    for number in range(100):
        world.submit(f"plain-{number}")
        if number == 10:
            world.submit("large", 5, annotations={names.PREFER: "home"})
        world.clock.advance(0.01)
    assert world.placed["large"][0] == "cloud"


def test_slow_target_with_too_many_offers_spills_no_pod(world):
    world.add("home", {}, 2000, delay=3)
    cloud = world.add("cloud", {})
    burst(world, MAX_UNANSWERED + 50, "home")
    world.clock.advance(10)
    assert (cloud.offers, len(world.waiting)) == (0, 0)


@pytest.mark.parametrize(("state", "at"), [("silent", 30.001), ("dead", 0.001), ("busy", 0.002)])
def test_when_the_overflow_begins(world, state, at):
    home = world.add("home", {}, delay=None if state == "silent" else 0.001)
    world.add("cloud", {})
    if state == "dead":
        home.target.link = None
    home.prospect = wire.PROSPECT_PREEMPTS
    burst(world, 1, "home")
    world.clock.advance(40)
    assert world.placed == {"pod-0": ("cloud", pytest.approx(at))}
