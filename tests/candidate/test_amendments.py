import msgspec
import pytest

from berth.api.parts import parts_of
from berth.api.references import Outline
from berth.kube.calls import MERGE_PATCH, Reply
from berth.kube.objects import Pod
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.amendments import plan
from tests.support.builders import container, node, pod_json
from tests.support.candidate import Bench, stored

LABELS = {"app": "web", "tier": "a"}
GATES = [{"conditionType": "example.com/up"}, {"conditionType": "Ready"}]
ORIGINAL = parts_of(LABELS, {}, msgspec.convert(pod_json(readinessGates=GATES)["spec"], Outline))


def admitted():
    """The target's admission has rewritten an image and a label, and added a sidecar."""
    bench = Bench([node()])
    bench.offer(labels=LABELS, readinessGates=GATES)
    bench.commit()
    manifest = bench.api.take()[0].body
    manifest["spec"]["containers"] = [container(image="mirror/busybox"), container("sidecar")]
    manifest["metadata"]["labels"] |= {"tier": "b", "team": "x"}
    bench.core.ledger.pod_changed(stored(manifest))
    manifest["metadata"] |= {"uid": "delegate", "resourceVersion": "1"}
    return bench, manifest


CASES = {
    "none": ({}, [], ""),
    "label": ({"label:app": "shop"}, [{"labels": {"app": "shop"}}], ""),
    "label that admission changed": ({"label:tier": "c"}, [], "has changed the label tier"),
    "label that admission added": ({"label:team": "x"}, [], "has changed the label team"),
    "Berth's label": ({"label:berth.dev/source": "west"}, [], ""),
    "mirror pod's mark": ({"annotation:kubernetes.io/config.mirror": "x"}, [], ""),
    "image": (
        {"image:main": "nginx"},
        [{"spec": {"containers": [{"name": "main", "image": "nginx"}]}}],
        "",
    ),
    "sidecar's image": ({"image:sidecar": "nginx"}, [], "not the pod's own"),
    "gate": (
        {"gate:example.com/up": "True"},
        [{"status": {"conditions": [{"type": "example.com/up", "status": "True"}]}}],
        "",
    ),
    "kubelet's condition": ({"gate:Ready": "True"}, [], ""),
    "another's gate": ({"gate:cloud/registered": "True"}, [], "not the pod's own"),
}


@pytest.mark.parametrize("name", CASES)
def test_only_what_changed_in_the_source_is_written(name):
    change, bodies, refusal = CASES[name]
    result = plan(ORIGINAL | change, msgspec.convert(admitted()[1], Pod), Outline())
    assert [step.body for step in result.steps if step.body] == bodies
    assert [refusal in reason for reason in result.refusals] == [True] * bool(refusal)


def amend(bench, manifest, content):
    attempt = wire.Attempt(pod_uid="pod", number=1)
    bench.send(amendment=wire.Amendment(attempt=attempt, parts=content))
    bench.api.take()[1](Reply(200, msgspec.json.encode(manifest)))


def test_a_labels_key_is_never_taken_for_a_patch_directive():
    bench, manifest = admitted()
    amend(bench, manifest, msgspec.json.encode(ORIGINAL | {"label:$patch": "replace"}))
    request, _ = bench.api.take()
    assert request.content_type == MERGE_PATCH and request.body["metadata"]["uid"] == "delegate"


@pytest.mark.parametrize(
    "content", [b"[", b"[]", b'{"size:main": 1}', b'{"size:main": {"requests": {"cpu": "x"}}}']
)
def test_malformed_amendment_is_refused(content):
    bench, manifest = admitted()
    amend(bench, manifest, content)
    assert "cannot be read" in bench.heard("notice")[0].message and not bench.api.calls
