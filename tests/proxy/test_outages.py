"""Lost targets, with the proxy's deciding code on virtual time."""

import json

import pytest

from berth.api import names
from berth.api.wishes import read_wishes
from berth.clock import timestamp
from berth.kube.objects import Meta, Object, PodStatus
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.clock import VirtualClock
from proxy.core.lifecycle.outages import LOST_AFTER, Outage, fails_over, step_in_outage
from proxy.core.lifecycle.steps import Delegate, Step, next_step
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Fleet, Link
from proxy.settings import load_settings
from tests.support.builders import source_pod
from tests.support.calls import RecordedCalls

RUNNING = Delegate(1, True, node="n", status=PodStatus("Running"))
DONE = Delegate(1, True, node="n", status=PodStatus("Succeeded"))
LOST, OVERDUE, ABANDONED = Outage("", False, False), Outage("", True, False), Outage("", True, True)


def pod(owner="", bound=True, ready=True, grace=None, annotations=None, **status):
    choice = {"uid": "uid-pod", "target": "t", "attempt": 1, "ledger": "l"}
    version, _, kind = owner.rpartition("/")
    owners = [{"apiVersion": version, "kind": kind, "uid": "o", "controller": True}]
    meta = {"ownerReferences": owners if owner else []}
    if grace is not None:
        meta |= {"deletionTimestamp": "2027-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace}
    if not bound:
        meta["finalizers"] = [names.PLACING_FINALIZER]
    conditions = [{"type": "Ready", "status": str(ready and bound)}]
    return source_pod(
        annotations={names.CHOICE: json.dumps(choice)} | (annotations or {}),
        meta=meta,
        status={"phase": "Running" if bound else "Pending", "conditions": conditions} | status,
        nodeName="berth-t" if bound else "",
    )


REPLICA, JOB = "apps/v1/ReplicaSet", "batch/v1/Job"
STEPS = {
    "stops being Ready": (pod(REPLICA), RUNNING, LOST, Step.MARK_UNREADY),
    "and stays so": (pod(REPLICA, ready=False), RUNNING, LOST, Step.REST),
    "replica is evicted": (pod(REPLICA), RUNNING, OVERDUE, Step.FAIL_OVER),
    "in flight too": (pod(REPLICA, bound=False), None, OVERDUE, Step.FAIL_OVER),
    "then deleted": (
        pod(phase="Failed", reason="TargetLost"),
        RUNNING,
        OVERDUE,
        Step.FINISH_DELETION,
    ),
    "job waits": (pod(JOB, ready=False), None, OVERDUE, Step.REST),
    "even without a Target": (pod(JOB, ready=False), None, ABANDONED, Step.REST),
    "job in flight is told why": (pod(JOB, bound=False), None, OVERDUE, Step.AWAIT_TARGET),
    "known end is mirrored": (pod(REPLICA), DONE, OVERDUE, Step.MIRROR),
    "finished pod is left": (pod(REPLICA, phase="Succeeded"), DONE, OVERDUE, Step.REST),
    "deletion waits": (pod(JOB, ready=False, grace=30), RUNNING, OVERDUE, Step.REST),
    "unbound deletion waits": (pod(JOB, bound=False, grace=0), None, OVERDUE, Step.REST),
    "unless forced": (pod(JOB, grace=0), RUNNING, LOST, Step.END),
    "or of a replica": (pod(REPLICA, grace=30), RUNNING, OVERDUE, Step.END),
    "or the Target is deleted": (pod(JOB, grace=30), None, ABANDONED, Step.END),
    "unbound too": (pod(JOB, bound=False, grace=0), None, ABANDONED, Step.DROP_FINALIZER),
}


@pytest.mark.parametrize("name", STEPS)
def test_steps(name):
    source, delegate, lost, expected = STEPS[name]
    usual = next_step(source, True, delegate, False)
    assert step_in_outage(source, delegate, usual, lost) is expected


@pytest.mark.parametrize(
    ("owner", "annotations", "expected"),
    [
        (REPLICA, {}, True),
        ("other.example/v1/ReplicaSet", {}, False),
        ("apps/v1/StatefulSet", {}, False),
        (JOB, {names.FAILOVER: ""}, True),
        ("", {"berth.dev/Failover": "\ufeff True\r\n"}, True),
        (REPLICA, {names.FAILOVER: "false"}, False),
        (JOB, {names.FAILOVER: "never"}, False),
    ],
)
def test_who_fails_over(owner, annotations, expected):
    assert fails_over(pod(owner, annotations=annotations).metadata) is expected


def test_mistyped_wish_holds_a_new_pod():
    assert f"annotation {names.FAILOVER}: '5m'" in read_wishes({names.FAILOVER: "5m"}).reason


def first_write(after=None, lost_for=None, ledger=None, dials=True, ready=False):
    """When a starting proxy first writes to a replica on a target that it cannot reach."""
    clock, api = VirtualClock(), RecordedCalls()
    core = ProxyScheduler(load_settings("source", "berth-system", None, {}), clock, api)
    spec = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
    status = {"lostSince": timestamp(clock.wall() - lost_for)} if lost_for else {}
    spec |= {"failoverAfter": after} if after else {}
    target = core.fleet.update(Object(Meta("t"), spec, status))
    core.pods.pod_changed(pod(REPLICA, ready=ready))
    if ledger:
        core.link_opened(target, Link(wire.Welcome(ledger=ledger), lambda message: None), [])
    elif dials:
        core.link_failed(target, "refused")
    while clock.now() < 3600:
        clock.advance(1)
        if any("/pods/" in request.path for request, _ in api.calls):
            return clock.now() - 1
    return None


TIMES = {
    "not Ready": ({"ready": True, "after": "never"}, LOST_AFTER),
    "default": ({}, 300),
    "set": ({"after": "1m30s"}, 90),
    "short": ({"after": 5}, 5),
    "never": ({"after": " Never "}, None),
    "timed from before a restart": ({"lost_for": 200}, 100),
    "long overdue, yet the target gets its chance": ({"lost_for": 900}, LOST_AFTER),
    "not before a dial has failed": ({"dials": False}, None),
    "a link ends it": ({"lost_for": 900, "ledger": "l"}, None),
    "a link to another cluster does not": ({"ledger": "other"}, 300),
}


@pytest.mark.parametrize("name", TIMES)
def test_times(name):
    fields, expected = TIMES[name]
    assert first_write(**fields) == expected


def test_target_without_a_valid_spec_is_given_up_when_its_pods_are():
    target = Fleet().update(Object(Meta("t"), {}, {"lostSince": timestamp(1000)}))
    assert (target.spec, target.given_up_at) == (None, 1300)
