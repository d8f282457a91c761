"""The example package, installed by entry point, in the real daemons."""

from pathlib import Path

from tests.support.builders import pod_json
from tests.support.sandbox import eventually, target_path

CONFIG = Path(__file__).parents[2] / "examples" / "berth-example-plugins" / "config.yaml"
PACKED = """
  - schedulerName: packed
    pluginConfig:
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: MostAllocated}}
"""


def test_example_plugins_and_a_second_profile(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    files = {name: sandbox.folder.path / f"{name}.yaml" for name in ("proxy", "candidate-1")}
    plain = files["proxy"].read_text()
    east = {"region": "east"}
    with sandbox.killed(*files):
        files["proxy"].write_text(CONFIG.read_text() + "  - schedulerName: packed\n")
        files["candidate-1"].write_text(CONFIG.read_text() + PACKED)
    try:
        source.patch(target_path("target-1"), {"metadata": {"labels": east}})
        source.create(
            pod_json("broken", annotations={"example.com/min-kernel": "six"}, labels=east)
        )
        source.create(pod_json("modern", annotations={"example.com/min-kernel": "6"}, labels=east))
        sandbox.reason("broken", "target-1: plugin MinimumKernel failed at Filter: ValueError")
        assert "target-2: not in region east" in sandbox.reason(
            "modern", "3 node(s) had too old a kernel"
        )
        target.kubectl("label", "node/node-2", "example.com/kernel=6")
        sandbox.in_phase("modern", "Running")

        for team in "abcd":
            source.create(pod_json(team, labels=east | {"team": team}))
        eventually(lambda: sum("another team" in str(pod["status"]) for pod in source.pods()) == 1)
        source.delete("pods")
        eventually(lambda: not target.pods())

        for number in range(4):
            source.create(
                pod_json(f"p{number}", 1, {"berth.dev/targets": "target-1"}, schedulerName="packed")
            )
            sandbox.in_phase(f"p{number}", "Running")
        assert len({pod["spec"]["nodeName"] for pod in target.pods()}) == 1
        events = eventually(
            lambda: source.call("GET", "events", fieldSelector="involvedObject.name=p0")["items"]
        )
        assert events[0]["source"]["component"] == "packed"
        source.delete("pods")
        eventually(lambda: not source.pods())
    finally:
        source.patch(target_path("target-1"), {"metadata": {"labels": dict.fromkeys(east)}})
        with sandbox.killed(*files):
            for name, file in files.items():
                file.write_text(plain)
                # The plugin's traceback is meant to be there.
                sandbox.folder.log(name).write_text("")
        sandbox.await_links()
