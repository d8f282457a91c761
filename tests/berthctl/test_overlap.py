import asyncio

import pytest

from berth.errors import UserError
from berthctl.overlap import together


def test_all_wait_at_once_and_answer_in_order():
    async def main():
        everyone = asyncio.Barrier(3)

        async def meet(name):
            await everyone.wait()
            return name

        async with asyncio.timeout(10):
            return await together(map(meet, "abc"))

    assert asyncio.run(main()) == ["a", "b", "c"]


def test_a_fault_comes_bare_once_the_rest_have_ended():
    ended = []

    async def wait():
        try:
            await asyncio.Future()
        finally:
            ended.append("wait")

    async def fail():
        raise UserError("no")

    async def main():
        with pytest.raises(UserError):
            await together([wait(), fail()])
        assert ended == ["wait"]

    asyncio.run(main())
