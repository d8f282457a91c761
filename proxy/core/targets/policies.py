"""Keeps each PlacementPolicy's view of the targets up to date, and says what its status is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pydantic import ValidationError

from berth.api.policy import Policy, PolicySpec
from berth.clock import Clock, Debounced, timestamp
from berth.errors import describe_invalid
from berth.kube.objects import Json, Meta, Object, with_condition
from proxy.core.offering import remarks
from proxy.core.targets.fleet import Fleet
from proxy.plugins.policy_choice import judge

_TICK_SECONDS = 1.0
# The least time between two writes of one policy's status, and that for new scores alone.
WRITE_SECONDS = 1.0
SCORE_SECONDS = 30.0
_MAX_MESSAGE = 1000


@dataclass(slots=True)
class _Entry:
    resource: Object
    policy: Policy
    # The keys of the targets that it selected last.
    held: frozenset[str]
    written_at: float = -SCORE_SECONDS
    # Its status is known to be right.
    settled: bool = False


class Policies:
    def __init__(self, clock: Clock, fleet: Fleet, changed: Callable[[str, str], None]) -> None:
        """`changed` gets the namespace and name of a policy whose pods have other options now."""
        self.on_unsettled: Callable[[], None] = lambda: None
        self._clock = clock
        self._fleet = fleet
        self._changed = changed
        self._entries: dict[str, _Entry] = {}
        self._tick = Debounced(clock, self._refresh_drifting)

    def update(self, resource: Object) -> None:
        meta = resource.metadata
        if not (entry := self._entries.get(meta.uid)):
            entry = _Entry(resource, _snapshot(resource), _recorded(resource))
            self._entries[meta.uid] = entry
        elif entry.resource.metadata.generation != meta.generation:
            entry.policy = _snapshot(resource)
        entry.resource, entry.settled = resource, False
        self._refresh(entry)
        self.on_unsettled()
        self._tick.trigger(_TICK_SECONDS)

    def remove(self, uid: str, last: Object | None = None) -> None:
        if entry := self._entries.pop(uid, None):
            meta = entry.resource.metadata
            del self._fleet.policies[meta.namespace, meta.name]
            self._changed(meta.namespace, meta.name)

    def refresh(self) -> None:
        for entry in self._entries.values():
            self._refresh(entry)

    def statuses_due(self) -> Iterator[tuple[Meta, Json]]:
        """Each counts as written once it is taken, and is due again unless `update` shows it."""
        for entry in list(self._entries.values()):
            waited = self._clock.now() - entry.written_at
            if entry.settled or waited < WRITE_SECONDS:
                continue
            old = entry.resource.status
            new = _status(entry.policy, old, timestamp(self._clock.wall()))
            if new == old:
                entry.settled = True
            elif waited >= SCORE_SECONDS or _without_scores(new) != _without_scores(old):
                entry.written_at = self._clock.now()
                yield entry.resource.metadata, new

    def _refresh_drifting(self) -> None:
        """Capacity and the length of an outage change with no event."""
        outage = any(target.lost_since for target in self._fleet.targets)
        for entry in self._entries.values():
            spec = entry.policy.spec
            if spec.reads_capacity or (outage and spec.placement_type == "PickN"):
                self._refresh(entry)
        if self._entries:
            self._tick.trigger(_TICK_SECONDS)

    def _refresh(self, entry: _Entry) -> None:
        meta, policy = entry.resource.metadata, entry.policy
        if not policy.problem:
            targets = [target for target in self._fleet.targets if target.serves(meta.namespace)]
            judgements = judge(policy.spec, targets, entry.held, self._clock.wall())
            entry.held = frozenset(key for key, judged in judgements.items() if judged.selected)
            picked = entry.held if policy.spec.placement_type == "PickN" else frozenset()
            unrecorded = picked - _recorded(entry.resource)
            doubts = remarks.on_policy(policy.spec, targets)
            policy = replace(policy, judgements=judgements, unrecorded=unrecorded, remarks=doubts)
            entry.policy = policy
        before = self._fleet.policy(meta.namespace, meta.name)
        if policy != before:
            self._fleet.policies[meta.namespace, meta.name], entry.settled = policy, False
            self.on_unsettled()
            if _options(policy) != _options(before):
                self._changed(meta.namespace, meta.name)


def _snapshot(resource: Object) -> Policy:
    """The API server numbers each edit of a spec, so a number needs no write and no memory."""
    name = f"{resource.metadata.name}-{resource.metadata.generation}"
    try:
        return Policy(name, PolicySpec.model_validate(resource.spec))
    except ValidationError as error:
        problem = describe_invalid(error, "spec")[:_MAX_MESSAGE]
        return Policy(name, PolicySpec.model_validate({}), problem)


def _recorded(resource: Object) -> frozenset[str]:
    listed = resource.status.get("targetClusters", ())
    return frozenset(target["clusterName"] for target in listed if target["selected"])


def _options(policy: Policy) -> object:
    return policy.snapshot, {key: policy.objection(key) for key in policy.judgements}


def _status(policy: Policy, old: Json, now: str) -> Json:
    spec = policy.spec
    listed: list[Json] = [
        {"clusterName": key, "selected": judged.selected, "reason": judged.reason}
        | ({} if judged.score is None else {"clusterScore": {"affinityScore": round(judged.score)}})
        for key, judged in policy.judgements.items()
    ]
    named = {*spec.cluster_names, *spec.weight_by_name}
    listed += [
        {"clusterName": name, "selected": False, "reason": "no such Target or ClusterTarget"}
        for name in sorted(named - {key.rpartition("/")[2] for key in policy.judgements})
    ]
    selected = sum(target["selected"] for target in listed)
    wanted = spec.number_of_clusters or len(set(spec.cluster_names)) or 1
    reason, message = "Selected", f"selected {selected} of {len(policy.judgements)} targets"
    if policy.problem:
        # PickN's choice outlasts a mistake.
        reason, message, listed = "InvalidSpec", policy.problem, old.get("targetClusters", [])
    elif selected < wanted:
        reason, message = "TooFewTargets", f"{message}, and needs {wanted}"
    ready = {
        "type": "Ready",
        "status": str(reason == "Selected"),
        "reason": reason,
        "message": "; ".join((message, *policy.remarks)),
    }
    conditions = list(with_condition(tuple(old.get("conditions", ())), ready, now))
    return {"conditions": conditions, "snapshot": policy.snapshot, "targetClusters": listed}


def _without_scores(status: Json) -> Json:
    listed = status.get("targetClusters", ())
    return status | {"targetClusters": [target | {"clusterScore": None} for target in listed]}
