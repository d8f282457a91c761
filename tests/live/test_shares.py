"""Several proxies in one source."""

import asyncio
import time

import pytest

from berth.api import names
from berth.api.shares import Share
from berth.kube.client import connect
from berth.runtime.leadership import Leadership
from proxy.shares import OtherProxies
from tests.live.test_kubelet_port import THROUGH
from tests.support.builders import pod_json, resource
from tests.support.following import config_map, copies, reader, secret, service
from tests.support.helm import helm
from tests.support.linking import API, proxy_endpoint
from tests.support.sandbox import Sandbox, berthctl, condition, eventually, own_sandbox, target_path

SHARE = "proxy-share-batch"


def test_of_two_overlapping_shares_that_begin_at_once_at_most_one_leads(sandbox):
    home = sandbox.source.namespace

    async def problem(client, lease, share):
        others = OtherProxies(client, home, lease, Share.parse(share))
        return await Leadership(client, lease, home, others)._try_lease()

    async def race():
        async with connect("test", sandbox.folder.kubeconfig, "source") as client:
            assert not await problem(client, names.PROXY_SCHEDULER, "* but n0,n1,n2,n3,n4")
            for number in range(5):
                rivals = (f"{names.SHARE_PREFIX}{side}{number}" for side in "ab")
                found = await asyncio.gather(*(problem(client, r, f"n{number}") for r in rivals))
                assert any(f"has namespace n{number}" in each for each in found), found

    asyncio.run(race())


@pytest.mark.slow
def test_namespace_moves_to_a_share_and_back_with_its_pods_running(tmp_path):
    with own_sandbox(tmp_path) as box:
        batch, folder = Sandbox(tmp_path), box.folder
        kubeconfig = f"--kubeconfig={folder.kubeconfig}"

        def logged(process, words):
            return words in folder.log(process).read_text()

        there, values = {"cluster": "source", "kubeconfig": folder.kubeconfig}, tmp_path / "values"
        values.write_text(helm("get", "values", "berth-proxy", "--output=yaml", **there).stdout)

        def install(*options):
            helm("upgrade", "berth-proxy", "berth-proxy", f"--values={values}", *options, **there)

        def restart_main():
            folder.process("proxy").terminate()
            eventually(lambda: not folder.process("proxy"))
            box.start("proxy")

        def inspect(command):
            return berthctl(command, kubeconfig, "--context=source", check=False).stdout

        def lasting():
            delegates = [side.delegate("old")[1] for side in (box, batch)]
            copied = [copy for side in (box, batch) for copy in copies(side.targets[0]).values()]
            return [each["metadata"]["uid"] for each in (*delegates, *copied)]

        link = (kubeconfig, "--source=source", "--target=target-2")
        berthctl("unlink", *link)
        berthctl("link", *link, "-A", "--dials-in", f"--endpoint={proxy_endpoint(box)}")
        for cluster in batch.clusters:
            cluster.namespace = "batch"
            cluster.create(resource("v1", "Namespace", "batch"), namespaced=False)
            eventually(lambda cluster=cluster: cluster.get("serviceaccounts/default"))
        for side in (box, batch):
            for manifest in (config_map(), secret(), service()):
                side.source.create(manifest)
            side.source.create(reader("old", labels={"app": "web"}))
            side.in_phase("old", "Running")
        before = lasting()
        assert len(before) == 8

        # The share waits until the main proxy has let go.
        install("--set=shares.batch.namespaces={batch}")
        dial = {"dial": {"shareEndpoints": [proxy_endpoint(box, SHARE)]}}
        box.targets[1].patch(f"{API}/clustersources/source", {"spec": dial})
        box.start(SHARE)
        assert logged(SHARE, "standing by: the main proxy has namespace batch")
        restart_main()
        for target in box.targets:
            eventually(
                lambda t=target: t.get(f"{API}/clustersources/source")["status"]["links"] == 2
            )
        split_at = time.monotonic()
        for command in ("status", "doctor"):
            assert f"led by {SHARE}, for batch" in inspect(command)

        spread = {"topologySpreadConstraints": [{"maxSkew": 1}]}
        for side in (box, batch):
            side.source.create(resource(names.API_VERSION, "PlacementPolicy", "even", spec=spread))
        for number in range(12):
            for side in (box, batch):
                side.source.create(pod_json(f"new-{number}", "100m", {names.POLICY: "even"}))
        for side, own, other in ((box, "proxy", SHARE), (batch, SHARE, "proxy")):
            pods = [side.in_phase(f"new-{number}", "Running") for number in range(12)]
            nodes = sorted(pod["spec"]["nodeName"] for pod in pods)
            assert nodes == ["berth-target-1"] * 6 + ["berth-target-2"] * 6
            uids = [pod["metadata"]["uid"] for pod in pods]
            assert all(logged(own, uid) and not logged(other, uid) for uid in uids)
            assert len(side.delegates()) == 13
            policy = f"{API}/namespaces/{side.source.namespace}/placementpolicies/even"
            eventually(lambda path=policy: condition(box.source.get(path), "Ready"))
        for pod in ("old", "new-0", "new-1"):
            assert THROUGH.partition(": ")[2] in batch.source.request("GET", f"pods/{pod}/log").text
        batch.source.patch("configmaps/settings", {"data": {"now": "shared"}})
        eventually(lambda: batch.targets[0].get("configmaps/settings").get("data"))

        # A deleted target's node outlives the pods that the main proxy does not watch.
        box.source.call("DELETE", "pods", fieldSelector="spec.nodeName=berth-target-2")
        eventually(lambda: len(box.source.pods()) == 7)
        box.source.delete(target_path("target-2"))
        # Also longer than an unused copy would stay.
        time.sleep(max(12, split_at + 25 - time.monotonic()))
        assert box.source.get("/api/v1/nodes/berth-target-2")
        batch.source.call("DELETE", "pods", fieldSelector="spec.nodeName=berth-target-2")
        eventually(lambda: not box.source.get("/api/v1/nodes/berth-target-2"))
        assert len(batch.delegates()) == 7

        # The main proxy waits for the share, and fences it once that hangs.
        with box.paused(SHARE):
            eventually(lambda: "no proxy serves the namespaces batch" in inspect("doctor"))
        install()
        restart_main()
        eventually(lambda: logged("proxy", f"Lease berth-{SHARE} has namespace batch"))
        with box.paused(SHARE):
            batch.source.create(pod_json("last"))
            last = batch.in_phase("last", "Running", 60)["metadata"]["uid"]
        eventually(lambda: folder.log(SHARE).read_text().count("the main proxy has namespace") > 1)
        assert not logged(SHARE, last) and SHARE not in inspect("status")
        assert lasting() == before
        for side in (box, batch):
            assert {pod["status"]["phase"] for pod in side.source.pods()} == {"Running"}
        for name in folder.names():
            assert not logged(name, "Traceback"), name
