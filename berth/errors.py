"""Faults that a person can mend."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(Exception):
    """Commands show this as its message alone, with no traceback."""


def first_of(error: BaseException) -> BaseException:
    """The error itself, or the first one in its groups, however deeply they are nested."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the command with one line, and status 1, for faults that a person can mend."""
    try:
        yield
    except* UserError as group:
        message = f"error: {first_of(group)}"
    else:
        return
    sys.exit(message)


def describe_invalid(error: "ValidationError", parent: str = "") -> str:
    """Each bad field as `a.b[0].c: cause`, under the path `parent`."""
    problems = []
    for detail in error.errors(include_url=False):
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in detail["loc"])
        cause = {
            "extra_forbidden": "unknown field",
            "missing": "is required",
            "model_type": "must be a mapping",
            "tuple_type": "must be a list",
            "string_pattern_mismatch": f"{str(detail['input'])[:80]!r} is not a valid name",
            "literal_error": f"must be {detail.get('ctx', {}).get('expected')}",
        }.get(detail["type"], detail["msg"].removeprefix("Value error, "))
        problems.append(f"{(parent + path).lstrip('.') or 'the document'}: {cause}")
    return "; ".join(problems)
