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


def test_postponed_messages_leave_together_and_hold_up_no_other():
    async def two_batches():
        outbox = Outbox(lambda: 0, lambda: 0)
        batches, sender = outbox.batches(), asyncio.create_task(outbox.send_postponed())
        for number, put in enumerate((outbox.postpone, outbox.send, outbox.postpone)):
            put(wire.Attempt(number=number))
        async with asyncio.timeout(30):
            sent = [await anext(batches), await anext(batches)]
        sender.cancel()
        return [[attempt.number for attempt in batch] for batch in sent]

    assert asyncio.run(two_batches()) == [[1], [0, 2]]
