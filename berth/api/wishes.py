"""Reads what a pod's annotations ask of Berth."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from berth.api import admiralty, names
from berth.api.constraints import Constraints, constraints_in, parse_constraints
from berth.api.selectors import Selector, parse_selector
from berth.framework.verdicts import Refusal
from berth.kube.matching import satisfies
from berth.kube.objects import Meta, Pod
from berth.settings.durations import parse_duration
from berth.settings.waits import Wait, wait_from

T = TypeVar("T")

MAX_LENGTH = 16384
MAX_GANG_SIZE = 2048
_GANG_NAME = re.compile(r"[a-z0-9][-a-z0-9_.]{0,252}")
YES, NO = ("", "true", "yes", "on", "1"), ("false", "no", "off", "0")
READ_ANNOTATIONS = (
    names.TARGETS,
    names.TARGET_SELECTOR,
    names.PREFER,
    names.POLICY,
    names.HANDOVER,
    names.FAILOVER,
    names.GANG,
    names.GANG_SIZE,
    names.FILTER_WAIT,
    names.PRE_BIND_WAIT,
    admiralty.ELECT,
    admiralty.NO_RESERVATION,
    admiralty.CONSTRAINTS,
    admiralty.CONSTRAINTS_FROM_SPEC,
)
_NO_WISH = {
    names.ELECT,
    names.CHOICE,
    names.DECISION,
    names.PLACED_ON,
    names.POLICY_SNAPSHOT,
    *admiralty.WITHOUT_EFFECT,
}


_OURS = f"{names.GROUP}/"
_RESTRICTING = (names.TARGETS, names.TARGET_SELECTOR, names.POLICY, names.GANG, names.GANG_SIZE)
# Ends a key, as no real one can, that a label and an annotation give different values.
_CONTRADICTED = " as a label"


class GangWish(NamedTuple):
    name: str
    # 0 if it cannot be read.
    size: int


class Wishes(NamedTuple):
    targets: frozenset[str] | None = None
    filter_wait: Wait | None = None
    pre_bind_wait: Wait | None = None
    # The target's scheduler that is to place the pod.
    handover: str | None = None
    # On virtual nodes. None unless the pod was written for Admiralty.
    constraints: Constraints | None = None
    constraints_from_spec: bool = False
    gang: GangWish | None = None
    selector: Selector = ()
    prefer: tuple[str, ...] = ()
    policy: str = ""

    def unmet_term(self, labels: Mapping[str, str]) -> str:
        """The first term of the selector that a target's labels fail, if any."""
        lowered = {key.lower(): value.lower() for key, value in labels.items()}
        unmet = (text for text, term in self.selector if not satisfies(term, lowered.get(term.key)))
        return next(unmet, "")

    def admit(self, name: str, labels: Mapping[str, str]) -> bool:
        return (not self.targets or name in self.targets) and not self.unmet_term(labels)


class _BadAnnotationError(Exception):
    pass


def wish_annotations(annotations: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Those that bear on placement, with their keys in lower case."""
    lowered = ((key.lower(), text) for key, text in annotations.items())
    return tuple(
        (key, text)
        for key, text in lowered
        if key.startswith((_OURS, admiralty.PREFIX)) and key not in _NO_WISH
    )


def wishes_in_labels(pod: Meta) -> dict[str, str]:
    """The annotations that its labels stand for, so that it is never placed against one."""
    found = {}
    for label, text in pod.labels.items():
        if label.startswith(_OURS) and (key := label.lower()) in READ_ANNOTATIONS:
            given = [as_word(said) for k, said in pod.annotations.items() if k.lower() == key]
            if not given:
                found[key] = text
            elif key in _RESTRICTING and as_word(text) not in given:
                found[key + _CONTRADICTED] = text
    return found


def label_remarks(labels: Mapping[str, str]) -> list[str]:
    return [
        f"{key} is a label, and belongs in annotations. It counts unless one has that key"
        if key.lower() in (*READ_ANNOTATIONS, names.ELECT)
        else f"the label {key} has no effect"
        for key in labels
        if key.startswith(_OURS)
    ]


def read_wishes(annotations: Mapping[str, str]) -> Wishes | Refusal:
    try:
        given = _by_key(wish_annotations(annotations))
        _read(given, names.FAILOVER, _yes_or_no)
        origin = "the pod's annotation"
        return Wishes(
            frozenset(_read(given, names.TARGETS, _target_names) or ()) or None,
            wait_from(_read(given, names.FILTER_WAIT, parse_duration), origin),
            wait_from(_read(given, names.PRE_BIND_WAIT, parse_duration), origin),
            _handover(given),
            _constraints(given),
            bool(_read(given, admiralty.CONSTRAINTS_FROM_SPEC, _is_set)),
            gang=_gang(given),
            selector=_read(given, names.TARGET_SELECTOR, parse_selector) or (),
            prefer=_read(given, names.PREFER, _target_names) or (),
            policy=_read(given, names.POLICY, _policy_name) or "",
        )
    except _BadAnnotationError as error:
        return Refusal(f"annotation {error}")


def failover_wish(annotations: Mapping[str, str]) -> bool | None:
    """None if the pod says nothing. To evict is the riskier mistake, so only a clear yes counts."""
    texts = [text for key, text in annotations.items() if key.lower() == names.FAILOVER]
    return all(as_word(text) in YES for text in texts) if texts else None


def gang_wish(annotations: Mapping[str, str]) -> GangWish | None:
    """None too if its name cannot be read, for which `read_wishes` has the reason."""
    if names.GANG not in map(str.lower, annotations):
        return None
    given, wish = dict(wish_annotations(annotations)), None
    with suppress(_BadAnnotationError):
        wish = GangWish(_read(given, names.GANG, _gang_name) or "", 0)
        wish = _gang(given)
    return wish


def policy_of(pod: Meta) -> str:
    for key, text in pod.annotations.items():
        if key.lower() == names.POLICY:
            return as_word(text)
    return ""


def workload_of(pod: Meta) -> str:
    """Equal for the pods that have one policy, and one controller or none. Empty with no policy."""
    if not (policy := policy_of(pod)):
        return ""
    return "/".join([policy, *(owner.uid for owner in pod.owner_references if owner.controller)])


def read_constraints(pod: Pod) -> Constraints | Refusal | None:
    """All that it asks of virtual nodes. None unless it was written for Admiralty."""
    wishes = read_wishes(pod.metadata.annotations)
    if isinstance(wishes, Refusal):
        return wishes
    if not (wishes.constraints and wishes.constraints_from_spec):
        return wishes.constraints
    try:
        return wishes.constraints.joined(constraints_in(pod.spec))
    except ValueError as error:
        return Refusal(f"annotation {admiralty.CONSTRAINTS_FROM_SPEC}: spec.{error}")


def as_word(text: str) -> str:
    return text.removeprefix("\ufeff").strip().lower()


def _handover(given: dict[str, str]) -> str | None:
    scheduler = _read(given, names.HANDOVER, _scheduler_name)
    if not _read(given, admiralty.NO_RESERVATION, _is_set):
        return scheduler or None
    if scheduler == "":
        raise _BadAnnotationError(f"{names.HANDOVER}: contradicts {admiralty.NO_RESERVATION}")
    return scheduler or names.DEFAULT_SCHEDULER


def _gang(given: dict[str, str]) -> GangWish | None:
    name, size = _read(given, names.GANG, _gang_name), _read(given, names.GANG_SIZE, _gang_size)
    if name and size:
        return GangWish(name, size)
    if name or size:
        has, lacks = (names.GANG, names.GANG_SIZE) if name else (names.GANG_SIZE, names.GANG)
        raise _BadAnnotationError(f"{has}: needs {lacks} too")
    return None


def _gang_name(text: str) -> str:
    if not _GANG_NAME.fullmatch(name := as_word(text)):
        raise ValueError(f"{name[:80]!r} is not a name of up to 253 letters, digits, -, _ and .")
    return name


def _gang_size(text: str) -> int:
    word = as_word(text)
    if not (re.fullmatch(r"[0-9]{1,9}", word) and 0 < int(word) <= MAX_GANG_SIZE):
        raise ValueError(f"{word[:80]!r} is not a whole number from 1 to {MAX_GANG_SIZE}")
    return int(word)


def _constraints(given: dict[str, str]) -> Constraints | None:
    if not any(key.startswith(admiralty.PREFIX) for key in given):
        return None
    return _read(given, admiralty.CONSTRAINTS, parse_constraints) or Constraints()


def _yes_or_no(text: str) -> bool:
    if as_word(text) not in YES + NO:
        raise ValueError(f"{text[:80]!r} is neither true nor false")
    return as_word(text) in YES


def _is_set(text: str) -> bool:
    """Admiralty looks at no value, so any but a plain no counts."""
    return as_word(text) not in NO


def _by_key(annotations: tuple[tuple[str, str], ...]) -> dict[str, str]:
    given: dict[str, str] = {}
    for key, text in annotations:
        if key.endswith(_CONTRADICTED):
            cause = f"the label of that key says {text!r}; remove one"
            raise _BadAnnotationError(f"{key.removesuffix(_CONTRADICTED)}: {cause}")
        if key not in READ_ANNOTATIONS:
            close = get_close_matches(key, READ_ANNOTATIONS, n=1, cutoff=0.85)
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


def _target_names(text: str) -> tuple[str, ...]:
    listed = re.findall(r"[^\s,]+", text.lower())
    if not listed:
        raise ValueError("names no target; list some as a,b or remove it")
    for name in listed:
        if not re.match(names.DNS_LABEL, name):
            raise ValueError(f"{name[:80]!r} is not a target's name; list them as a,b")
    return tuple(dict.fromkeys(listed))


def _policy_name(text: str) -> str:
    if not re.match(names.DNS_LABEL, name := as_word(text)):
        raise ValueError(f"{name[:80]!r} is not the name of a PlacementPolicy in this namespace")
    return name


def _scheduler_name(text: str) -> str:
    name = as_word(text)
    if name in NO:
        return ""
    if name in YES:
        return names.DEFAULT_SCHEDULER
    if not all(re.fullmatch(names.DNS_LABEL, part) for part in name.split(".")):
        raise ValueError(f"{name[:80]!r} is neither true, false nor a scheduler's name")
    if name == names.PROXY_SCHEDULER:
        raise ValueError("a delegate cannot be sent on to another cluster")
    return name
