import asyncio

import pytest

from berth.kube.calls import NO_ANSWER, NOT_SENT, Reply, Request
from berth.kube.retry import repeat_if_safe

GET, POST, FENCED = Request("GET", "/"), Request("POST", "/"), Request("POST", "/", fenced=True)
CASES = {
    "success": (POST, [201], 1),
    "throttled": (FENCED, [429, 429, 201], 3),
    "throttled for good": (POST, [429] * 9, 4),
    "never sent": (POST, [NOT_SENT, 201], 2),
    "a fenced call had better go elsewhere": (FENCED, [NOT_SENT, 201], 1),
    "a write may have landed": (POST, [NO_ANSWER, 201], 1),
    "after a server's timeout too": (POST, [429, 504, 201], 2),
    "a read is safe": (GET, [NO_ANSWER, 503, 200], 3),
    "a refusal stands": (GET, [403, 200], 1),
}


@pytest.mark.parametrize("name", CASES)
def test_only_safe_calls_are_repeated(name, monkeypatch):
    request, codes, tries = CASES[name]
    sent, waits = [], []

    async def send():
        sent.append(codes[len(sent)])
        return Reply(sent[-1])

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    assert asyncio.run(repeat_if_safe(request, send)).code == codes[tries - 1]
    assert (len(sent), len(waits)) == (tries, tries - 1)
