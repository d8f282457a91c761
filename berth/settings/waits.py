"""The filter wait and the pre-bind wait: which of the five places sets each."""

from collections.abc import Mapping
from typing import NamedTuple

from berth.errors import UserError
from berth.settings.durations import format_duration, parse_duration

DEFAULT_SECONDS = 30.0
FILTER_WAIT_VARIABLE = "BERTH_FILTER_WAIT"
PRE_BIND_WAIT_VARIABLE = "BERTH_PRE_BIND_WAIT"


class Wait(NamedTuple):
    seconds: float
    origin: str

    def __str__(self) -> str:
        return f"{format_duration(self.seconds)}, set by {self.origin}"


def wait_from(seconds: float | None, origin: str) -> Wait | None:
    return Wait(seconds, origin) if seconds else None


def daemon_wait(environment: Mapping[str, str], variable: str, from_args: float | None) -> Wait:
    """The lower three places, which hold for a whole profile."""
    if text := environment.get(variable, "").strip():
        try:
            return Wait(parse_duration(text), variable)
        except ValueError as error:
            raise UserError(f"environment variable {variable}: {error}") from None
    return wait_from(from_args, "plugin args") or Wait(DEFAULT_SECONDS, "default")


def filter_wait(pod: Wait | None, target: Wait | None, daemon: Wait) -> Wait:
    return pod or target or daemon


def pre_bind_wait(pod: Wait | None, source: Wait | None, daemon: Wait) -> Wait:
    """The room is the target's, so a pod may only shorten the hold."""
    cap = source or daemon
    return pod if pod and pod.seconds <= cap.seconds else cap
