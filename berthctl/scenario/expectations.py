"""Judges an expectOperation."""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase

from berth.api.scenarios.results import Finding, PodResult
from berth.api.scenarios.spec import ExpectOperation, Operation
from berth.api.selectors import parse_selector
from berth.kube.matching import satisfies_all
from berthctl.scenario.plan import label_of
from berthctl.scenario.printing import fate


def judge(operation: Operation, pods: Iterable[PodResult]) -> Finding:
    wanted = operation.expect_operation
    assert wanted
    picked = [pod for pod in pods if not pod.deleted and _picks(wanted, pod)]
    others = [pod for pod in picked if not _fits(wanted, pod)]
    found = len(picked) - len(others)
    least, most, number = _bounds(wanted, len(picked))
    met = least <= found <= most
    message = f"expected {number} {_describe(wanted)}, found {found} of {len(picked)}"
    if others and found < least:
        pod = others[0]
        why = f": {pod.reason}" if pod.reason else ""
        message += f"; {pod.namespace}/{pod.name} is {fate(pod)}{why}"
    return Finding(operation.id, operation.step, met, message)


def stray(operation: Operation, targets: Iterable[str]) -> str:
    """A mistyped target has no pods, so `count: 0` would always be met."""
    wanted = operation.expect_operation
    if not wanted or not wanted.target or any(_matches(t, wanted.target) for t in targets):
        return ""
    cause = f"expectOperation.target: no step has had a target {wanted.target[:80]!r}"
    return f"{label_of(operation.id)}: {cause}"


def _bounds(wanted: ExpectOperation, picked: int) -> tuple[int, float, str]:
    if wanted.count is not None:
        return wanted.count, wanted.count, str(wanted.count)
    least, most = wanted.at_least, wanted.at_most
    if most is not None:
        return least or 0, most, f"{least} to {most}" if least else f"at most {most}"
    if least is not None:
        return least, math.inf, f"at least {least}"
    return max(1, picked), math.inf, "all"


def _picks(wanted: ExpectOperation, pod: PodResult) -> bool:
    if wanted.namespace.lower() not in ("", pod.namespace) or not _matches(pod.name, wanted.name):
        return False
    if not wanted.selector:
        return True
    labels = {key.lower(): text.lower() for key, text in pod.labels.items()}
    return satisfies_all((term for _, term in parse_selector(wanted.selector)), labels)


def _fits(wanted: ExpectOperation, pod: PodResult) -> bool:
    return (
        wanted.state in (None, pod.state)
        and _matches(pod.target, wanted.target)
        and _matches(pod.node, wanted.node)
        and wanted.reason.lower() in pod.message.lower()
        and (wanted.max_wait is None or (pod.wait is not None and pod.wait <= wanted.max_wait))
    )


def _matches(name: str, pattern: str) -> bool:
    return not pattern or (bool(name) and fnmatchcase(name, pattern.lower()))


def _describe(wanted: ExpectOperation) -> str:
    parts = (
        "pods",
        wanted.name and f"named {wanted.name}",
        wanted.selector and f"with {wanted.selector}",
        wanted.namespace and f"of namespace {wanted.namespace}",
        wanted.state and f"to be {wanted.state}",
        wanted.target and f"in {wanted.target}",
        wanted.node and f"on {wanted.node}",
        wanted.reason and f"for the reason {wanted.reason!r}",
        wanted.max_wait and f"within {wanted.max_wait:g}s",
    )
    return " ".join(str(part) for part in parts if part)
