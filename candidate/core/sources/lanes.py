"""Gives each source's API calls a lane of their own, so that none waits behind another's."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from berth.kube.calls import Api, Reply, Request
from candidate.core.sources.limits import MAX_PENDING_CALLS


class Lanes:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._pending: dict[str, int] = defaultdict(int)

    def behind(self, source: str) -> bool:
        return self._pending[source] > MAX_PENDING_CALLS

    def submit(self, source: str, request: Request, done: Callable[[Reply], object]) -> None:
        def replied(reply: Reply) -> None:
            self._pending[source] -= 1
            done(reply)

        self._pending[source] += 1
        self._api.submit(replace(request, lane=source), replied)
