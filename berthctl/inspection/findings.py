"""What `berthctl doctor` reports."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from berth.observability.logs import printable

Level = Literal["ok", "unchecked", "warning", "broken"]


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    level: Level
    subject: str
    message: str
    fix: str = ""


def describe(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings:
        level = finding.level.upper() if finding.level == "broken" else finding.level
        lines.append(f"{level:11}{finding.subject}: {finding.message}")
        if finding.fix:
            lines.append(f"{'':11}Fix: {finding.fix}")
    return "\n".join(map(printable, lines))
