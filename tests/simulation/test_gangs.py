"""Gangs, with the real proxy and candidates on virtual time."""

import pytest

from berth.api import names
from berth.api.wishes import GangWish, gang_wish, read_wishes
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.store import refusal
from candidate.core.gangs import earmarks
from candidate.core.gangs.waitlist import EARMARK_SECONDS, PATIENCE
from proxy.core.offering.asking import MAX_UNANSWERED
from proxy.core.offering.line import MAX_IN_FLIGHT
from tests.simulation.calm import Calm


def marks(name, size, **more):
    return {names.GANG: name, names.GANG_SIZE: str(size)} | more


def gang(world, name, cpus, size=None, more=None, **fields):
    for number, cpu in enumerate(cpus):
        annotations = marks(name, size or len(cpus), **more or {})
        world.create(f"{name}-{number}", cpu, annotations, **fields)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({"Berth.dev/Gang": "\ufeff Train \r\n", names.GANG_SIZE: " 08\n"}, GangWish("train", 8)),
        ({names.GANG: "a"}, "berth.dev/gang: needs berth.dev/gang-size too"),
        ({names.GANG_SIZE: "2"}, "berth.dev/gang-size: needs berth.dev/gang too"),
        (marks("", 2), "berth.dev/gang: '' is not a name"),
        *((marks("a", n), "is not a whole number from 1 to 2048") for n in (0, -1, 2049, 1.5, "")),
    ],
)
def test_annotations(annotations, expected):
    if isinstance(expected, str):
        assert expected in read_wishes(annotations).reason
        named = annotations.get(names.GANG)
        assert gang_wish(annotations) == (GangWish(named, 0) if named else None)
    else:
        assert read_wishes(annotations).gang == gang_wish(annotations) == expected


def test_incomplete_gang_holds_nothing_and_then_goes_to_one_cluster():
    world = Calm(east=[4], west=[2, 4])
    gang(world, "a", [1, 1], size=3)
    world.wait(5)
    assert world.reason("a-0").startswith("Gang a: 1 of its 3 members are missing")
    assert (world.free("east"), world.free("west")) == (4, 6)
    world.create("a-2", 4, marks("a", 3))
    world.wait(2)
    assert world.places() == ["west"] * 3
    world.clean_up()


def test_gang_that_fits_only_across_clusters_blocks_nobody():
    world = Calm(east=[2, 2], west=[2])
    gang(world, "a", [2, 2, 2])
    world.wait(5)
    for name in ("a-0", "a-1", "a-2"):
        assert world.reason(name) == (
            "Gang a: 0/2 targets are available. "
            "east: 2 of 3 members fit, and not a-2: 0/2 nodes are available: 2 Insufficient cpu. "
            "west: 1 of 3 members fit, and not a-1: 0/1 nodes are available: 1 Insufficient cpu."
        )
    for number in range(6):
        world.create(f"small-{number}")
        world.wait(PATIENCE)
    assert all(world.places("small")) and not any(world.places("a"))
    world.clean_up()


def test_choosy_member_gets_the_node_that_it_needs():
    world = Calm(east=[4, 3])
    world.create("a-0", 3, marks("a", 2))
    world.create("a-1", 2, marks("a", 2), nodeSelector={"node": "east-n0"})
    world.wait(2)
    assert world.places() == ["east"] * 2


def test_rivals_take_turns():
    world = Calm(east=[3], west=[3])
    for number in range(3):
        for name in "abc":
            world.create(f"{name}-{number}", 1, marks(name, 3))
    world.wait(3)
    places = {name: set(world.places(name)) for name in "abc"}
    assert sorted(map(sorted, places.values())) == [[""], ["east"], ["west"]]
    winner, loser = (next(n for n in places if places[n] == {where}) for where in ("east", ""))
    world.delete(*(f"{winner}-{number}" for number in range(3)))
    world.wait(8)
    assert world.places(loser) == ["east"] * 3
    world.clean_up()


@pytest.mark.parametrize("limit", ["nodes", "quota"])
def test_small_pods_do_not_starve_a_gang(limit):
    world = Calm(east=[2, 2] if limit == "nodes" else [16, 16])
    if limit == "quota":
        world.targets["east"].source_spec["quota"] = {"cpu": "4"}
    running = []
    for number in range(24):
        world.create(f"small-{number}")
        if number == 4:
            gang(world, "a", [2, 2])
        world.wait(6)
        running += [f"small-{number}"] * bool(world.pod(f"small-{number}").spec.node_name)
        # Each lives for three turns, so there are always some.
        if running and int(running[0].partition("-")[2]) <= number - 3:
            world.delete(running.pop(0))
        if world.places("a") == ["east"] * 2:
            return
    pytest.fail(world.reason("a-0"))


def test_earmark_spares_other_nodes_and_ends_if_the_pods_in_the_way_do_not():
    world = Calm(east=[4, 1])
    on_large = {"nodeSelector": {"node": "east-n0"}}
    world.create("older", **on_large)
    world.wait(1)
    gang(world, "a", [2, 2])
    world.wait(5)
    world.create("overtaker", **on_large)
    world.wait(PATIENCE)
    world.delete("older")
    world.wait(10)
    world.create("held", **on_large)
    world.create("elsewhere")
    world.create("urgent", priority=10, **on_large)
    world.wait(5)
    assert earmarks.REASON in world.reason("held")
    assert world.places("elsewhere") == ["east"]
    world.wait(EARMARK_SECONDS)
    assert world.places("held") == ["east"]


def test_replacement_joins_its_gang_after_a_restart():
    world = Calm(east=[2], west=[1])
    gang(world, "a", [1, 1])
    world.wait(2)
    world.delete("a-0")
    world.create("intruder", annotations={names.TARGETS: "east"})
    world.wait(10)
    world.proxy.leader.crash(1)
    world.create("a-2", 1, marks("a", 2))
    world.wait(5)
    assert "west: the gang has started in east" in world.reason("a-2")
    world.delete("intruder")
    world.wait(10)
    assert world.places() == ["east"] * 2
    world.clean_up()


def test_last_member_of_a_job_is_replaced_when_the_others_are_done():
    world = Calm(east=[2], west=[1])
    owner = {"apiVersion": "batch/v1", "kind": "Job", "uid": "job", "controller": True}
    meta = {"ownerReferences": [owner]}
    gang(world, "a", [1, 1], meta=meta)
    world.wait(2)
    kubelets = world.targets["east"].kubelets
    for code, pod in enumerate(list(kubelets.running.values())):
        kubelets._exit(pod, code)
    world.wait(2)
    world.create("a-2", 1, marks("a", 2), meta=meta)
    world.create("stranger", 1, marks("b", 2), meta=meta)
    world.wait(2)
    assert world.places() == ["east", "east", "east", ""]


def test_members_past_the_size_follow():
    world = Calm(east=[3], west=[1])
    gang(world, "a", [1] * 4, size=2)
    world.wait(3)
    assert world.places() == ["east", "east", "east", ""]


def test_sizes_that_disagree_hold_the_gang_until_mended():
    world = Calm(east=[4])
    world.create("a-0", 1, marks("a", 2))
    world.create("a-1", 1, marks("a", 3))
    world.wait(3)
    assert world.reason("a-0") == (
        "Gang a: its members disagree on berth.dev/gang-size: a-0 says 2 and a-1 says 3"
    )
    world.source.pods.patch("user", "a-1", {"metadata": {"annotations": marks("a", 2)}})
    world.wait(2)
    assert world.places() == ["east"] * 2


@pytest.mark.parametrize(
    ("wishes", "expected"),
    [
        ([{names.PREFER: "west"}] * 2, "west"),
        ([{names.PREFER: "north,west"}] * 2, "west"),
        ([{}, {names.TARGETS: "west"}], "west"),
        ([{names.TARGETS: "east"}, {names.TARGETS: "west"}], ""),
        ([{}, {names.TARGET_SELECTOR: "region=eu"}], ""),
    ],
)
def test_wishes_of_every_member_count(wishes, expected):
    world = Calm(east=[64], west=[2], north=[1])
    world.wait(1)
    for number, wish in enumerate(wishes):
        world.create(f"a-{number}", 1, marks("a", 2) | wish)
    world.wait(3)
    assert world.places() == [expected] * 2


def test_handover_is_no_reservation():
    world = Calm(east=[4], west=[1])
    world.targets["east"].source_spec["alwaysHandover"] = True
    world.targets["west"].target_spec["scaleUp"] = True
    gang(world, "a", [1, 1])
    world.wait(3)
    assert "it needs a handover, which reserves nothing" in world.reason("a-0")
    assert "west: 1 of 2 members fit" in world.reason("a-0")
    assert not any(cluster.pods.objects for cluster in world.targets.values())


def test_quota_of_the_source_counts_the_whole_gang():
    world = Calm(east=[8])
    world.targets["east"].source_spec["quota"] = {"cpu": "2"}
    gang(world, "a", [1, 1, 1])
    world.wait(3)
    assert "2 of 3 members fit, and not a-2: the source's quota of cpu is 2" in world.reason("a-0")
    assert world.free("east") == 8


def test_member_that_is_refused_at_its_create_waits_for_its_gangs_cluster():
    world = Calm(east=[3], west=[2])
    store = world.targets["east"].pods
    create = store.create
    store.create = lambda actor, manifest, dry_run: (
        refusal(403, "exceeded quota")
        if len(store.objects) > 1
        else create(actor, manifest, dry_run)
    )
    gang(world, "a", [1, 1, 1])
    world.wait(30)
    assert sorted(world.places()) == ["", "east", "east"]
    reason = world.reason(f"a-{world.places().index('')}")
    assert "exceeded quota" in reason and "west: the gang has started in east" in reason
    store.create = create
    world.wait(25)
    assert world.places() == ["east"] * 3
    world.clean_up()


@pytest.mark.parametrize("side", ["proxy", "candidate"])
@pytest.mark.parametrize("moment", ["record", "create"])
def test_crash_in_mid_commit_is_recovered(side, moment):
    world, struck = Calm(east=[4], west=[3]), []
    seat = world.proxy if side == "proxy" else world.candidates["east"]

    def strike(actor, old, new, last):
        if not struck and new.view.metadata.finalizers:
            struck.append(world.timeline.after(0, lambda: seat.leader.crash(1)))

    (world.source if moment == "record" else world.targets["east"]).pods.observers.append(strike)
    gang(world, "a", [1] * 4)
    world.wait(40)
    assert struck and world.places() == ["east"] * 4
    world.clean_up()


@pytest.mark.parametrize(
    "size", [MAX_IN_FLIGHT + 4, pytest.param(MAX_UNANSWERED + 6, marks=pytest.mark.slow)]
)
def test_large_gang_passes_the_limits_on_single_pods(size):
    world = Calm(east=[10] * (size // 10))
    world.wait(1)
    # With a second source, single pods could reserve only half of the cluster.
    core = world.candidates["east"].leader.core
    core.grants.update(Object(Meta("other", uid="other"), {"namespaces": ["*"]}))
    hello = wire.Hello(protocol_version=1, cluster_uid="other", target="east")
    core.open("other", hello, lambda message: None, None)
    gang(world, "a", [1] * size)
    world.wait(3)
    assert world.places() == ["east"] * size


def test_gang_is_tried_again_once_admission_takes_preset_nodes():
    world = Calm(east=[3])
    world.create("filler", 3)
    world.wait(2)
    store = world.targets["east"].pods
    create = store.create
    store.create = lambda actor, manifest, dry_run: (
        refusal(403, "no preset nodes")
        if manifest["spec"]["nodeName"]
        else create(actor, manifest, dry_run)
    )
    gang(world, "a", [1, 1])
    world.wait(5)
    store.create = create
    world.delete("filler")
    world.wait(30)
    assert world.places("a") == ["east"] * 2


@pytest.mark.parametrize(
    ("wishes", "fields", "reason"),
    [
        ({names.TARGETS: "west"}, {}, "east: member a-1: not in berth.dev/targets."),
        ({names.POLICY: "none"}, {}, "Gang a: member a-1: PlacementPolicy none: not found"),
        ({names.GANG_SIZE: "9999"}, {}, "member a-1: annotation berth.dev/gang-size: '9999'"),
        ({}, {"schedulingGates": [{"name": "x"}]}, "member a-1: it has a scheduling gate"),
    ],
)
def test_reason_names_the_member_at_fault(wishes, fields, reason):
    world = Calm(east=[4])
    world.create("a-0", 1, marks("a", 2))
    world.create("a-1", 1, marks("a", 2) | wishes, **fields)
    world.wait(3)
    assert reason in world.reason("a-0") and not any(world.places())


def test_gang_written_as_labels_is_a_gang():
    world = Calm(east=[4])
    world.create("a-0", labels=marks("a", 2))
    world.wait(3)
    assert world.reason("a-0").startswith("Gang a: 1 of its 2 members are missing")
    world.create("a-1", labels=marks("a", 2))
    world.wait(3)
    assert world.places() == ["east"] * 2
