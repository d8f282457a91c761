"""The one retry policy for calls that are safe to repeat."""

import logging

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    wait_random_exponential,
)

log = logging.getLogger(__name__)


def persistently(what: str, *faults: type[Exception]) -> AsyncRetrying:
    """Repeats with jitter, at most 5 s apart, for as long as its owning task lives."""

    def report(state: RetryCallState) -> None:
        # Every try at first, then ever more rarely.
        if state.outcome and state.attempt_number.bit_count() == 1:
            log.warning("%s failed, will retry: %s", what, state.outcome.exception())

    return AsyncRetrying(
        retry=retry_if_exception_type(faults),
        wait=wait_random_exponential(multiplier=0.1, min=0.05, max=5),
        before_sleep=report,
    )
