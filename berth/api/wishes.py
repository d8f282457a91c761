"""Reads what a pod's annotations ask of Berth."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from berth.api import names
from berth.framework.verdicts import Refusal
from berth.settings.durations import parse_duration
from berth.settings.waits import Wait, wait_from

T = TypeVar("T")

MAX_LENGTH = 16384
_READ = (names.TARGETS, names.HANDOVER, names.FILTER_WAIT, names.PRE_BIND_WAIT)
_YES = ("", "true", "yes", "on", "1")
_ADMIRALTY = "multicluster.admiralty.io/"
_NO_WISH = {
    names.ELECT,
    names.CHOICE,
    names.PLACED_ON,
    f"{names.GROUP}/failover",
    f"{_ADMIRALTY}elect",
    f"{_ADMIRALTY}no-prefix-label-regexp",
}
# To ignore one of these could put the pod where its owner has said that it must not go.
_UNSUPPORTED = {
    f"{names.GROUP}/{name}" for name in ("gang", "gang-size", "policy", "prefer", "target-selector")
}


class Wishes(NamedTuple):
    targets: frozenset[str] | None = None
    filter_wait: Wait | None = None
    pre_bind_wait: Wait | None = None
    # The target's scheduler that is to place the pod.
    handover: str | None = None


class _BadAnnotationError(Exception):
    pass


def wish_annotations(annotations: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Those that bear on placement, with their keys in lower case."""
    lowered = ((key.lower(), text) for key, text in annotations.items())
    return tuple(
        (key, text)
        for key, text in lowered
        if key.startswith((f"{names.GROUP}/", _ADMIRALTY)) and key not in _NO_WISH
    )


def read_wishes(annotations: Mapping[str, str]) -> Wishes | Refusal:
    try:
        given = _by_key(wish_annotations(annotations))
        origin = "the pod's annotation"
        return Wishes(
            _read(given, names.TARGETS, _target_names),
            wait_from(_read(given, names.FILTER_WAIT, parse_duration), origin),
            wait_from(_read(given, names.PRE_BIND_WAIT, parse_duration), origin),
            _read(given, names.HANDOVER, _scheduler_name) or None,
        )
    except _BadAnnotationError as error:
        return Refusal(f"annotation {error}")


def failover_wish(annotations: Mapping[str, str]) -> bool | None:
    """None if the pod says nothing. To evict is the riskier mistake, so only a clear yes counts."""
    texts = [text for key, text in annotations.items() if key.lower() == names.FAILOVER]
    return all(text.strip("\ufeff \t\r\n").lower() in _YES for text in texts) if texts else None


def _by_key(annotations: tuple[tuple[str, str], ...]) -> dict[str, str]:
    given: dict[str, str] = {}
    for key, text in annotations:
        if key in _UNSUPPORTED or key.startswith(_ADMIRALTY):
            raise _BadAnnotationError(f"{key}: not supported by this version of Berth")
        if key not in _READ:
            close = get_close_matches(key, _READ, n=1, cutoff=0.85)
            raise _BadAnnotationError(f"{key}: unknown" + "".join(f"; is it {c}?" for c in close))
        if len(text) > MAX_LENGTH:
            raise _BadAnnotationError(f"{key}: longer than the limit of {MAX_LENGTH} characters")
        if given.setdefault(key, text) != text:
            raise _BadAnnotationError(f"{key}: given twice, in different letter case")
    return given


def _read(given: dict[str, str], key: str, parse: Callable[[str], T]) -> T | None:
    try:
        return parse(given[key].removeprefix("\ufeff")) if key in given else None
    except ValueError as error:
        raise _BadAnnotationError(f"{key}: {error}") from None


def _target_names(text: str) -> frozenset[str]:
    listed = re.findall(r"[^\s,]+", text.lower())
    if not listed:
        raise ValueError("names no target; list some as a,b or remove it")
    for name in listed:
        if not re.match(names.DNS_LABEL, name):
            raise ValueError(f"{name[:80]!r} is not a target's name; list them as a,b")
    return frozenset(listed)


def _scheduler_name(text: str) -> str:
    name = text.strip().lower()
    if name in ("false", "no", "off", "0"):
        return ""
    if name in _YES:
        return names.DEFAULT_SCHEDULER
    if not all(re.match(names.DNS_LABEL, part) for part in name.split(".")):
        raise ValueError(f"{name[:80]!r} is neither true, false nor a scheduler's name")
    if name == names.PROXY_SCHEDULER:
        raise ValueError("a delegate cannot be sent on to another cluster")
    return name
