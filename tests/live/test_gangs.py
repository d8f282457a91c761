"""The training gang in config/, on real API servers."""

from contextlib import ExitStack

from berthctl.sandbox.nodes import node_manifest
from tests.support.helm import ROOT
from tests.support.sandbox import eventually


def test_training_gang_waits_for_its_eighth_node(sandbox):
    small, large = sandbox.targets
    with ExitStack() as nodes:

        def add_node(cluster, number):
            manifest = node_manifest(f"gpu-{number}", {"nvidia.com/gpu": "8"})
            nodes.enter_context(cluster.having(manifest))

        add_node(small, 0)
        for number in range(7):
            add_node(large, number)
        sandbox.source.kubectl("apply", "-f", ROOT / "config" / "examples" / "training-gang.yaml")
        eventually(lambda: len(sandbox.source.pods()) == 8)
        for pod in sandbox.source.pods():
            reason = sandbox.reason(pod["metadata"]["name"], "target-2: 7 of 8 members fit")
            assert "Insufficient nvidia.com/gpu" in reason
        assert not sandbox.delegates()

        add_node(large, 7)
        eventually(lambda: {p["status"]["phase"] for p in sandbox.source.pods()} == {"Running"})
        places = {(target.name, pod["spec"]["nodeName"]) for target, pod in sandbox.delegates()}
        assert places == {("target-2", f"gpu-{number}") for number in range(8)}
        # While their nodes are there to finish the deletions.
        job = f"/apis/batch/v1/namespaces/{sandbox.source.namespace}/jobs/training"
        sandbox.source.delete(job, propagationPolicy="Background")
        eventually(lambda: not sandbox.delegates())
