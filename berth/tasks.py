"""Waiting and cancelling that cannot go wrong on Python 3.11.

There `asyncio.wait_for`, and a TaskGroup whose child fails, drop a cancellation that comes at the
same moment, and the task runs on.
"""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def happens_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False


def cancel_until_done(tasks: Collection[asyncio.Task[Any]], every: float = 1.0) -> None:
    """`every` is the time that they get for cleaning up."""
    if alive := [task for task in tasks if task.cancel()]:
        asyncio.get_running_loop().call_later(every, cancel_until_done, alive, every)


class TrackedGroup(asyncio.TaskGroup):
    def __init__(self) -> None:
        super().__init__()
        self.alive: set[asyncio.Task[Any]] = set()

    def create_task(self, coro: Coroutine[Any, Any, T], **options: Any) -> asyncio.Task[T]:  # type: ignore[override]
        task = super().create_task(coro, **options)
        self.alive.add(task)
        task.add_done_callback(self.alive.discard)
        return task


async def race(*rivals: Coroutine[Any, Any, object]) -> None:
    """Runs them until one ends, and raises what that one raised."""
    tasks = [asyncio.create_task(rival) for rival in rivals]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        cancel_until_done(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)
    if not (first := next(task for task in tasks if task in done)).cancelled():
        first.result()
