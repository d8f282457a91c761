"""Durations as people write them: `30`, `30s`, `500ms`, `1m30s`."""

import re
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

SHORTEST, LONGEST = 0.001, 86400.0

_UNITS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PART = rf"({_NUMBER})\s*([mM][sS]|[hHmMsS])"
# In the syntax that Python and the API server share.
_DURATION = rf"^\s*(?:{_NUMBER}\s*|(?:{_PART}\s*)+)$"
_NEVER = r"^\s*[nN][eE][vV][eE][rR]\s*$"
_MAX_LENGTH = 64


def parse_duration(value: object, longest: float = LONGEST) -> float:
    """Seconds, or ValueError with the cause."""
    text = str(value)
    if len(text) > _MAX_LENGTH or not re.match(_DURATION, text):
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a duration such as 30, 500ms or 1m30s")
    parts = re.findall(_PART, text)
    seconds = sum(float(n) * _UNITS[unit.lower()] for n, unit in parts) if parts else float(text)
    if not SHORTEST <= seconds <= longest:
        raise ValueError(f"{text!r} is not between 1ms and {longest / 3600:g}h")
    return seconds


def format_duration(seconds: float) -> str:
    return f"{seconds:g}s" if seconds >= 1 else f"{seconds * 1000:g}ms"


Duration = Annotated[
    float,
    PlainValidator(parse_duration),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _DURATION}),
]


def _parse_or_never(value: object) -> float | None:
    return None if str(value).strip().lower() == "never" else parse_duration(value)


DurationOrNever = Annotated[
    float | None,
    PlainValidator(_parse_or_never),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": rf"{_DURATION}|{_NEVER}"}),
]
