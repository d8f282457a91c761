"""The proxy's dealings with one pod across streams, on virtual time."""

import json

from berth.api import names
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.clock import VirtualClock
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Link
from proxy.settings import load_settings
from tests.support.builders import source_pod
from tests.support.calls import RecordedCalls


def test_lost_deletion_of_a_given_up_attempt_is_sent_again():
    settings = load_settings("source", "berth-system", None, {})
    core = ProxyScheduler(settings, VirtualClock(), RecordedCalls())
    spec = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
    target = core.fleet.update(Object(Meta("t"), spec))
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
