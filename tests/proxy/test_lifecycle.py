"""The proxy's dealings with its pods across streams, on virtual time."""

import json
import sys

import pytest

from berth.api import names
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.clock import VirtualClock
from proxy.core.lifecycle.outages import LOST_AFTER
from proxy.core.lifecycle.turns import PODS_PER_TURN
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Link
from proxy.settings import load_settings
from tests.support.builders import source_pod
from tests.support.calls import RecordedCalls


def proxy(clock, api):
    core = ProxyScheduler(load_settings("source", "berth-system", None, {}), clock, api)
    spec = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
    return core, core.fleet.update(Object(Meta("t"), spec))


def test_lost_deletion_of_a_given_up_attempt_is_sent_again():
    core, target = proxy(VirtualClock(), RecordedCalls())
    choice = {"uid": "uid-pod", "target": "t", "attempt": 1}
    core.pods.pod_changed(source_pod(annotations={names.CHOICE: json.dumps(choice)}))
    attempt = wire.Attempt(pod_uid="uid-pod", number=1)
    gone = wire.Report(
        attempt=attempt, state=wire.DELEGATE_STATE_GONE, status=b"{}", never_ran=True
    )
    for _ in range(2):
        sent = []
        core.link_opened(target, Link(wire.Welcome(), sent.append), [gone])
        assert sent == [wire.ProxyMessage(deletion=wire.Deletion(attempt=attempt))]
        assert not core.pods.roster.claimed_by("t")
        core.link_failed(target, "cut")


MANY = 2 * PODS_PER_TURN + 1
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Crowd(VirtualClock):
    """Many running pods. As their clock, it notes the most writes that one callback has made."""

    def __init__(self):
        super().__init__()
        self.api, self.sent, self.most_at_once = RecordedCalls(), [], 0
        self.core, self.target = proxy(self, self.api)
        for n in range(MANY):
            choice = {names.CHOICE: json.dumps({"uid": f"uid-{n}", "target": "t", "attempt": 1})}
            pod = source_pod(str(n), annotations=choice, status=READY, nodeName="berth-t")
            self.core.pods.pod_changed(pod)

    def after(self, seconds, callback):
        def counted():
            before = self.api.pending
            callback()
            self.most_at_once = max(self.most_at_once, self.api.pending - before)

        return super().after(seconds, counted)

    def connect(self, status=READY):
        state = {"state": wire.DELEGATE_STATE_PRESENT, "status": json.dumps(status).encode()}
        attempts = (wire.Attempt(pod_uid=f"uid-{n}", number=1) for n in range(MANY))
        inventory = [wire.Report(attempt=attempt, node="n", **state) for attempt in attempts]
        self.core.link_opened(self.target, Link(wire.Welcome(), self.sent.append), inventory)


def test_brief_outage_costs_no_write_and_no_message():
    crowd = Crowd()
    crowd.connect()
    crowd.core.link_failed(crowd.target, "cut")
    crowd.advance(5)
    crowd.connect()
    crowd.advance(600)
    assert (crowd.api.calls, crowd.sent) == ([], [])


def test_inventory_is_acted_on_in_turns():
    crowd = Crowd()
    crowd.connect({"phase": "Succeeded"})
    assert crowd.api.pending == PODS_PER_TURN
    crowd.advance()
    assert (crowd.api.pending, crowd.most_at_once) == (MANY, PODS_PER_TURN)


@pytest.mark.parametrize("connected_for", [0, 1])
def test_outage_is_acted_on_in_turns(connected_for):
    crowd = Crowd()
    crowd.connect()
    if connected_for:
        crowd.advance(connected_for)
    crowd.core.link_failed(crowd.target, "cut")
    crowd.advance(LOST_AFTER + 1)
    assert (crowd.api.pending, crowd.most_at_once) == (MANY, PODS_PER_TURN)


def test_pod_on_a_real_node_has_nothing_read_for_it():
    api = RecordedCalls()
    core, _ = proxy(VirtualClock(), api)
    core.pods.pod_changed(source_pod(nodeName="real", imagePullSecrets=[{"name": "login"}]))
    assert not api.calls


def test_no_old_version_of_a_placed_pod_is_kept():
    core, _ = proxy(VirtualClock(), RecordedCalls())
    choice = {names.CHOICE: json.dumps({"uid": "uid-pod", "target": "t", "attempt": 1})}
    first = source_pod(annotations=choice)
    unheld = sys.getrefcount(first)
    core.pods.pod_changed(first)
    later = {"resourceVersion": "2"}
    core.pods.pod_changed(source_pod(annotations=choice, meta=later, nodeName="berth-t"))
    held = sys.getrefcount(first)
    assert held == unheld
