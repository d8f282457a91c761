"""List and watch against a real API server."""

import asyncio

from berth.kube.calls import Request, resource_path
from berth.kube.client import connect
from berth.kube.objects import decode_object
from berth.kube.watch import PAGE_SIZE, Watch
from berthctl.objects import create_all, until


def test_pages_resumes_and_relists(sandbox):
    source, namespace = sandbox.source, sandbox.source.namespace
    path = resource_path("podtemplates", namespace)
    known, lists = {}, []

    def manifest(name):
        template = {"spec": {"containers": [{"name": "main", "image": "busybox"}]}}
        metadata = {"name": name, "namespace": namespace}
        return {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": metadata,
            "template": template,
        }

    async def follow(watch, present, absent=()):
        async def caught_up():
            seen = set(known.values())
            return watch.synced.is_set() and present in seen and seen.isdisjoint(absent)

        task = asyncio.create_task(watch.run())
        await until("the watch", caught_up, 30)
        task.cancel()

    async def resumes_a_first_list_that_broke_off(client):
        told, removed = [], []

        def changed(item):
            told.append(item.metadata)
            if len(told) == 1:
                first_try.cancel()

        await create_all(client, [manifest("a-brief-one")])
        watch = Watch(client, path, decode_object, changed, lambda uid, _: removed.append(uid))
        first_try = asyncio.create_task(watch.run())
        await asyncio.wait([first_try])
        assert len(told) == PAGE_SIZE
        await client.call(Request("DELETE", f"{path}/a-brief-one"))
        second_try = asyncio.create_task(watch.run())
        await watch.synced.wait()
        second_try.cancel()
        assert sorted(meta.name for meta in told) == sorted(["a-brief-one", *known.values()])
        assert removed == [told[0].uid]

    async def scenario():
        async with connect("test", sandbox.folder.kubeconfig, "source") as client:
            await create_all(client, (manifest(f"t{n}") for n in range(PAGE_SIZE + 5)))
            watch = Watch(
                client,
                path,
                decode_object,
                lambda item: known.update({item.metadata.uid: item.metadata.name}),
                lambda uid, last: known.pop(uid),
                relisting=lambda: lists.append(len(known)),
            )
            await follow(watch, "t0")
            assert len(known) == PAGE_SIZE + 5

            await resumes_a_first_list_that_broke_off(client)

            await create_all(client, [manifest("while-cut")])
            await follow(watch, "while-cut")
            assert len(lists) == 1

            # A restarted server has forgotten these changes, and answers 410.
            await client.call(Request("DELETE", f"{path}/t1"))
            await create_all(client, [manifest("while-down")])
            with sandbox.killed("apiserver-source"):
                pass
            await follow(watch, "while-down", absent=["t1"])
            assert len(lists) == 2
            assert len(known) == PAGE_SIZE + 6

    asyncio.run(scenario())
    assert source.get("podtemplates/t0")
    sandbox.await_links()


def test_optional_collection_that_is_not_served_counts_as_empty(sandbox):
    async def scenario():
        async with connect("test", sandbox.folder.kubeconfig, "source") as client:
            seen, path = [], "/apis/resource.k8s.io/v9/deviceclasses"
            watch = Watch(client, path, decode_object, seen.append, print, optional=True)
            task = asyncio.create_task(watch.run())
            await asyncio.wait_for(watch.synced.wait(), 10)
            task.cancel()
            return seen

    assert asyncio.run(scenario()) == []
