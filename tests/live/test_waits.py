"""Each wait changes what happens, from each place where it can be set."""

import json
import time
from contextlib import contextmanager

from berth.api import names
from berth.link.v1 import link_pb2 as wire
from berth.settings.config import CONFIG_VERSION
from tests.support.builders import pod_json
from tests.support.peers import HandSource, silent_target, webhook
from tests.support.sandbox import eventually, target_path

CLUSTER_SOURCE = f"/apis/{names.API_VERSION}/clustersources/source"


@contextmanager
def restarts_with_args(sandbox, daemon, plugin, args):
    """Gives a function that restarts the daemon with these args and some environment."""
    file = sandbox.folder.path / f"{daemon}.yaml"
    plain = file.read_text()
    profile = {"pluginConfig": [{"name": plugin, "args": args}]}
    config = {
        "apiVersion": CONFIG_VERSION,
        "kind": "KubeSchedulerConfiguration",
        "profiles": [profile],
    }

    def restart(**environment):
        sandbox.folder.kill(daemon)
        sandbox.start(daemon, **environment)

    file.write_text(json.dumps(config))
    try:
        yield restart
    finally:
        file.write_text(plain)
        restart()
        sandbox.await_links()


def offer_to_silent(sandbox, name, **annotations):
    annotations |= {names.TARGETS: "silent", "differs": name}
    start = time.monotonic()
    sandbox.source.create(pod_json(name, annotations=annotations))
    return start


def gives_up_after(sandbox, seconds, origin, **annotations):
    name = f"pod-{len(sandbox.source.pods())}"
    start = offer_to_silent(sandbox, name, **annotations)
    # The next place down would take longer than this waits, or end too early.
    sandbox.reason(
        name, f"silent: no answer within the filter wait ({seconds}s, set by {origin})", 20
    )
    assert time.monotonic() - start >= seconds


def holds_for(sandbox, seconds, origin, **offer):
    with HandSource(sandbox) as hand:
        start = time.monotonic()
        assert hand.offer("holder", **offer).reservation.node == "node-1"
        assert "1 Insufficient cpu" in hand.offer("rival").refusal.reason
        hand.next("room")
        assert time.monotonic() - start >= seconds - 0.01
        hand.send(commit=wire.Attempt(pod_uid="holder", number=1))
        assert f"pre-bind wait {seconds}s, set by {origin}" in hand.next("report").refusal.reason
    assert not sandbox.delegates()


def test_defaults(sandbox):
    with silent_target(sandbox):
        offer_to_silent(sandbox, "patient")
        holds_for(sandbox, 30, "default")
        sandbox.reason("patient", "filter wait (30s, set by default)")
        # A pod that has waited that long has had no other reason first.
        eventually(lambda: len(sandbox.source.events("patient")) == 1)


def test_filter_wait_from_each_place(sandbox):
    args = {"filterWaitDurationSeconds": 1}
    with restarts_with_args(sandbox, "proxy", "Proxy", args) as restart, silent_target(sandbox):
        restart()
        gives_up_after(sandbox, 1, "plugin args")
        restart(BERTH_FILTER_WAIT="1500ms")
        gives_up_after(sandbox, 1.5, "BERTH_FILTER_WAIT")
        sandbox.source.patch(target_path("silent"), {"spec": {"filterWait": 2}})
        gives_up_after(sandbox, 2, "ClusterTarget silent")
        gives_up_after(sandbox, 3, "the pod's annotation", **{names.FILTER_WAIT: "3s"})


def test_pre_bind_wait_from_each_place(sandbox):
    target = sandbox.targets[0]
    args = {"preBindWaitDurationSeconds": 1}
    with restarts_with_args(sandbox, "candidate-1", "Candidate", args) as restart:
        restart()
        holds_for(sandbox, 1, "plugin args")
        restart(BERTH_PRE_BIND_WAIT="1500ms")
        holds_for(sandbox, 1.5, "BERTH_PRE_BIND_WAIT")
        target.patch(CLUSTER_SOURCE, {"spec": {"preBindWait": "2s"}})
        try:
            holds_for(sandbox, 2, "ClusterSource source")
            holds_for(sandbox, 1, "the pod's annotation", pre_bind_wait_seconds=1)
            holds_for(sandbox, 2, "ClusterSource source", pre_bind_wait_seconds=3600)
        finally:
            target.patch(CLUSTER_SOURCE, {"spec": {"preBindWait": None}})


def test_pre_bind_annotation_travels_from_the_pod(sandbox):
    # The slow target makes the proxy spend its grace, which is longer than the hold.
    with webhook(sandbox.targets[1], lambda request: time.sleep(5)):
        sandbox.source.create(pod_json("hasty", annotations={names.PRE_BIND_WAIT: "10ms"}))
        expected = "before the commit (pre-bind wait 10ms, set by the pod's"
        eventually(lambda: expected in str(sandbox.source.events("hasty")))
