"""What a waiting pod is told."""

import re
from collections.abc import Mapping

from berth.framework.verdicts import Refusal
from proxy.core.offering.group import Group
from proxy.core.targets.fleet import Target

MAX_LENGTH = 32768
_NUMBERS = re.compile(r"\d+")


def explain(group: Group, reasons: Mapping[Target, str], overall: Refusal | None) -> str:
    refusal = overall or Refusal(_per_target(group, reasons))
    return group.profile.plugins.post_filter(group.template, refusal).reason[:MAX_LENGTH]


def gist(message: str) -> str:
    """Equal for messages that differ only in their counts."""
    return _NUMBERS.sub("", message)


def _per_target(group: Group, reasons: Mapping[Target, str]) -> str:
    missing = {*(group.wishes.targets or ()), *group.wishes.prefer} - {
        target.name for target in reasons
    }
    lines = sorted((target.key, reason.rstrip(".")) for target, reason in reasons.items())
    lines += [(name, "no such Target or ClusterTarget") for name in sorted(missing)]
    if group.standing:
        return " ".join(f"{name}: {reason}." for name, reason in lines if name not in missing)
    if not lines:
        return f"no Target or ClusterTarget serves namespace {group.namespace}"
    details = " ".join(f"{name}: {reason}." for name, reason in lines)
    return f"0/{len(reasons)} targets are available. {details}"
