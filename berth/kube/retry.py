"""The retry policies for calls that are safe to repeat."""

import logging
from collections.abc import Awaitable, Callable

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    retry_if_result,
    stop_after_attempt,
    wait_chain,
    wait_random,
    wait_random_exponential,
)

from berth.kube.calls import Reply, Request

log = logging.getLogger(__name__)

_TRIES = 4


def persistently(what: str, *faults: type[Exception], eager_tries: int = 0) -> AsyncRetrying:
    """Repeats with jitter, at most 5 s apart, for as long as its owning task lives."""

    def report(state: RetryCallState) -> None:
        # Every try at first, then ever more rarely.
        if state.outcome and state.attempt_number.bit_count() == 1:
            log.warning("%s failed, will retry: %s", what, state.outcome.exception())

    eager = [wait_random(0.05, 0.5)] * eager_tries
    return AsyncRetrying(
        retry=retry_if_exception_type(faults),
        wait=wait_chain(*eager, wait_random_exponential(multiplier=0.1, min=0.05, max=5)),
        before_sleep=report,
    )


async def repeat_if_safe(request: Request, send: Callable[[], Awaitable[Reply]]) -> Reply:
    """A few tries within about 3 s. After that the caller decides, from what it knows by then."""
    replies = [await send()]
    if not request.worth_repeating(replies[0]):
        return replies[0]

    async def attempt() -> Reply:
        # The first try was made above, which spares nearly every call tenacity's cost.
        return replies.pop() if replies else await send()

    return await AsyncRetrying(
        retry=retry_if_result(request.worth_repeating),
        wait=wait_random_exponential(multiplier=0.4, min=0.05),
        stop=stop_after_attempt(_TRIES),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(attempt)
