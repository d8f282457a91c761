import asyncio

import pytest

from berth.link import transport
from berth.link.transport import Outbox
from berth.link.v1 import link_pb2 as wire


@pytest.mark.parametrize("ending", ["the queue drains", "it is hurried"])
def test_messages_gather_while_the_api_server_has_a_queue(ending, monkeypatch):
    monkeypatch.setattr(transport, "_CONVOY_SECONDS", 1e12)
    looks = []

    def pending_calls():
        looks.append(None)
        outbox.send(wire.Attempt(number=len(looks)))
        if len(looks) == 3 and ending == "it is hurried":
            outbox.hurry()
        return 0 if len(looks) == 3 and ending == "the queue drains" else 100

    outbox = Outbox(lambda: 100, pending_calls)

    async def first_batch():
        outbox.send(wire.Attempt(number=0))
        return await anext(outbox.batches())

    assert [attempt.number for attempt in asyncio.run(first_batch())] == [0, 1, 2, 3]


def test_a_queue_that_never_drains_holds_messages_for_one_convoy_only():
    async def first_batch():
        outbox = Outbox(lambda: 100, lambda: 100)
        outbox.send(wire.Attempt(number=7))
        async with asyncio.timeout(30):
            return await anext(outbox.batches())

    assert asyncio.run(first_batch()) == [wire.Attempt(number=7)]


@pytest.mark.parametrize("then", ["a pressing one follows", "the convoy is due"])
def test_a_message_that_is_not_pressing_waits(then, monkeypatch):
    follows = then == "a pressing one follows"
    monkeypatch.setattr(transport, "_CONVOY_SECONDS", 1e6 if follows else 0.05)

    async def first_batch():
        outbox = Outbox(lambda: 0, lambda: 0)
        outbox.send(wire.Attempt(number=1), pressing=False)
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            batch = tasks.create_task(anext(outbox.batches()))
            await asyncio.sleep(0)
            outbox.send(wire.Attempt(number=2), pressing=follows)
            return await batch

    assert [attempt.number for attempt in asyncio.run(first_batch())] == [1, 2]
