"""`self` targets, with the real proxy and candidates on virtual time."""

import pytest

from berth.api import names
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.store import refusal
from proxy.core.targets.fleet import Fleet, Link
from tests.simulation.calm import Calm
from tests.simulation.test_gangs import gang

LOCAL_FIRST = {names.PREFER: "home"}
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoExecute", "operator": "Exists"}


def test_source_fills_first_and_its_pods_stay_ordinary():
    world = Calm(home=[2, 1], east=[64])
    world.wait(1)
    for number in range(6):
        world.create(f"pod-{number}", annotations=LOCAL_FIRST)
    world.wait(5)
    assert sorted(world.places()) == ["east"] * 3 + ["home"] * 3
    assert len(world.targets["east"].pods.objects) == 3
    # The simulation's promises refuse any later write of Berth's to them.
    world.candidates["home"].leader.crash(400)
    world.proxy.leader.crash(1)
    world.wait(410)
    assert {pod.status.phase for pod in world.source.pods.views()} == {"Running"}
    world.clean_up()


def test_node_stays_charged_until_the_bound_pod_is_seen():
    world = Calm(home=[1])
    world.wait(1)
    world.create("first")
    world.candidates["home"].leader.watches[0].stall(20)
    world.wait(2)
    world.create("second")
    for _ in range(4):
        world.wait(10)
        assert (world.places(), world.free("home")) == (["home", ""], 0)


def test_attempt_elsewhere_leaves_no_trace():
    world = Calm(home=[1], east=[1])
    store = world.targets["east"].pods
    create = store.create
    store.create = lambda actor, manifest, dry_run: (
        create(actor, manifest, dry_run) if dry_run else refusal(403, "no")
    )
    world.wait(1)
    tolerations = [NOT_READY | {"tolerationSeconds": 7}]
    tolerations.append(tolerations[0] | {"key": "node.kubernetes.io/unreachable"})
    world.create("pod", annotations={names.PREFER: "east"}, tolerations=tolerations)
    world.wait(3)
    pod = world.source.pods.objects["pod"].json
    assert names.CHOICE in pod["metadata"]["annotations"] and world.places() == ["home"]
    assert pod["spec"]["tolerations"] == tolerations and "finalizers" not in pod["metadata"]


def test_pod_that_needs_a_handover_says_so():
    world = Calm(home=[1])
    world.create("pod", annotations={names.HANDOVER: "true"})
    world.wait(3)
    assert "home: it needs a handover, which a `self` target cannot do" in world.reason("pod")


def test_gang_goes_home_whole_or_not_at_all():
    world = Calm(home=[3], east=[8])
    world.wait(1)
    for name in "ab":
        gang(world, name, [1, 1], more=LOCAL_FIRST)
        world.wait(2)
    assert world.places() == ["home", "home", "east", "east"]
    world.delete("a-0")
    world.create("a-2", 1, {names.GANG: "a", names.GANG_SIZE: "2", names.PREFER: "east"})
    world.wait(8)
    assert world.places("a") == ["home", "home"]
    world.clean_up()


def test_other_candidate_cannot_have_a_pod_bound_to_a_node():
    world = Calm(east=[1], home=[0])
    core = world.candidates["east"]
    world.wait(1)
    core.leader.core._commit = lambda session, attempt: session.send(
        wire.CandidateMessage(clearance=wire.Clearance(attempt=attempt, node="home-n0"))
    )
    world.create("pod")
    world.wait(20)
    assert world.pod("pod").metadata.finalizers and not world.pod("pod").spec.node_name


@pytest.mark.parametrize(
    ("namespace", "reason"),
    [("", "its candidate runs in another cluster"), ("default", "only a ClusterTarget may")],
)
def test_target_that_may_not_be_self(namespace, reason):
    world = Calm(east=[1])
    spec = world.targets["east"].target_spec
    spec["self"] = True
    world.wait(1)
    world.proxy.leader.core.fleet.update(Object(Meta("east", namespace), spec))
    world.create("pod")
    world.wait(3)
    assert f"east: spec.self: {reason}" in world.reason("pod")


@pytest.mark.parametrize("target", ["home", "east"])
def test_gang_follows_its_policy(target):
    world = Calm(home=[4], east=[4])
    gang(world, "a", [1, 1], more={names.POLICY: "fixed"})
    world.wait(3)
    assert world.reason("a-1").startswith("Gang a: PlacementPolicy fixed")
    spec = {"placementType": "PickFixed", "clusterNames": [target]}
    policies = world.proxy.leader.core.offering.policies
    policies.update(Object(Meta("fixed", "default", "uid"), spec))
    world.wait(3)
    assert world.places() == [target] * 2
    assert all(pod.metadata.annotations[names.POLICY_SNAPSHOT] for pod in world.source.pods.views())


@pytest.mark.parametrize("built_in", [True, False])
def test_namespace_binds_directly_only_over_the_built_in_link(built_in):
    """The other may have been dialed just before the Target was edited."""
    target = Fleet().update(Object(Meta("local", "team"), {"self": True}))
    link = Link(wire.Welcome(same_cluster=True), print, built_in=built_in)
    assert target.binds_directly(link) == built_in
