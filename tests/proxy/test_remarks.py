"""Likely mistakes in a pod's wishes and in a policy."""

import pytest

from berth.api import names
from berth.api.wishes import read_wishes
from berth.link.v1 import link_pb2 as wire
from proxy.core.offering import remarks
from tests.proxy.test_policies import Governed, having, preferred, required, sorter
from tests.support.builders import source_pod

NO_WSET = "no Target or ClusterTarget is named wset"
AS_LABEL = "is a label, and belongs in annotations. It counts unless one has that key"


@pytest.fixture
def world():
    world = Governed()
    world.add("east", spec={"properties": {"price": 1}})
    return world


@pytest.mark.parametrize(
    ("annotations", "labels", "expected"),
    [
        ({names.PREFER: "east"}, {"app": "a"}, []),
        ({names.PREFER: "wset,east"}, {}, [f"berth.dev/prefer: {NO_WSET}"]),
        ({names.TARGETS: "east,wset"}, {}, [f"berth.dev/targets: {NO_WSET}"]),
        ({}, {names.PREFER: "east"}, [f"berth.dev/prefer {AS_LABEL}"]),
        ({}, {"berth.dev/target": "east"}, ["the label berth.dev/target has no effect"]),
    ],
)
def test_on_a_pod(world, annotations, labels, expected):
    meta = source_pod(annotations=annotations, labels=labels).metadata
    assert remarks.on_pod(meta, read_wishes(meta.annotations), world.fleet) == expected


def test_restricting_label_counts_or_holds_the_pod():
    def wishes(annotations):
        pod = source_pod(annotations=annotations, labels={"berth.dev/Targets": "east"})
        return read_wishes(pod.metadata.annotations)

    assert wishes({}).targets == wishes({names.TARGETS: " East"}).targets == {"east"}
    assert wishes({names.TARGETS: "west"}).reason == (
        "annotation berth.dev/targets: the label of that key says 'east'; remove one"
    )


@pytest.mark.parametrize(
    ("spec", "remark", "placed"),
    [
        (preferred((1, sorter("price")), (1, sorter("free.cpu"))), "", True),
        ({"weights": [{"clusterName": "wset", "weight": 1}]}, f"weights: {NO_WSET}", True),
        (
            {"placementType": "PickFixed", "clusterNames": ["east", "wset"]},
            f"clusterNames: {NO_WSET}",
            True,
        ),
        (preferred((1, sorter("prise"))), "no target has the property prise", True),
        (required(having("free.gpu", "Gt", 0)), "no target has the property free.gpu", False),
    ],
)
def test_on_a_policy(world, spec, remark, placed):
    world.fleet.by_key["east"].capacity = wire.Capacity(allocatable={"cpu": 1})
    world.apply(spec)
    world.create(1)
    world.run()
    assert world.resource.status["conditions"][0]["message"].partition("; ")[2] == remark
    assert bool(world.snapshots) == placed
    meta = source_pod(annotations={names.POLICY: "policy"}).metadata
    said = remarks.on_pod(meta, read_wishes(meta.annotations), world.fleet)
    assert said == [f"policy policy: {remark}"] * bool(remark)
