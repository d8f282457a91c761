"""The simulated kubelet's admission beside the real one's. Last, since it taints the node."""

import itertools

import msgspec

from berth.kube.footprint import footprint
from berth.kube.objects import Node, Pod
from berthctl.sandbox import pod_states
from tests.e2e.support import REAL_NODE, busybox
from tests.support.sandbox import eventually


def asking(**requests):
    return {"resources": {"requests": requests, "limits": requests}}


def port(**fields):
    return {"ports": [{"containerPort": 82, "hostPort": 8082} | fields]}


def on_nodes(**term):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"spec": {"affinity": {"nodeAffinity": required}}}


ELSEWHERE = {"spec": {"nodeSelector": {"disk": "none"}}}
INIT = {"name": "init", "image": "none"} | asking(cpu="999")
VERDICTS = {
    "plain": ({}, None),
    "cpu": (asking(cpu="999"), "OutOfcpu"),
    "memory": (asking(memory="999Ti"), "OutOfmemory"),
    "cpu-before-memory": (asking(cpu="999", memory="999Ti"), "OutOfcpu"),
    "init": ({"spec": {"initContainers": [INIT]}}, "OutOfcpu"),
    "huge-pages": (asking(memory="1Mi", **{"hugepages-2Mi": "1Ti"}), "OutOfhugepages-2Mi"),
    "unlisted-resource": (asking(**{"example.com/widget": "1"}), None),
    "selector": (ELSEWHERE, "NodeAffinity"),
    "cpu-and-selector": (asking(cpu="999") | ELSEWHERE, "OutOfcpu"),
    "affinity": (on_nodes(matchExpressions=[{"key": "x", "operator": "Exists"}]), "NodeAffinity"),
    "other-name": (
        on_nodes(matchFields=[{"key": "metadata.name", "operator": "In", "values": ["other"]}]),
        "NodeAffinity",
    ),
    "port": (port(), "NodePorts"),
    "port-of-one-address": (port(hostIP="127.0.0.1"), "NodePorts"),
    "port-of-udp": (port(protocol="UDP"), None),
    "port-and-selector": (port() | ELSEWHERE, "NodeAffinity"),
    "windows": ({"spec": {"os": {"name": "windows"}}}, "PodOSNotSupported"),
    "windows-and-cpu": (
        asking(cpu="999") | {"spec": {"os": {"name": "windows"}}},
        "PodOSNotSupported",
    ),
}


def create(target, name, fields):
    # An image that is missing spares the node from running those that it admits.
    return target.create(busybox(name, "", None, image="none", imagePullPolicy="Never", **fields))


def real(target, pod):
    def judged():
        status = target.get(f"pods/{pod['metadata']['name']}")["status"]
        return status if "reason" in status or "containerStatuses" in status else None

    return eventually(judged).get("reason")


def simulated(target, pod, others=()):
    node = msgspec.convert(target.get(REAL_NODE), Node)
    held = [footprint(msgspec.convert(other, Pod)) for other in others]
    verdict = pod_states.rejection(msgspec.convert(pod, Pod), node, held)
    return verdict and verdict["reason"]


def test_pods_that_do_not_fit(box):
    target = box.targets[0]
    holder = create(target, "holder", port())
    assert real(target, holder) is None
    pods = {name: create(target, name, fields) for name, (fields, _) in VERDICTS.items()}
    expected = {name: reason for name, (_, reason) in VERDICTS.items()}
    assert {name: real(target, pod) for name, pod in pods.items()} == expected
    assert {name: simulated(target, pod, [holder]) for name, pod in pods.items()} == expected


def test_only_a_taint_that_evicts_counts(box):
    target, numbers = box.targets[0], itertools.count()
    # It would delete the pods before the kubelet has judged them.
    box.folder.kill("controller-manager-target-1")
    taints = [{"key": "a", "effect": "NoSchedule"}, {"key": "b", "effect": "NoExecute"}]
    target.patch(REAL_NODE, {"spec": {"taints": taints, "unschedulable": True}})

    def verdicts(**spec):
        pod = create(target, f"tainted-{next(numbers)}", {"spec": spec})
        return real(target, pod), simulated(target, pod)

    eventually(lambda: verdicts() == ("TaintToleration", "TaintToleration"))
    assert verdicts(tolerations=[{"key": "b", "operator": "Exists"}]) == (None, None)
