"""Offers in a large fleet, on virtual time."""

import random
from collections import Counter
from functools import partial

import pytest

from berth.api import admiralty, names
from berth.link.v1 import link_pb2 as wire
from proxy.core.offering.waves import SMALL_FLEET, WAVES
from tests.proxy.test_offering import GRACE, CountingTarget
from tests.proxy.test_policies import Governed


@pytest.fixture
def world():
    return Governed()


def fleet(world, size, cpus=1000, **traits):
    return [CountingTarget(world, f"t{number:02}", cpus, **traits) for number in range(size)]


def offers(targets):
    return sum(target.offers for target in targets)


def feed(world, pods, pause, **fields):
    for number in range(pods):
        world.submit(f"pod-{number}", **fields)
        if pause:
            world.clock.advance(pause)
    world.clock.advance(5)


@pytest.mark.parametrize(("size", "asked"), [(SMALL_FLEET, SMALL_FLEET), (100, WAVES[0])])
def test_only_a_large_fleet_is_asked_in_waves(world, size, asked):
    targets = fleet(world, size)
    feed(world, 1, 0)
    assert (offers(targets), len(world.placed)) == (asked, 1)


def test_a_percentage_has_that_many_asked_at_once(world):
    targets = fleet(world, 100)
    world.offering._groups._profiles[names.PROXY_SCHEDULER].plugins.percentage = 100
    feed(world, 1, 0)
    assert offers(targets) == 100


@pytest.mark.parametrize(("pause", "delay"), [(0, 0.001), (0.01, 0.001), (0.01, 0.3)])
def test_load_spreads_at_the_cost_of_one_wave(world, pause, delay):
    targets = fleet(world, 50, delay=delay)
    feed(world, 500, pause)
    assert len(world.counts()) == 50 and max(world.counts().values()) <= 25
    # The first pods cannot know yet that all targets are far away.
    assert offers(targets) <= 500 * WAVES[0] * (1.6 if delay > GRACE else 1)


def test_an_overload_brings_no_flood_of_offers(world):
    busy_until = 0

    def reply_in_turn(target, handler, message):
        nonlocal busy_until
        busy_until = max(busy_until, world.clock.now()) + 0.005
        world.clock.after(busy_until - world.clock.now(), lambda: handler(target.target, message))

    targets = fleet(world, 40)
    for target in targets:
        target.reply = partial(reply_in_turn, target)
    feed(world, 1000, 0)
    world.clock.advance(20)
    assert len(world.placed) == 1000
    assert offers(targets) < 1000 * (WAVES[0] + 1)


def test_the_best_target_is_found_and_then_always_asked(world):
    fleet(world, 50)[37].score = 90
    feed(world, 100, 0.01)
    assert world.counts()["t37"] >= 100 - 50


@pytest.mark.parametrize("rest", ["full", "preempts"])
def test_the_only_room_is_found(world, rest):
    targets = fleet(world, 100, 0 if rest == "full" else 9, delay=0.6)
    for target in targets:
        target.prospect = wire.PROSPECT_PREEMPTS
    targets[-1].free, targets[-1].prospect = 1, wire.PROSPECT_UNSPECIFIED
    feed(world, 1, 0)
    assert world.counts() == {"t99": 1}


def test_a_pod_that_fits_nowhere_has_a_reason_from_each_and_its_likes_ask_nobody(world):
    targets = fleet(world, 100, 0)
    feed(world, 50, 0.01)
    assert {a.message.count(": full.") for a in world.waiting.values()} == {100}
    assert offers(targets) == 100


@pytest.mark.parametrize("delay", [None, 3])
def test_silent_targets_cost_one_grace_and_are_then_passed_over(world, delay):
    fleet(world, 100, delay=delay)[-1].delay = 0.001
    world.submit("first")
    world.clock.advance(1)
    world.submit("second")
    world.clock.advance(1)
    assert world.placed == {
        "first": ("t99", pytest.approx(GRACE + 0.001)),
        "second": ("t99", pytest.approx(1.001)),
    }


def test_preferred_targets_fill_before_the_overflow_goes_in_waves(world):
    targets = fleet(world, 60, 10)
    feed(world, 40, 0.01, annotations={names.PREFER: "t50,t07"})
    counts = world.counts()
    assert (counts["t50"], counts["t07"], counts.total()) == (10, 10, 40)
    assert offers(targets) - offers([targets[50], targets[7]]) <= 20 * WAVES[0]


@pytest.mark.parametrize("hardness", ["DoNotSchedule", "ScheduleAnyway"])
def test_a_spread_holds_in_a_burst(world, hardness):
    fleet(world, 30)
    world.apply({"topologySpreadConstraints": [{"whenUnsatisfiable": hardness}]})
    world.create(90)
    world.run()
    assert Counter(world.counts().values()) == {3: 30}


def test_a_target_that_a_plugin_scores_highest_is_asked(world):
    for number in range(30):
        world.add(f"t{number:02}", {"tier": "gold" if number == 17 else "tin"})
    wish = """affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
        {weight: 1, preference:
          {matchExpressions: [{key: tier, operator: In, values: [gold]}]}}]}}"""
    feed(world, 5, 0, annotations={admiralty.CONSTRAINTS: wish})
    assert world.counts() == {"t17": 5}


@pytest.mark.parametrize("seed", range(15))
def test_no_room_is_missed_and_no_reservation_leaks(world, seed):
    choose = random.Random(seed)
    targets = fleet(world, 30, 0)
    for target in targets:
        target.delay = choose.choice([0.001, 0.001, 0.05, 0.4])
    for number in range(100):
        if choose.random() < 0.6:
            prefer = {names.PREFER: "t03"} if choose.random() < 0.2 else {}
            world.submit(f"pod-{number}", choose.randint(1, 4), annotations=prefer)
        else:
            choose.choice(targets).add_room(choose.randint(1, 5))
        world.clock.advance(choose.choice([0, 0, 0.01, 0.3]))
    world.clock.advance(20)
    assert world.placed and not world.offering.in_flight
    assert not any(target.held for target in targets)
    for applicant in world.waiting.values():
        cpus = int(applicant.pod.view.spec.containers[0].resources.requests["cpu"])
        assert cpus > max(target.free for target in targets)
        assert applicant.message.count(": full.") == 30
