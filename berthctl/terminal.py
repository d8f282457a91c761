"""Running a command's work: progress on stderr, and a clean end on any signal."""

import asyncio
import signal
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import uvloop

from berth.errors import plain_errors

T = TypeVar("T")


def progress_printer() -> Callable[[str], None]:
    start = time.monotonic()
    return lambda text: print(f"[{time.monotonic() - start:5.1f}s] {text}", file=sys.stderr)


def run(
    work: Coroutine[Any, Any, T],
    interrupted: str = "Nothing that this command started is left running.",
) -> T:
    """A signal cancels the work, so that its clean-up runs."""
    received: list[int] = []

    async def main() -> T:
        task = asyncio.ensure_future(work)

        def cancel(number: int) -> None:
            if not received:
                received.append(number)
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, cancel, number)
        return await task

    try:
        with plain_errors():
            return uvloop.run(main())
    except BaseException:
        # Ctrl-C also ends helm, which then looks like a failure of its own.
        if not received:
            raise
    print(f"Interrupted. {interrupted}", file=sys.stderr)
    sys.exit(128 + received[0])
