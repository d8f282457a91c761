"""Kubernetes quantities as whole numbers: millicores for CPU, units for the rest."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

# Beyond any real node, yet a node's pods add up within 64 bits.
HUGE = 2**55

_QUANTITY = re.compile(r"([+-]?[\d.]+)(?:[eE]([+-]?\d+)|([a-zA-Z]*))")
_POWERS_OF_TEN = {
    "n": -9,
    "u": -6,
    "m": -3,
    "": 0,
    "k": 3,
    "M": 6,
    "G": 9,
    "T": 12,
    "P": 15,
    "E": 18,
}
_POWERS_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


@lru_cache(maxsize=16384)
def amount(resource: str, text: str) -> int:
    """Rounded up, as kube-scheduler rounds, for a quantity that an API server has validated."""
    digits, tens = _parts(text)
    tens = max(-64, min(64, tens + (3 if resource == "cpu" else 0)))
    exact: int = digits * 10**tens if tens >= 0 else -(-digits // 10**-tens)
    return min(exact, HUGE)


def number(text: str) -> float:
    """In units, and not rounded."""
    return float("{}e{}".format(*_parts(text)))


def _parts(text: str) -> tuple[int, int]:
    """Its digits, and their power of ten."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity")
    decimal, exponent, suffix = match.groups()
    whole, _, fraction = decimal.partition(".")
    tens = int(exponent or _POWERS_OF_TEN.get(suffix, 0)) - len(fraction)
    return int(whole + fraction) << _POWERS_OF_TWO.get(suffix, 0), tens


def amounts(quantities: Mapping[str, str]) -> dict[str, int]:
    return {resource: amount(resource, text) for resource, text in quantities.items()}


def format_amount(resource: str, value: float) -> str:
    whole = math.floor(value)
    if resource == "cpu":
        return f"{whole}m" if whole % 1000 else str(whole // 1000)
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{whole >> 20}Mi" if whole % 2**30 else f"{whole >> 30}Gi"
    return str(whole)
