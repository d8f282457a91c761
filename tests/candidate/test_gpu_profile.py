"""config/gpu.yaml."""

from pathlib import Path

import pytest

from tests.support.builders import container, node, pod
from tests.support.candidate import Bench

PROFILE = Path(__file__).parents[2] / "config" / "gpu.yaml"


def asking(cpu, gpus):
    return {"containers": [container(requests={"cpu": str(cpu), "nvidia.com/gpu": str(gpus)})]}


def reserve(nodes, running, wanted):
    """Nodes and pods are (CPUs, GPUs)."""
    made = [node(n, room={"cpu": str(c), "nvidia.com/gpu": str(g)}) for n, (c, g) in nodes.items()]
    pods = [pod(f"on-{host}", nodeName=host, **asking(*size)) for host, size in running.items()]
    return Bench(made, pods, PROFILE).offer(**asking(*wanted)).reservation


CASES = {
    "fills the node that is begun": ({"a": (64, 8), "b": (64, 8)}, {"b": (8, 1)}, (8, 1), "b"),
    "breaks the smaller node": ({"a": (64, 8), "b": (16, 2)}, {}, (8, 1), "b"),
    "keeps CPU pods off GPU nodes": ({"a": (64, 8), "b": (32, 0)}, {"a": (8, 1)}, (8, 0), "b"),
    "or puts them where CPU is spare": ({"a": (16, 2), "b": (96, 2)}, {"a": (8, 1)}, (8, 0), "b"),
    "strands no GPU to fill a node": ({"a": (24, 4), "b": (96, 4)}, {"a": (4, 1)}, (20, 1), "b"),
}


@pytest.mark.parametrize("name", CASES)
def test_choice_of_node(name):
    *world, expected = CASES[name]
    assert reserve(*world).node == expected


def test_cluster_with_a_begun_node_beats_one_with_whole_nodes():
    begun, whole = (reserve({"a": (64, 8)}, running, (8, 1)) for running in ({"a": (8, 1)}, {}))
    assert begun.score > whole.score
