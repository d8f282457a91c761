"""Annotations, and the template that is made from a pod."""

import json

import msgspec
import pytest

from berth.api import names
from berth.api.wishes import read_wishes
from berth.framework.verdicts import Refusal
from proxy.core.pods import tolerations
from proxy.core.pods.translation import template_of
from tests.support.builders import container, source_pod


@pytest.mark.parametrize("text", ["a,b", " b , A ", "a,,b,", "a\r\nb\n", "a b", "\ufeffa,b"])
@pytest.mark.parametrize("key", ["berth.dev/targets", "Berth.dev/Targets"])
def test_targets_as_people_type_them(key, text):
    assert read_wishes({key: text}).targets == {"a", "b"}


@pytest.mark.parametrize(
    ("text", "scheduler"),
    [
        ("", "default-scheduler"),
        (" True", "default-scheduler"),
        ("false", None),
        ("Volcano\n", "volcano"),
    ],
)
def test_handover_as_people_type_it(text, scheduler):
    assert read_wishes({names.HANDOVER: text}).handover == scheduler


BAD = {
    "berth.dev/handover: 'a b' is neither": {names.HANDOVER: "a b"},
    r"berth.dev/handover: 'a\n.b' is neither": {names.HANDOVER: "a\n.b"},
    "berth.dev/handover: a delegate cannot be sent on": {names.HANDOVER: "berth-proxy"},
    "berth.dev/targets: names no target": {names.TARGETS: " "},
    "berth.dev/targets: 'a;b' is not a target's name": {names.TARGETS: "a;b"},
    "berth.dev/targets: longer than the limit": {names.TARGETS: "a," * 9000},
    "berth.dev/targets: given twice": {names.TARGETS: "a", "berth.dev/Targets": "b"},
    "berth.dev/target: unknown; is it berth.dev/targets?": {"berth.dev/target": "a"},
    "berth.dev/pre-bind-wait: '0' is not between": {names.PRE_BIND_WAIT: "0"},
    "berth.dev/target-selector: cannot read": {"berth.dev/target-selector": "region: eu"},
}


@pytest.mark.parametrize("expected", BAD)
def test_bad_annotation(expected):
    refusal = read_wishes(BAD[expected])
    assert isinstance(refusal, Refusal)
    assert refusal.reason.startswith(f"annotation {expected}")


def test_replicas_share_one_template():
    def replica(suffix):
        token = f"kube-api-access-{suffix}"
        mounted = [container(volumeMounts=[{"name": token}])]
        return source_pod(
            f"web-{suffix}", containers=mounted, volumes=[{"name": token, "projected": {}}]
        )

    assert template_of(replica("aaaaa")) == template_of(replica("bbbbb"))


def test_fields_from_the_future_are_kept():
    assert json.loads(template_of(source_pod(future={"x": 1})))["spec"]["future"] == {"x": 1}


def limited(key, seconds=300):
    return {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}


@pytest.mark.parametrize(
    "written",
    [
        [],
        [limited("node.kubernetes.io/not-ready"), limited("node.kubernetes.io/unreachable", 0)],
        [limited("own"), limited("", 10)],
        [{"operator": "Exists"}],
    ],
)
def test_lifted_tolerations_never_run_out_and_are_restored(written):
    pod = first = source_pod(tolerations=written)
    for _ in range(2):
        lifted, changes = tolerations.lift(pod)
        choice = json.dumps({"uid": "uid-pod", "lifted": changes})
        pod = source_pod(
            tolerations=msgspec.to_builtins(lifted), annotations={names.CHOICE: choice}
        )
        assert lifted
        assert all((t.toleration_seconds is None) == (t.key != "own") for t in lifted)
        assert template_of(pod) == template_of(first)
