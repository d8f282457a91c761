import itertools
import json

import msgspec
import pytest

from berth.api import names
from berth.framework.verdicts import Refusal
from berth.kube.objects import PodStatus, find_condition
from proxy.core.lifecycle import statuses
from proxy.core.lifecycle.steps import Delegate, Step, next_step
from proxy.core.lifecycle.strays import is_stray
from tests.support.builders import container_status, source_pod


def pod(stage="recorded", phase="Pending", grace=None, choice=None):
    choice = {"uid": "uid-pod", "target": "t", "attempt": 2} | (choice or {})
    annotations = {} if stage == "new" else {names.CHOICE: json.dumps(choice)}
    if stage == "replacing":
        annotations[names.PLACED_ON] = ""
    meta = {"finalizers": [names.PLACING_FINALIZER] if stage in ("recorded", "bound") else []}
    if grace is not None:
        meta |= {"deletionTimestamp": "2027-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace}
    node = "" if stage in ("new", "recorded") else "berth-t"
    return source_pod(annotations=annotations, meta=meta, status={"phase": phase}, nodeName=node)


DELEGATES = {
    "unknown": None,
    "absent": Delegate(2, False, Refusal("no")),
    "running": Delegate(2, True, node="n", status=PodStatus("Running")),
    "done": Delegate(2, True, node="n", status=PodStatus("Succeeded")),
    "gone": Delegate(2, False, status=PodStatus("Running")),
    "rejected": Delegate(2, True, node="n", status=PodStatus("Failed"), never_ran=True),
    "failed": Delegate(2, True, node="n", status=PodStatus("Failed")),
    "handed over": Delegate(2, True),
    "withdrawn": Delegate(2, False, never_ran=True),
    "rejected and gone": Delegate(2, False, status=PodStatus("Failed"), never_ran=True),
}
SENT = True
REJECTED = {"rejected": True}
CASES = [
    (pod(), "unknown", False, Step.ASK),
    (pod(), "absent", False, Step.FREE),
    (pod(), "running", False, Step.BIND),
    (pod(), "handed over", False, Step.AWAIT_NODE),
    (pod(grace=0), "handed over", False, Step.DELETE_DELEGATE),
    (pod(), "withdrawn", SENT, Step.FREE),
    (pod(), "gone", False, Step.BIND),
    (pod(), "rejected", False, Step.UNPLACE),
    (pod("replacing"), "rejected", False, Step.UNPLACE),
    (pod(choice=REJECTED), "rejected", False, Step.DELETE_DELEGATE),
    (pod(choice=REJECTED), "failed", False, Step.DELETE_DELEGATE),
    (pod(choice=REJECTED), "rejected", SENT, Step.REST),
    (pod(), "rejected and gone", SENT, Step.FREE),
    (pod("bound"), "running", False, Step.MIRROR),
    (pod("bound"), "rejected", False, Step.UNPLACE),
    (pod("bound"), "absent", False, Step.END),
    (pod("replacing"), "absent", False, Step.FREE),
    (pod("replacing"), "running", False, Step.BIND),
    (pod("mirrored", "Running"), "rejected", False, Step.MIRROR),
    (pod("mirrored", "Running"), "gone", False, Step.END),
    (pod("mirrored", "Succeeded"), "done", False, Step.REST),
    (pod("mirrored", "Succeeded"), "unknown", False, Step.REST),
    (pod("mirrored", "Failed"), "running", False, Step.DELETE_DELEGATE),
    (pod(grace=0), "unknown", False, Step.ASK),
    (pod(grace=0), "running", False, Step.DELETE_DELEGATE),
    (pod(grace=0), "running", SENT, Step.REST),
    (pod(grace=0), "gone", SENT, Step.DROP_FINALIZER),
    (pod("mirrored", "Running", 30), "done", SENT, Step.REST),
    (pod("mirrored", "Running", 30), "gone", SENT, Step.END),
    (pod("mirrored", "Failed", 30), "gone", SENT, Step.FINISH_DELETION),
    (pod("mirrored", "Failed", 0), "gone", SENT, Step.REST),
]


@pytest.mark.parametrize(("subject", "delegate", "sent", "expected"), CASES)
def test_next_step(subject, delegate, sent, expected):
    assert next_step(subject, True, DELEGATES[delegate], sent) is expected


def test_no_state_breaks_a_promise():
    stages = ("recorded", "bound", "mirrored", "replacing")
    phases = ("Pending", "Running", "Succeeded", "Failed")
    for stage, phase, grace, name, sent in itertools.product(
        stages, phases, (None, 0, 30), DELEGATES, (False, True)
    ):
        subject = pod(stage, phase, grace)
        step = next_step(subject, True, DELEGATES[name], sent)
        state = (stage, phase, grace, name, sent)
        assert step is not Step.SCHEDULE, state
        if step is Step.FREE:
            assert name in ("absent", "withdrawn", "rejected and gone"), state
            assert (phase, subject.placed) == ("Pending", False), state
        if subject.finished:
            assert step not in (Step.MIRROR, Step.END, Step.BIND), state
        elif name in ("unknown", "handed over", "running", "done"):
            assert step not in (Step.END, Step.DROP_FINALIZER, Step.FINISH_DELETION), state


@pytest.mark.parametrize(
    ("live", "uid", "attempt", "stray"),
    [
        (pod(), "uid-pod", 2, False),
        (pod(), "uid-pod", 3, False),
        (pod("new"), "uid-pod", 1, False),
        (pod(), "uid-pod", 1, True),
        (pod(choice={"target": ""}), "uid-pod", 2, True),
        (pod(), "predecessor", 2, True),
    ],
)
def test_stray(live, uid, attempt, stray):
    assert is_stray(live, uid, attempt) == stray


def test_choice_copied_from_another_pod_does_not_count():
    assert pod(choice={"uid": "other"}).choice is None


def delegate(status, **fields):
    return Delegate(2, True, status=msgspec.convert(status, PodStatus), **fields)


def test_mirror_keeps_what_is_the_source_s_own():
    gate = {"type": "example.com/gate", "status": "True"}
    own = source_pod(status={"conditions": [gate]}, nodeName="berth-t")
    theirs = {
        "phase": "Running",
        "conditions": [
            {"type": "Ready", "status": "True", "observedGeneration": 9},
            {"type": "Local", "status": "True"},
        ],
        "containerStatuses": [
            container_status(running={}),
            container_status("injected", running={}),
        ],
    }
    status = statuses.mirrored(own, delegate(theirs), "t", "now")
    assert status.conditions == (
        gate,
        {"type": "Ready", "status": "True", "lastTransitionTime": "now"},
    )
    assert [container.name for container in status.container_statuses] == ["main"]


@pytest.mark.parametrize(("interrupted", "phase"), [(False, "Succeeded"), (True, "Failed")])
def test_clean_exit_on_eviction_is_no_success(interrupted, phase):
    status = statuses.mirrored(
        pod("bound"), delegate({"phase": "Succeeded"}, interrupted=interrupted), "t", "now"
    )
    assert status.phase == phase
    assert bool(find_condition(status.conditions, "DisruptionTarget")) == interrupted


def test_vanished_pod_has_no_running_container():
    last = delegate({"phase": "Running", "containerStatuses": [container_status(running={})]})
    status = statuses.ended(pod("bound"), last, "t", "now")
    assert (status.phase, status.container_statuses[0].state["terminated"]["exitCode"]) == (
        "Failed",
        137,
    )
    assert find_condition(status.conditions, "Ready")["status"] == "False"


def test_pod_that_was_created_on_a_virtual_node_is_told_so():
    status = statuses.ended(source_pod(nodeName="berth-t"), DELEGATES["absent"], "t", "now")
    assert (status.phase, status.reason) == ("Failed", "NodeNamePreset")
