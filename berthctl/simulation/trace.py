"""Makes a scenario of a trace, with its nodes dealt out as `berthctl bench` deals them."""

from pathlib import Path

from berth.api.names import API_VERSION, PROXY_SCHEDULER
from berth.api.scenarios.spec import Scenario
from berth.kube.objects import Json
from berthctl.bench.trace import read_trace
from berthctl.scenario.reading import parse_scenario


def scenario_of_trace(folder: Path, targets: int) -> Scenario:
    """Its objects are valid and complete."""
    load = read_trace(folder)
    operations: list[Json] = []
    for number in range(targets):
        for node in load.cluster(load.nodes[number::targets]):
            # Its conditions tell the time.
            node["status"] = {"allocatable": node["status"]["allocatable"]}
            operations.append(
                {"cluster": f"target-{number + 1}", "createOperation": {"object": node}}
            )
    manifests = (load.manifest(pod, PROXY_SCHEDULER) for pod in load.pods)
    operations += [{"createOperation": {"object": manifest}} for manifest in manifests]
    head = {"apiVersion": API_VERSION, "kind": "Scenario", "metadata": {"name": "trace"}}
    spec = {"operations": [*operations, {"doneOperation": {}}]}
    return parse_scenario(head | {"spec": spec}, str(folder))
