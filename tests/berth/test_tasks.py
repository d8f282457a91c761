import asyncio
from contextlib import suppress

from berth.tasks import TrackedGroup, cancel_until_done, happens_within


def test_cancellation_wins_over_an_event_at_the_same_moment():
    async def scenario():
        event = asyncio.Event()
        task = asyncio.create_task(happens_within(event, 60))
        await asyncio.sleep(0.01)
        event.set()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(scenario())


def test_task_that_drops_a_cancellation_gets_another():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(5)
        await asyncio.sleep(5)

    async def scenario():
        async with TrackedGroup() as group:
            task = group.create_task(stubborn())
            await asyncio.sleep(0)
            cancel_until_done(group.alive, 0.01)
        return task.cancelled()

    assert asyncio.run(scenario())
