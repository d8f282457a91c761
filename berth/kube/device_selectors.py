"""The CEL selectors of device classes and claims.

Kubernetes extends CEL, so only a subset on which the library is known to agree is evaluated.
"""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from berth.kube.objects import Json
from berth.kube.quantity import HUGE, amount

_TEXT = r"""(?:"[^"\\]*"|'[^'\\]*')"""
_MEMBER = rf"\[{_TEXT}\](?:\.(?!\w+\()[A-Za-z_]\w*|\[{_TEXT}\])"
_TOKEN = (
    rf"device\.driver\b|device\.attributes{_MEMBER}"
    rf"|device\.capacity{_MEMBER}\.(?:compareTo|isGreaterThan|isLessThan)\(quantity\({_TEXT}\)\)"
    rf"|\.(?:startsWith|endsWith|contains)\({_TEXT}\)|in\s*\[|{_TEXT}|-?\d+\b|true\b|false\b"
    r"|&&|\|\||[=!<>]=|[<>!(),\]\s]"
)
_KNOWN = re.compile(f"(?:{_TOKEN})*+")
_WHOLE_QUANTITY = re.compile(r"\d+(?:[kMGTP]|[KMGTP]i)?")


class BeyondJudgingError(Exception):
    pass


def _quantity(text: str) -> int:
    if not _WHOLE_QUANTITY.fullmatch(text) or amount("", text) == HUGE:
        raise ValueError(f"{text!r} is not a plain quantity")
    return amount("", text)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": _quantity,
    "compareTo": lambda a, b: (a > b) - (a < b),
    "isGreaterThan": lambda a, b: a > b,
    "isLessThan": lambda a, b: a < b,
}


class DeviceSelector:
    def __init__(self, expression: str) -> None:
        # Here, since it brings a whole command line along, and most clusters never need it.
        import cel

        self._context = cel.Context
        self._expression = expression
        self._words = set(re.findall(r"\w+", expression))
        self._verdicts: dict[Hashable, bool] = {}
        try:
            if not _KNOWN.fullmatch(expression):
                raise ValueError("outside the subset")
            self._program = cel.compile(expression)
        except ValueError:
            raise self._beyond() from None

    def matches(self, driver: str, device: Json) -> bool:
        """Devices that differ only in what the expression does not name share one evaluation."""
        named = tuple(
            (group, name, *next(iter(value.items())))
            for group in ("attributes", "capacity")
            for name, value in (device.get(group) or {}).items()
            if name.rpartition("/")[2] in self._words
        )
        if (driver, named) not in self._verdicts:
            self._verdicts[driver, named] = self._evaluate(driver, named)
        return self._verdicts[driver, named]

    def _evaluate(self, driver: str, named: tuple[tuple[Any, ...], ...]) -> bool:
        view: Json = {"driver": driver, "attributes": {}, "capacity": {}}
        try:
            for group, name, kind, value in named:
                domain, _, short = name.rpartition("/")
                if kind not in ("int", "bool", "string", "value"):
                    raise ValueError(f"{name} is a {kind}")
                members = view[group].setdefault(domain or driver, {})
                members[short] = _quantity(str(value)) if group == "capacity" else value
            verdict = self._program.execute(self._context({"device": view}, _FUNCTIONS))
        # The library raises whichever built-in exception fits.
        except Exception:
            raise self._beyond() from None
        if not isinstance(verdict, bool):
            raise self._beyond()
        return verdict

    def _beyond(self) -> BeyondJudgingError:
        return BeyondJudgingError(f"the device selector {self._expression[:200]!r}")


@lru_cache(maxsize=1024)
def device_selector(expression: str) -> DeviceSelector:
    return DeviceSelector(expression)
