"""The proxy's end of one stream to a candidate, whichever of them dialed."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial

from berth.link import transport
from berth.link.pipes import Ending, Pipe
from berth.link.transport import LimitError, Outbox, in_turns
from berth.link.v1 import link_pb2 as wire
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Link, Target

_INVENTORY_SECONDS = 60.0
_MAX_INVENTORY, _MAX_INVENTORY_BYTES = 200_000, 512 * 2**20
_MAX_WELCOME_BYTES = 2048

ProxyPipe = Pipe[wire.CandidateBatch, wire.ProxyBatch]


@dataclass
class Sessions:
    """Those of one target, one at a time. Call `failed` after each."""

    scheduler: ProxyScheduler
    target: Target
    hello: wire.Hello
    # Called when the Target's status may have changed.
    changed: Callable[[], None]
    built_in: bool = False

    def failed(self, problem: str) -> None:
        """The text goes into the Target's status, and to waiting pods."""
        self.scheduler.link_failed(self.target, problem)
        self.changed()

    async def run(self, pipe: ProxyPipe, opened: Callable[[], None]) -> Ending:
        scheduler = self.scheduler
        outbox: Outbox[wire.ProxyMessage] = Outbox(scheduler.pods_in_hand, scheduler.pending_calls)
        outbox.send(wire.ProxyMessage(hello=self.hello))
        try:
            async with asyncio.TaskGroup() as tasks:
                chores = _write(outbox, pipe), outbox.guard(), outbox.send_postponed()
                helpers = [tasks.create_task(chore) for chore in chores]
                ending = await self._read(pipe.incoming, outbox, opened)
                for helper in helpers:
                    helper.cancel()
        except* TimeoutError:
            ending = Ending("DEADLINE_EXCEEDED", "the candidate did not answer in time")
        except* LimitError as group:
            ending = Ending("RESOURCE_EXHAUSTED", str(group.exceptions[0]))
        return ending

    async def _read(
        self,
        batches: AsyncIterator[wire.CandidateBatch],
        outbox: Outbox[wire.ProxyMessage],
        opened: Callable[[], None],
    ) -> Ending:
        welcome = None
        inventory: list[wire.Report] = []
        inventory_bytes = 0
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(transport.HELLO_SECONDS) as deadline:
            async for batch in batches:
                async for messages in in_turns(batch.messages):
                    for message in messages:
                        kind = message.WhichOneof("kind")
                        if kind == "farewell":
                            return Ending("ABORTED", message.farewell.reason[:500])
                        if self.target.link:
                            self.scheduler.receive(self.target, message)
                            if kind == "capacity":
                                self.changed()
                        elif kind == "welcome" and not welcome:
                            welcome = _checked(message.welcome)
                            deadline.reschedule(loop.time() + _INVENTORY_SECONDS)
                        elif kind == "report":
                            inventory.append(message.report)
                        elif kind == "inventory_end" and welcome:
                            deadline.reschedule(None)
                            send = partial(_send, outbox)
                            link = Link(welcome, send, outbox.hurry, built_in=self.built_in)
                            self.scheduler.link_opened(self.target, link, inventory)
                            inventory.clear()
                            opened()
                            self.changed()
                if inventory:
                    inventory_bytes += batch.ByteSize()
                    if len(inventory) > _MAX_INVENTORY or inventory_bytes > _MAX_INVENTORY_BYTES:
                        raise LimitError(f"its inventory exceeds {_MAX_INVENTORY} pods or 512 MiB")
        return Ending("ABORTED", "the candidate closed the stream")


def _checked(welcome: wire.Welcome) -> wire.Welcome:
    """A copy, since a part of a batch keeps the whole batch in memory."""
    if welcome.ByteSize() > _MAX_WELCOME_BYTES:
        raise LimitError("the names in its Welcome are too long")
    return wire.Welcome.FromString(welcome.SerializeToString())


def _send(outbox: Outbox[wire.ProxyMessage], message: wire.ProxyMessage) -> None:
    # It only has a finalizer dropped, which costs the target far less for many pods at once.
    (outbox.postpone if message.HasField("settle") else outbox.send)(message)


async def _write(outbox: Outbox[wire.ProxyMessage], pipe: ProxyPipe) -> None:
    async for messages in outbox.batches():
        await pipe.write(wire.ProxyBatch(messages=messages))
