from contextlib import ExitStack

from berth.api import names
from berth.link.tunnel import MAX_PER_PEER
from tests.e2e.support import DIALED, kubectl, running_kubectl
from tests.support.builders import resource
from tests.support.sandbox import eventually

SOURCES = {"target-1": "source", DIALED: "dialed"}


def cluster_source(target):
    return f"/apis/{names.API_VERSION}/clustersources/{SOURCES[target]}"


def test_streams_are_limited_and_their_places_come_back(box, shell):
    def follow():
        # The helper leaves the answer to a watch unread.
        return box.source.request("GET", f"pods/{shell}/log", follow="true", watch="")

    with ExitStack() as streams:
        assert all(streams.enter_context(follow()).ok for _ in range(MAX_PER_PEER))
        assert "too many streams" in kubectl(box, "logs", shell)[2]
    eventually(lambda: kubectl(box, "logs", shell)[0] == 0)


def test_owner_of_the_target_ends_and_forbids_streams(box, shell):
    target, path = box.targets[0], cluster_source(shell)
    with (
        running_kubectl(box, "logs", "-f", shell) as logs,
        running_kubectl(box, "exec", shell, "--", "sh", "-c", "echo in; sleep 99") as command,
    ):
        assert (logs.stdout.readline(), command.stdout.readline()) == (b"1\n", b"in\n")
        try:
            target.patch(path, {"spec": {"allowExec": False}})
            command.wait(10)
            assert "has allowExec: false" in kubectl(box, "exec", shell, "--", "true")[2]
            assert logs.poll() is None
            target.patch(path, {"spec": {"namespaces": ["other"]}})
            logs.wait(10)
            assert "namespace 'default' is not granted" in kubectl(box, "logs", shell)[2]
        finally:
            target.patch(path, {"spec": {"allowExec": True, "namespaces": ["*"]}})


def test_deleting_the_source_ends_its_streams(box, shell):
    target, path = box.targets[0], cluster_source(shell)
    spec = target.get(path)["spec"]
    with running_kubectl(box, "logs", "-f", shell) as logs:
        assert logs.stdout.readline() == b"1\n"
        target.delete(path)
        try:
            logs.wait(10)
            assert f"target {shell}: " in kubectl(box, "logs", shell)[2]
        finally:
            again = resource(names.API_VERSION, "ClusterSource", SOURCES[shell], spec=spec)
            target.create(again, namespaced=False)
    eventually(lambda: kubectl(box, "logs", shell)[0] == 0)
