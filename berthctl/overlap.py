"""Lets waits overlap, so that twenty clusters or objects take about as long as one."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from berth.tasks import cancel_until_done

T = TypeVar("T")


async def together(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The results, in order. The first fault ends the rest, and is raised bare, in no group."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        cancel_until_done(tasks)
        await asyncio.gather(*tasks, return_exceptions=True)
