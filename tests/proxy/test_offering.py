"""The proxy's queue and rounds on virtual time, against targets that only count CPUs."""

import json
import random

import pytest

from berth.api import names
from berth.framework.permits import WaitingRoom
from berth.framework.plugin import Handle
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.clock import VirtualClock
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.desk import Offering
from proxy.core.offering.group import ProxyProfile
from proxy.core.offering.line import MAX_IN_FLIGHT
from proxy.core.offering.waking import SWEEP_SECONDS
from proxy.core.targets.fleet import Fleet, Link
from proxy.settings import load_settings
from tests.support.builders import source_pod

GRACE = 0.1


class CountingTarget:
    prospect = wire.PROSPECT_UNSPECIFIED

    def __init__(self, world, name, cpus, delay=0.001, score=50):
        self.world, self.free, self.delay, self.score = world, cpus, delay, score
        self.held, self.refused, self.offers = {}, {}, 0
        spec = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
        self.target = world.fleet.update(Object(Meta(name), spec))
        world.fleet.set_node(self.target, "")
        self.target.link = Link(wire.Welcome(), self.receive)

    def receive(self, message):
        if message.HasField("offer"):
            offer = message.offer
            self.offers += 1
            cpus = int(
                json.loads(offer.template)["spec"]["containers"][0]["resources"]["requests"]["cpu"]
            )
            answer = wire.Answer(attempt=offer.attempt, template_id=offer.template_id)
            if cpus <= self.free:
                self.free -= cpus
                self.held[offer.attempt.pod_uid, offer.attempt.number] = cpus
                answer.reservation.score, answer.reservation.prospect = self.score, self.prospect
            else:
                self.refused[offer.template_id] = cpus
                answer.refusal.CopyFrom(wire.Refusal(reason="full", retry=wire.RETRY_ON_ROOM))
            self.reply(self.world.offering.answered, answer)
        elif message.HasField("release"):
            self.add_room(self.held.pop((message.release.pod_uid, message.release.number), 0))
        elif message.HasField("commit"):
            del self.held[message.commit.pod_uid, message.commit.number]

    def add_room(self, cpus):
        self.free += cpus
        for template in [t for t, needs in self.refused.items() if needs <= self.free]:
            pods = self.free // self.refused.pop(template)
            self.reply(self.world.offering.room, wire.Room(template_id=template, pods=pods))

    def reply(self, handler, message):
        if self.delay is not None:
            self.world.clock.after(self.delay, lambda: handler(self.target, message))


class World:
    def __init__(self):
        self.clock, self.fleet = VirtualClock(), Fleet()
        settings = load_settings("source", "berth-system", None, {})
        plugins = settings.plans[0].build(Handle(self.fleet, None, None, WaitingRoom(self.clock)))
        profile = ProxyProfile(plugins, settings.filter_waits[plugins.name], GRACE)
        self.offering = Offering(self.clock, self.fleet, {plugins.name: profile}, (1, 10))
        self.offering.on_outcome = self.outcome
        self.waiting, self.placed = {}, {}

    def submit(self, name, cpu=1, **fields):
        pod = source_pod(name, cpu=cpu, **fields)
        self.waiting[name] = Applicant(pod)
        self.offering.submit(self.waiting[name], pod)

    def outcome(self, uid):
        name = uid.removeprefix("uid-")
        if pick := self.waiting[name].pick:
            applicant = self.waiting.pop(name)
            self.placed[name] = (pick.target.name, self.clock.now())
            self.offering.commit(applicant, pick)
            self.offering.bound(applicant)


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("delay", "winner", "at"),
    [(0.05, "better", 0.05), (0.2, "quick", 0.001 + GRACE), (None, "quick", 0.001 + GRACE)],
)
def test_better_target_is_waited_for_during_the_grace(world, delay, winner, at):
    targets = [CountingTarget(world, "quick", 4), CountingTarget(world, "better", 4, delay, 90)]
    world.submit("pod")
    world.clock.advance(1)
    assert world.placed == {"pod": (winner, pytest.approx(at))}
    assert sum(target.free for target in targets) == 7


def test_bound_pod_waits_for_its_own_target(world):
    CountingTarget(world, "other", 4, score=90)
    CountingTarget(world, "own", 4, delay=5)
    world.submit(
        "pod",
        nodeName="berth-own",
        annotations={names.CHOICE: '{"uid":"uid-pod"}', names.PLACED_ON: ""},
    )
    world.clock.advance(10)
    assert world.placed == {"pod": ("own", 5)}


@pytest.mark.parametrize(("wait", "hurried"), [("1s", ["only"]), ("30s", [])])
def test_an_offer_with_a_short_filter_wait_leaves_at_once(world, wait, hurried):
    links = []
    CountingTarget(world, "only", 4).target.link.hurry = lambda: links.append("only")
    world.submit("pod", annotations={names.FILTER_WAIT: wait})
    world.clock.advance(1)
    assert links == hurried


def test_ties_take_turns(world):
    targets = [CountingTarget(world, name, 100) for name in "ab"]
    for number in range(10):
        world.submit(f"pod-{number}")
    world.clock.advance(1)
    assert [target.free for target in targets] == [95, 95]


def test_pod_that_waits_for_a_silent_target_takes_room_elsewhere(world):
    full, _ = CountingTarget(world, "full", 0), CountingTarget(world, "silent", 4, None)
    world.submit("pod")
    world.clock.advance(5)
    full.add_room(1)
    world.clock.advance(1)
    assert world.placed == {"pod": ("full", pytest.approx(5.002 + GRACE))}


def test_crowd_for_a_silent_target_delays_others_only_briefly(world):
    CountingTarget(world, "live", 4), CountingTarget(world, "silent", 4, None)
    for number in range(20 * MAX_IN_FLIGHT):
        world.submit(f"stuck-{number}", annotations={names.TARGETS: "silent"})
    world.submit("pod")
    world.clock.advance(1.2)
    assert list(world.placed) == ["pod"]


def test_waiting_pods_cost_offers_only_as_room_appears(world):
    target = CountingTarget(world, "only", 0)
    for number in range(2000):
        world.submit(f"pod-{number}")
    world.clock.advance(100)
    assert target.offers <= MAX_IN_FLIGHT
    assert {a.message for a in world.waiting.values()} == {"0/1 targets are available. only: full."}
    target.offers = 0
    for _ in range(10):
        target.add_room(1)
        world.clock.advance(0.01)
    assert list(world.placed) == [f"pod-{number}" for number in range(10)]
    assert target.offers <= 40


def test_the_sweep_asks_again_about_every_refusal_but_slowly(world):
    target = CountingTarget(world, "only", 0)
    for number in range(200):
        world.submit(f"pod-{number}", number + 1)
    world.clock.advance(SWEEP_SECONDS + 4.5)
    assert target.offers == 200 + 50
    world.clock.advance(60)
    assert target.offers == 200 + 200


def test_room_for_many_goes_to_the_higher_priority(world):
    target = CountingTarget(world, "only", 0)
    for number in range(20):
        world.submit(f"low-{number}")
        world.submit(f"high-{number}", priority=9, priorityClassName="high")
    world.clock.advance(1)
    target.add_room(15)
    world.clock.advance(1)
    assert sorted(world.placed) == sorted(f"high-{number}" for number in range(15))


@pytest.mark.parametrize("seed", range(60))
def test_no_wake_up_is_lost_and_no_reservation_leaks(world, seed):
    choose = random.Random(seed)
    targets = [
        CountingTarget(world, n, choose.randrange(9), choose.choice([0.001, 0.05, 0.4]))
        for n in "abc"
    ]
    for number in range(150):
        action = choose.random()
        if action < 0.6:
            only = {names.TARGETS: choose.choice("abc")} if choose.random() < 0.3 else {}
            world.submit(f"pod-{number}", choose.randint(1, 4), annotations=only)
        elif action < 0.9:
            choose.choice(targets).add_room(choose.randint(1, 5))
        elif world.waiting:
            world.offering.withdraw(world.waiting.pop(choose.choice(list(world.waiting))))
        world.clock.advance(choose.choice([0, 0, 0.01, 0.3]))
    # Well short of the sweep, which would hide a lost wake-up.
    world.clock.advance(20)
    assert world.placed
    assert not any(target.held for target in targets)
    assert world.offering.in_flight == 0
    for applicant in world.waiting.values():
        cpus = int(applicant.pod.view.spec.containers[0].resources.requests["cpu"])
        allowed = applicant.pod.metadata.annotations.get(names.TARGETS, "abc")
        assert all(target.free < cpus for target in targets if target.target.name in allowed)
        assert "full" in applicant.message


def test_room_elsewhere_goes_before_preemption_even_if_it_comes_a_moment_later(world):
    CountingTarget(world, "preempts", 9, score=100).prospect = wire.PROSPECT_PREEMPTS
    full = CountingTarget(world, "full", 0, score=1)
    world.submit("lucky")
    world.clock.advance(0.5)
    full.add_room(1)
    world.clock.advance(0.1)
    world.submit("unlucky")
    world.clock.advance(5)
    assert [world.placed[name][0] for name in ("lucky", "unlucky")] == ["full", "preempts"]
