"""The part of a source's pods that one of its proxies serves."""

import re
from typing import NamedTuple

from berth.api.names import DNS_LABEL

MAX_NAMESPACES = 512


class Share(NamedTuple):
    """A pod never changes its namespace, and gangs, policies and copies each stay within one."""

    namespaces: frozenset[str] = frozenset()
    # It has all namespaces but those. Such a share is the main proxy's.
    rest: bool = True

    def __str__(self) -> str:
        listed = ",".join(sorted(self.namespaces))
        if not self.rest:
            return listed
        return f"* but {listed}" if listed else "*"

    @classmethod
    def parse(cls, text: str) -> "Share":
        """The reverse of `str`. Raises ValueError."""
        if text == "*":
            return WHOLE
        return cls(namespaces_in(text.removeprefix("* but ")), text.startswith("* but "))

    def covers(self, namespace: str) -> bool:
        return (namespace in self.namespaces) != self.rest

    def overlap(self, other: "Share") -> str:
        """Names something that both have, if there is any."""
        if self.rest and other.rest:
            return "the unlisted namespaces"
        listed, second = (other, self) if self.rest else (self, other)
        common = min(filter(second.covers, listed.namespaces), default="")
        return common and f"namespace {common}"


WHOLE = Share()


def namespaces_in(text: str) -> frozenset[str]:
    """Raises ValueError."""
    found = frozenset(re.findall(r"[^\s,\ufeff]+", text.lower()))
    if not 0 < len(found) <= MAX_NAMESPACES:
        raise ValueError(f"list 1 to {MAX_NAMESPACES} namespaces, as a,b")
    for name in sorted(found):
        if not re.fullmatch(DNS_LABEL, name):
            raise ValueError(f"{name[:80]!r} is not a namespace's name")
    return found
