"""Handover, queueing hints and DRA, on virtual time."""

import msgspec
import pytest

from berth.framework.dra import SimulatedDra
from berth.framework.listers import Change
from berth.kube.calls import Reply
from berth.kube.device_selectors import BeyondJudgingError, device_selector
from berth.kube.objects import Object
from berth.link.v1 import link_pb2 as wire
from candidate.core.reserving.fitting import MAX_PENDING_HANDOVERS, Fitter
from tests.support.builders import REQUIRED, device_objects, node, pod, wanting_devices
from tests.support.candidate import Bench, stored

FITS, MAY_FIT = wire.PROSPECT_UNSPECIFIED, wire.PROSPECT_MAY_FIT
PREEMPTS, WAITS, REFUSED = wire.PROSPECT_PREEMPTS, wire.PROSPECT_WAITS, None
SCALES = {"scale_up": True}
ATTEMPT = {"pod_uid": "pod", "number": 1}
APART = {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "labelSelector": {}}]}}


def half_full():
    """A 4-CPU node, with 1 CPU taken at priority 0 and 1 at priority 9."""
    residents = [pod(f"at-{level}", cpu=1, priority=level, nodeName="node") for level in (0, 9)]
    return Bench([node(labels={"zone": "a"})], residents)


CASES = {
    "asked for": ({"terms": {"handover_to": "default-scheduler"}}, FITS),
    "asked for, with no room": ({"cpu": 3, "terms": {"handover_to": "default-scheduler"}}, REFUSED),
    "another scheduler": ({"terms": {"handover_to": "volcano"}}, MAY_FIT),
    "another scheduler, with no room": ({"cpu": 3, "terms": {"handover_to": "volcano"}}, WAITS),
    "gated by admission": ({"schedulingGates": [{"name": "queue"}]}, MAY_FIT),
    "ephemeral volume": ({"volumes": [{"name": "v", "ephemeral": {}}]}, MAY_FIT),
    "in-tree disk": ({"volumes": [{"name": "v", "iscsi": {}}]}, MAY_FIT),
    "preemption helps": ({"cpu": 3, "priority": 5}, PREEMPTS),
    "victims are too few": ({"cpu": 4, "priority": 5}, REFUSED),
    "equal priority": ({"cpu": 3}, REFUSED),
    "never preempts": ({"cpu": 3, "priority": 5, "preemptionPolicy": "Never"}, REFUSED),
    "wrong node anyway": ({"cpu": 3, "priority": 5, "nodeSelector": {"zone": "b"}}, REFUSED),
    "victims lift anti-affinity": ({"priority": 10, "affinity": APART}, PREEMPTS),
    "a survivor keeps anti-affinity": ({"priority": 5, "affinity": APART}, REFUSED),
    "scales up": ({"cpu": 64, "terms": SCALES}, WAITS),
    "no node would bring the claim": (
        {"terms": SCALES, "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "x"}}]},
        REFUSED,
    ),
    "stuck elsewhere": (
        {"cpu": 64, "terms": SCALES | {"standing": wire.STANDING_STUCK_ELSEWHERE}},
        WAITS,
    ),
    "stuck here before": (
        {"cpu": 64, "terms": SCALES | {"standing": wire.STANDING_STUCK_HERE_BEFORE}},
        REFUSED,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_prospect(name):
    fields, expected = CASES[name]
    answer = half_full().offer(**fields)
    assert bool(answer.reservation.handover) == (expected is not REFUSED)
    assert (answer.reservation.prospect if answer.HasField("reservation") else REFUSED) == expected


def test_one_victim_is_promised_to_one_pod():
    bench = half_full()
    assert bench.offer("first", cpu=3, priority=5).reservation.prospect == PREEMPTS
    assert bench.offer("second", cpu=3, priority=5).HasField("refusal")


def test_only_so_many_wait_and_only_one_comes_from_another_target():
    bench = Bench([])
    answers = [bench.offer(f"pod-{n}", terms=SCALES) for n in range(MAX_PENDING_HANDOVERS + 1)]
    assert [a.HasField("refusal") for a in answers] == [False] * MAX_PENDING_HANDOVERS + [True]
    bench.send(release={"pod_uid": "pod-0", "number": 1})
    bench.clock.advance(1)
    assert bench.heard("room") == [wire.Room(template_id=7, pods=1)]
    moving = SCALES | {"standing": wire.STANDING_STUCK_ELSEWHERE}
    assert bench.offer("mover", terms=moving).HasField("refusal")


@pytest.mark.parametrize("winner", ["withdrawal", "bind"])
def test_withdrawal_and_bind_exclude_each_other(winner):
    bench = Bench([])
    bench.offer(terms=SCALES)
    bench.commit()
    manifest = bench.api.take()[0].body
    assert not manifest["spec"]["nodeName"]
    bench.core.ledger.pod_changed(stored(manifest, 5))
    bench.send(withdrawal=ATTEMPT)
    request, done = bench.api.take()
    assert request.body["preconditions"] == {"uid": "delegate", "resourceVersion": "5"}
    if winner == "bind":
        done(Reply(409))
        bench.core.ledger.pod_changed(stored(manifest | {"spec": {"nodeName": "new"}}, 6))
    else:
        deleted = stored(manifest, 6, deletionTimestamp="now", deletionGracePeriodSeconds=0)
        done(Reply(200, msgspec.json.encode(deleted)))
    bench.clock.advance(60)
    assert not bench.api.calls
    report = bench.heard("report")[-1]
    assert (report.node, report.never_ran) == (("new", False) if winner == "bind" else ("", True))


def test_changes_that_cannot_help_cause_no_second_look(monkeypatch):
    bench, looks = half_full(), []
    assert bench.offer(cpu=3).HasField("refusal")
    judge = Fitter.judge
    # Or the lack of CPU would spare every look, and the hints would go untested.
    monkeypatch.setattr("candidate.core.reserving.waitlist._is_hopeless", lambda *_: False)
    monkeypatch.setattr(Fitter, "judge", lambda *arguments: looks.append(1) or judge(*arguments))
    bench.core.ledger.pod_changed(pod("added", nodeName="node"))
    bench.core.snapshot.objects.put(Change.VOLUME, Object())
    bench.core.snapshot.set_node(node(labels={"zone": "a"}))
    bench.clock.advance(1)
    assert not looks
    bench.core.ledger.pod_removed("uid-added", None)
    bench.clock.advance(1)
    assert (looks, bench.heard("room")) == ([1], [])
    bench.core.ledger.pod_removed("uid-at-0", None)
    bench.clock.advance(1)
    assert bench.heard("room")


def commit_all(bench, names):
    for name in names:
        bench.commit(name)
    return [request.body["spec"]["nodeName"] for request, _ in bench.api.calls]


def test_spread_does_not_lean_on_reservations_that_lose():
    bench = Bench([node(zone, {"zone": zone}) for zone in "ab"])
    even = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    fields = {
        "cpu": "100m",
        "labels": {"app": "x"},
        "topologySpreadConstraints": [even | {"labelSelector": {"matchLabels": {"app": "x"}}}],
    }
    reserved = {f"pod-{n}": bench.offer(f"pod-{n}", **fields).reservation.node for n in range(8)}
    winners = [name for name, place in reserved.items() if place == "a"]
    assert sorted(commit_all(bench, winners)) == ["a", "a", "b", "b"]


def test_affinity_does_not_lean_on_a_reservation():
    bench = Bench([node(labels={"zone": "a"})])
    bench.offer("db", labels={"app": "db"})
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "db"}}}
    assert bench.offer("web", affinity={"podAffinity": {REQUIRED: [term]}}).HasField("refusal")
    bench.commit("db")
    bench.clock.advance(1)
    assert bench.heard("room")


def test_simulated_devices_go_to_one_pod_each():
    dra = SimulatedDra(device_objects("default", {"a": ["small", "large"], "b": ["large"]}))
    bench = Bench([node("a"), node("b")], dra=dra)
    places = [
        bench.offer(f"pod-{n}", **wanting_devices("large")).reservation.node for n in range(3)
    ]
    assert sorted(places) == ["", "a", "b"]
    bench.send(release={"pod_uid": "pod-0", "number": 1})
    assert dra.free().sum() == 2
    dra.assume(
        "earlier",
        [device.id for device, free in zip(dra.devices(), dra.free(), strict=True) if free],
    )
    dra.allocate("earlier", "default", "claim")
    assert (
        "cannot allocate all claims" in bench.offer("late", **wanting_devices("any")).refusal.reason
    )


def test_a_device_stays_taken_when_the_scheduler_gives_pods_each_others():
    dra = SimulatedDra(device_objects("default", {"a": ["large", "large"], "b": ["large"]}))
    first, second, _ = (device.id for device in dra.devices())
    dra.assume("early", [first])
    dra.assume("late", [second])
    dra.assume("scheduler", [first])
    dra.allocate("scheduler", "default", "claim-of-late")
    dra.forget("late")
    assert dra.free().tolist() == [False, False, True]
    dra.forget("early")
    assert dra.free().tolist() == [False, True, True]


DEVICE = {
    "attributes": {
        "model": {"string": "A100"},
        "other.io/index": {"int": 3},
        "cuda": {"version": "12.0.0"},
    },
    "capacity": {"memory": {"value": "40Gi"}},
}
SELECTORS = {
    'device.driver == "d.io" && device.attributes["d.io"].model.startsWith("A")': True,
    "device.attributes['other.io']['index'] in [1, 2]": False,
    'device.capacity["d.io"].memory.compareTo(quantity("40Gi")) >= 0': True,
    'device.capacity["d.io"].memory.isLessThan(quantity("42G"))': False,
    'device.attributes["d.io"].missing == 1': None,
    'device.attributes["d.io"].cuda == "12.0.0"': None,
    'device.attributes["d.io"].model': None,
    'has(device.attributes["d.io"].model)': None,
    '"model" in device.attributes["d.io"]': None,
    'device.attributes["d.io"].model.matches("A.*")': None,
    'device.capacity["d.io"].memory.compareTo(quantity("1.5Gi")) > 0': None,
}


@pytest.mark.parametrize("expression", SELECTORS)
def test_selector_is_judged_exactly_or_not_at_all(expression):
    try:
        verdict = device_selector(expression).matches("d.io", DEVICE)
    except BeyondJudgingError:
        verdict = None
    assert verdict is SELECTORS[expression]
