"""The targets that the proxy knows, and the state of the link to each."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from pydantic import ValidationError

from berth.api.kinds import FAILOVER_SECONDS, TargetSpec, is_measured
from berth.api.policy import Policy, PolicySpec
from berth.errors import describe_invalid
from berth.framework.verdicts import Mask
from berth.kube.objects import Meta, Node, Object, Requirement, Taint
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait, wait_from
from proxy.core.targets.census import Census

CONNECTING = "connecting"
NO_NODE_YET = "its virtual node is being created"
_NODE_PREFIX = "berth-"
_OWN_LINK = (
    "spec.self: only a ClusterTarget may name its own candidate; "
    "remove endpoint, dialsIn and credentialsSecret"
)
_NO_POLICY = Policy("", PolicySpec.model_validate({}), "not found in the pod's namespace")


def virtual_node_name(key: str) -> str:
    """Names have no dots, so no two keys share a node."""
    return _NODE_PREFIX + ".".join(reversed(key.split("/")))


def key_of_node(node: str) -> str | None:
    if not node.startswith(_NODE_PREFIX):
        return None
    return "/".join(reversed(node.removeprefix(_NODE_PREFIX).split(".")))


def _lost_since(resource: Object) -> float | None:
    try:
        return datetime.fromisoformat(resource.status["lostSince"]).timestamp()
    except (KeyError, ValueError):
        return None


@dataclass(eq=False)
class Link:
    """One stream, from the end of its inventory."""

    welcome: wire.Welcome
    send: Callable[[wire.ProxyMessage], None]
    # Under load, messages gather before they leave. This sends them now.
    hurry: Callable[[], None] = lambda: None
    # The Target was `self` when it opened. Fixed, so that an offer and its commit mean the same.
    direct: bool = False
    # It was dialed for `self` alone, and so leads to the candidate of the cluster's owner.
    built_in: bool = False
    unanswered: int = 0
    # When it last answered an offer, or began to owe an answer.
    heard_at: float = 0.0
    releases: int = 0


@dataclass(eq=False)
class Target:
    name: str
    # Empty for a ClusterTarget.
    namespace: str
    row: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)
    # The last valid spec. It stays in use for the pods that are already there.
    spec: TargetSpec | None = None
    filter_wait: Wait | None = None
    taints: tuple[Taint, ...] = ()
    spec_problem: str = ""
    deleted: bool = False

    link: Link | None = None
    link_problem: str = CONNECTING
    # By the wall clock, since the Target's status carries it from one proxy to the next.
    lost_since: float | None = None
    capacity: wire.Capacity | None = None
    node_problem: str = NO_NODE_YET
    node: Node = field(default_factory=Node)
    last_chosen: int = 0
    # Its place in the order in which targets fill waves.
    turn: int = 0
    offers_in_turn: int = 0

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def problem(self) -> str:
        """Why it takes no new pods, if it does not."""
        if self.spec_problem or not self.link:
            return self.spec_problem or self.link_problem or self.node_problem
        if self.link.direct != self.is_self:
            return CONNECTING
        return self.self_problem or self.node_problem

    @property
    def self_problem(self) -> str:
        if self.link and self.link.direct and not self.link.welcome.same_cluster:
            return "spec.self: its candidate runs in another cluster, or is too old"
        return ""

    @property
    def is_self(self) -> bool:
        return bool(self.spec and self.spec.is_self)

    def binds_directly(self, link: Link) -> bool:
        # A namespace's owner could bring a candidate that names any node.
        return self.is_self and (link.built_in or not self.namespace)

    @property
    def cordoned(self) -> bool:
        return self.node.spec.unschedulable

    @property
    def scales_up(self) -> bool:
        return bool(self.spec and self.spec.scale_up)

    @property
    def out_of_service(self) -> bool:
        return self.cordoned or bool(self.spec_problem or (self.lost_since and not self.link))

    @property
    def failover_after(self) -> float | None:
        """None for never."""
        return self.spec.failover_after if self.spec else FAILOVER_SECONDS

    @property
    def given_up_at(self) -> float:
        if self.link or not self.lost_since or self.failover_after is None:
            return math.inf
        return self.lost_since + self.failover_after

    @property
    def measured(self) -> bool:
        return self.capacity is not None

    def property_value(self, name: str) -> float | None:
        if not is_measured(name):
            return self.spec.properties.get(name) if self.spec else None
        if self.capacity is None:
            return None
        kind, _, resource = name.partition(".")
        if kind == "nodes":
            return self.capacity.nodes
        totals = self.capacity.free if kind == "free" else self.capacity.allocatable
        total = totals.get(resource, 0.0) / (1000 if resource == "cpu" else 1)
        return total if math.isfinite(total) else None

    def serves(self, namespace: str) -> bool:
        return self.namespace in ("", namespace)


class Fleet:
    """A TargetLister. A deleted target leaves it at once, but keeps its link while it has pods."""

    def __init__(self) -> None:
        # Called by `changed`, which also counts.
        self.on_change: Callable[[], None] = lambda: None
        self.version = 0
        # Called when a target's earlier refusals no longer count.
        self.on_new_terms: Callable[[Target], None] = lambda _: None
        # Called when the fate of a target's pods may have changed.
        self.on_edit: Callable[[Target], None] = lambda _: None
        self.targets: list[Target] = []
        self.by_key: dict[str, Target] = {}
        self.census = Census()
        # The pods that are on offer to one target alone, by a shifting preference.
        self.offered = Census()
        # By namespace and name.
        self.policies: dict[tuple[str, str], Policy] = {}
        self._scopes: dict[str, Mask] = {}

    def changed(self) -> None:
        """A pod's options may have changed."""
        self.version += 1
        self.on_change()

    def policy(self, namespace: str, name: str) -> Policy:
        return self.policies.get((namespace, name), _NO_POLICY)

    def count_pods(
        self, namespace: str, labels: tuple[Requirement, ...], *, with_offered: bool = False
    ) -> Mapping[str, int]:
        placed = self.census.count(namespace, labels)
        if not with_offered:
            return placed
        return Counter(placed) + Counter(self.offered.count(namespace, labels))

    def serving(self, namespace: str) -> Mask:
        """Other namespaces' Targets are not even named to a pod."""
        return self._scopes.get(namespace, self._scopes.get("", np.zeros(0, bool)))

    def update(self, resource: Object) -> Target:
        meta = resource.metadata
        target = Target(meta.name, meta.namespace, lost_since=_lost_since(resource))
        target = self.by_key.setdefault(target.key, target)
        before = (target.labels, target.spec, target.spec_problem, target.deleted)
        target.labels, target.deleted = meta.labels, meta.deletion_timestamp is not None
        try:
            target.spec, target.spec_problem = TargetSpec.model_validate(resource.spec), ""
            if target.spec.is_self and meta.namespace and not target.spec.self_alone:
                target.spec_problem = _OWN_LINK
            title = f"{'Target' if meta.namespace else 'ClusterTarget'} {target.key}"
            target.filter_wait = wait_from(target.spec.filter_wait, title)
            target.taints = tuple(Taint(t.key, t.effect, t.value) for t in target.spec.taints)
        except ValidationError as error:
            target.spec_problem = describe_invalid(error, "spec")
        if before[1] and before[1].scale_up != target.scales_up:
            self.on_new_terms(target)
        if before != (target.labels, target.spec, target.spec_problem, target.deleted):
            self._renumber()
            self.on_edit(target)
        return target

    def add_deleted(self, key: str, last_spec: str) -> Target:
        namespace, _, name = key.rpartition("/")
        target = Target(name, namespace, deleted=True)
        with suppress(ValidationError):
            target.spec = TargetSpec.model_validate_json(last_spec)
        return self.by_key.setdefault(key, target)

    def delete(self, target: Target) -> None:
        target.deleted = True
        self._renumber()
        self.on_edit(target)

    def forget(self, target: Target) -> None:
        del self.by_key[target.key]

    def set_node(self, target: Target, problem: str, node: Node | None = None) -> None:
        # Only what plugins judge, so that a heartbeat wakes no pod.
        seen = target.node
        if node:
            seen = Node(Meta(node.metadata.name, labels=node.metadata.labels), node.spec)
        if (target.node_problem, target.node) != (problem, seen):
            target.node_problem, target.node = problem, seen
            self.changed()

    def _renumber(self) -> None:
        self.targets = [t for _, t in sorted(self.by_key.items()) if not t.deleted]
        for row, target in enumerate(self.targets):
            target.row = row
        self._scopes = {
            namespace: np.array([target.serves(namespace) for target in self.targets], bool)
            for namespace in {"", *(target.namespace for target in self.targets)}
        }
        self.changed()
