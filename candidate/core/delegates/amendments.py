"""Carries a pod's later changes over to its delegate."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec

from berth.api import names, parts
from berth.api.references import Outline, as_mark, from_mark, outline_of, references
from berth.kube.calls import MERGE_PATCH, STRATEGIC_PATCH, Reply, Request, patch
from berth.kube.footprint import Amounts, footprint
from berth.kube.objects import Json, Pod, Resources, decode_pod
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.delegate import Delegate
from candidate.core.delegates.ledger import Ledger
from candidate.core.delegates.manifest import OWN_MARKS
from candidate.core.sources.grants import Grants
from candidate.core.sources.holdings import Holding, Holdings
from candidate.core.sources.lanes import Lanes
from candidate.core.sources.limits import MAX_AMENDMENT_BYTES, Allowance
from candidate.core.sources.session import Session

_OVERHEAD = 16384
_MARKS = {parts.LABEL: "labels", parts.ANNOTATION: "annotations"}
# A source can change what its pod had. It cannot reach what the target's admission added.
_FIXED_SETS = (parts.IMAGE, parts.SIZE, parts.GATE)
_KUBERNETES_CONDITIONS = ("Pod", "Ready", "ContainersReady", "Initialized", "DisruptionTarget")
_UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError, ArithmeticError)
_Calls = Generator[Request, Reply, None]


class Step(NamedTuple):
    subresource: str
    body: Json
    # The names of the parts that it writes.
    parts: list[str]


@dataclass
class Plan:
    wanted: dict[str, int]
    # What the delegate has, as each step succeeds.
    prints: dict[str, int]
    # The last is for the metadata, and also records what was done.
    steps: list[Step] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def note(self, done: list[str]) -> dict[str, int]:
        kept = {name: value for name, value in self.prints.items() if name not in done}
        return kept | {name: self.wanted[name] for name in done if name in self.wanted}


def plan(wanted: Json, pod: Pod, outline: Outline) -> Plan:
    had = msgspec.json.decode(pod.metadata.annotations.get(names.PARTS, ""), type=dict[str, int])
    result = Plan(parts.fingerprints(wanted), had)
    if len(parts.as_mark(result.wanted)) > parts.MAX_MARK_BYTES:
        raise ValueError("it has too many labels and annotations")
    order = ("resize", "ephemeralcontainers", "status", "spec", "metadata")
    steps = {name: Step(name if name in order[:3] else "", {}, []) for name in order}
    starters = {container.name for container in pod.spec.init_containers}
    for name in [*wanted, *(had.keys() - wanted.keys())]:
        if result.wanted.get(name) == had.get(name):
            continue
        (kind, _, key), value = name.partition(":"), wanted.get(name)
        among = "initContainers" if key in starters else "containers"
        step = steps["metadata"]
        if kind in _FIXED_SETS and not (name in had and name in wanted):
            result.refusals.append(f"{kind} {key} is not the pod's own")
            continue
        if kind in _MARKS and not key.startswith(OWN_MARKS):
            present = getattr(pod.metadata, _MARKS[kind]).get(key)
            ours = (
                name not in had if present is None else parts.fingerprint(present) == had.get(name)
            )
            if not ours and (present, value) != (None, None):
                result.refusals.append(f"the target has changed the {kind} {key}")
                continue
            step.body.setdefault(_MARKS[kind], {})[key] = value
        elif kind == parts.IMAGE:
            step = steps["spec"]
            _listed(step, "spec", among).append({"name": key, "image": value})
        elif kind == parts.DEADLINE:
            step = steps["spec"]
            step.body.setdefault("spec", {})["activeDeadlineSeconds"] = value
        elif kind == parts.SIZE:
            step = steps["resize"]
            sizes = msgspec.to_builtins(msgspec.convert(value, Resources))
            _listed(step, "spec", among).append({"name": key, "resources": sizes})
        elif kind == parts.EPHEMERAL and value:
            if all(container["name"] != key for container in outline.ephemeral_containers):
                step = steps["ephemeralcontainers"]
                _listed(step, "spec", "ephemeralContainers").append(value)
        elif kind == parts.GATE and ("/" in key or not key.startswith(_KUBERNETES_CONDITIONS)):
            step = steps["status"]
            _listed(step, "status", "conditions").append({"type": key, "status": value or "False"})
        step.parts.append(name)
    result.steps = [step for name, step in steps.items() if step.parts or name == "metadata"]
    return result


def _listed(step: Step, section: str, name: str) -> list[Json]:
    entries: list[Json] = step.body.setdefault(section, {}).setdefault(name, [])
    return entries


def growth(pod: Pod, resize: Step) -> Amounts:
    spec = msgspec.to_builtins(pod.spec)
    for among, entries in resize.body["spec"].items():
        sizes = {entry["name"]: entry["resources"] for entry in entries}
        for container in spec.get(among, ()):
            resources, new = container.setdefault("resources", {}), sizes.get(container["name"], {})
            # An API server lets a limit stand in for a missing request.
            asked = new.get("limits", {}) | resources.get("requests", {}) | new.get("requests", {})
            resources["requests"] = asked
    before = footprint(Pod(spec=pod.spec)).requests
    after = footprint(msgspec.convert({"spec": spec}, Pod)).requests
    return {r: n - before.get(r, 0) for r, n in after.items() if n > before.get(r, 0)}


class Amendments:
    """Each is tried once, or not at all if the source has too many under way. Proxies repeat."""

    def __init__(self, lanes: Lanes, grants: Grants, holdings: Holdings, ledger: Ledger) -> None:
        self._lanes = lanes
        self._grants = grants
        self._holdings = holdings
        self._ledger = ledger
        self._bytes = Allowance(MAX_AMENDMENT_BYTES)
        self._under_way: set[Delegate] = set()

    def take(self, session: Session, amendment: wire.Amendment) -> None:
        attempt, content, source = amendment.attempt, amendment.parts, session.link.source
        delegate = self._ledger.find(session.link, attempt.pod_uid, attempt.number)
        if not delegate or not delegate.revision or delegate.gone or delegate in self._under_way:
            return
        refuse = partial(_refuse, session, delegate)
        size = len(content) + _OVERHEAD
        if not (grant := self._grants.find(source, delegate.identity.namespace)):
            refuse(self._grants.why_not(source, delegate.identity.namespace))
        elif not grant.follow.changes:
            refuse("the Source's follow.changes is false")
        elif len(content) > parts.MAX_BYTES:
            refuse("it is larger than the limit of 1 MiB")
        elif self._bytes.take(source, delegate, size):
            self._under_way.add(delegate)
            calls = self._calls(delegate, content, refuse)
            self._submit(delegate, size, calls, next(calls))

    def _submit(self, delegate: Delegate, size: int, calls: _Calls, request: Request) -> None:
        source = delegate.identity.link.source

        def replied(reply: Reply) -> None:
            try:
                following = calls.send(reply)
            except StopIteration:
                self._holdings.set((delegate, "growth"), None)
                self._bytes.give_back(source, delegate, size)
                self._under_way.remove(delegate)
            else:
                self._submit(delegate, size, calls, following)

        self._lanes.submit(source, request, replied)

    def _calls(self, delegate: Delegate, content: bytes, refuse: Callable[[str], None]) -> _Calls:
        path = delegate.identity.path
        reply = yield Request("GET", path)
        if not reply.ok or not delegate.meta:
            return
        pod, outline = decode_pod(reply.body), outline_of(reply.body)
        if pod.metadata.uid != delegate.meta.uid:
            return
        try:
            todo = plan(msgspec.json.decode(content, type=Json), pod, outline)
            if todo.steps[0].subresource == "resize" and (
                limit := self._make_room(delegate, growth(pod, todo.steps[0]))
            ):
                todo.refusals.append(limit)
                del todo.steps[0]
        except _UNREADABLE as error:
            return refuse(f"it cannot be read: {error}")
        for reason in todo.refusals:
            refuse(reason)
        last = todo.steps[-1]
        # If the metadata are refused, the rest is still to be recorded.
        for step in (*todo.steps, Step("", {}, [])):
            body, form, prints = step.body, STRATEGIC_PATCH, todo.note(step.parts)
            metadata = {"uid": pod.metadata.uid, "resourceVersion": pod.metadata.resource_version}
            if step is last or not step.parts:
                marks = _marks(pod, outline, prints)
                if not body and marks.items() <= pod.metadata.annotations.items():
                    return
                metadata |= body | {"annotations": body.get("annotations", {}) | marks}
                # In a strategic patch, a key such as $patch would be an order.
                body, form = {}, MERGE_PATCH
            where = f"{path}/{step.subresource}" if step.subresource else path
            reply = yield patch(where, body | {"metadata": metadata}, form)
            if reply.ok:
                pod, outline, todo.prints = decode_pod(reply.body), outline_of(reply.body), prints
                self._ledger.observe(pod)
            elif reply.changed_nothing and reply.code > 0 and reply.code not in (409, 429):
                refuse(reply.message)
            else:
                return

    def _make_room(self, delegate: Delegate, more: Amounts) -> str:
        """Holds the growth against the source's quota, or says why it cannot."""
        source, namespace = delegate.identity.link.source, delegate.identity.namespace
        if limit := self._holdings.over_quota(source, namespace, more):
            return limit
        self._holdings.set((delegate, "growth"), Holding(source, namespace, more | {"pods": 1}))
        return ""


def _marks(pod: Pod, outline: Outline, prints: dict[str, int]) -> dict[str, str]:
    """An ephemeral container's references count once the target's admission has let it in."""
    meta, marks = pod.metadata, {names.PARTS: parts.as_mark(prints)}
    added = (c for c in outline.ephemeral_containers if f"{parts.EPHEMERAL}:{c['name']}" in prints)
    if uses := references(meta.namespace, Outline(ephemeral_containers=tuple(added))):
        uses |= from_mark(meta.namespace, meta.annotations.get(names.USES, ""))
        marks[names.USES] = as_mark(uses)
    return marks


def _refuse(session: Session, delegate: Delegate, reason: str) -> None:
    text = f"a change to the pod does not reach its delegate: {reason}"
    session.send(delegate.warning("ChangeRefused", text))
