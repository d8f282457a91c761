import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from berth.kube.footprint import footprint
from berth.kube.quantity import HUGE, amount
from tests.support.builders import container, container_status, pod


@given(
    st.sampled_from(["cpu", "memory"]),
    st.from_regex(
        r"[0-9]{1,6}(\.[0-9]{1,4})?(|n|u|m|k|M|G|T|Ki|Mi|Gi|Ti|Ei|e[0-9]|e-[0-9])", fullmatch=True
    ),
)
def test_quantities_agree_with_the_official_client(resource, text):
    exact = parse_quantity(text) * (1000 if resource == "cpu" else 1)
    assert amount(resource, text) == min(HUGE, math.ceil(exact))


def test_absurd_exponent_is_quick_and_huge():
    assert amount("memory", "1e999999999") == HUGE


def cpu(name, millicores, **fields):
    return container(name, {"cpu": f"{millicores}m"}, **fields)


def sidecar(name, millicores):
    return cpu(name, millicores, restartPolicy="Always")


def resized(actual, *conditions):
    status = container_status("a", running={}) | {"resources": {"requests": {"cpu": f"{actual}m"}}}
    return {"containerStatuses": [status], "conditions": list(conditions)}


INFEASIBLE = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
CASES = {
    "containers add up": ({"containers": [cpu("a", 1), cpu("b", 2)]}, 3),
    "largest init container": ({"initContainers": [cpu("i", 500), cpu("j", 300)]}, 500),
    "small init container": ({"initContainers": [cpu("i", 50)]}, 100),
    "sidecar adds": ({"initContainers": [sidecar("s", 50)]}, 150),
    "init after a sidecar": ({"initContainers": [sidecar("s", 50), cpu("i", 200)]}, 250),
    "init before a sidecar": ({"initContainers": [cpu("i", 200), sidecar("s", 50)]}, 200),
    "overhead on top": ({"initContainers": [cpu("i", 200)], "overhead": {"cpu": "7m"}}, 207),
    "pod-level request": (
        {"resources": {"requests": {"cpu": "1"}}, "overhead": {"cpu": "7m"}},
        1007,
    ),
    "shrinking": ({"status": resized(400)}, 400),
    "growing": ({"status": resized(40)}, 100),
    "growth refused": ({"status": resized(40, INFEASIBLE)}, 40),
}


@pytest.mark.parametrize("name", CASES)
def test_cpu_request(name):
    fields, expected = CASES[name]
    requests = footprint(pod(**{"containers": [cpu("a", 100)]} | fields)).requests
    assert requests == {"cpu": expected, "pods": 1}


def test_scores_assume_missing_requests_but_keep_zeros():
    counted = footprint(pod(containers=[container("a", {"cpu": "0"}), container("b")]))
    assert counted.requests == {"pods": 1}
    assert counted.scored == {"cpu": 100, "memory": 400 * 2**20}


def test_with_pod_level_requests_only_what_nobody_asks_for_is_assumed():
    containers = [container("a", {"memory": "1"}), container("b")]
    counted = footprint(pod(containers=containers, resources={"requests": {"cpu": "2"}}))
    assert counted.scored == {"cpu": 2000, "memory": 1}


def test_like_pods_share_a_footprint_and_a_resized_one_has_its_own():
    def sized(millicores):
        actual = {"resources": {"requests": {"cpu": f"{millicores}m"}}, "restartCount": 0}
        status = {"name": "a", "ready": True, "image": "i", "imageID": "i", **actual}
        return footprint(pod(containers=[cpu("a", 100)], status={"containerStatuses": [status]}))

    first, second, shrinking = sized(100), sized(100), sized(300)
    assert first is second
    assert (first.requests["cpu"], shrinking.requests["cpu"]) == (100, 300)
