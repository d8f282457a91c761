"""Which source may place pods in which namespaces."""

import logging
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from pydantic import ValidationError

from berth.api.kinds import ClusterSourceSpec, Follow, SourceSpec
from berth.api.names import CLUSTER_SELF
from berth.errors import describe_invalid
from berth.kube.objects import Object
from berth.settings.waits import Wait, wait_from

log = logging.getLogger(__name__)


class Grant(NamedTuple):
    namespaces: tuple[str, ...]
    pre_bind_wait: Wait | None
    always_handover: bool
    quota: dict[str, int]
    # The namespace of a Source, or "" for a ClusterSource.
    scope: str
    follow: Follow
    allow_logs: bool
    allow_exec: bool


# Whoever makes a `self` ClusterTarget owns the cluster.
_AT_HOME = Grant(("*",), None, False, {}, "", Follow(kinds=()), False, False)


class Grants:
    def __init__(self, own_namespace: str) -> None:
        self.on_change: Callable[[], None] = lambda: None
        # By UID, valid or not.
        self.objects: dict[str, Object] = {}
        self._own_namespace = own_namespace
        # By source name, then by the Source's namespace, which is "" for the ClusterSource.
        self._grants: dict[str, dict[str, Grant]] = {CLUSTER_SELF: {"": _AT_HOME}}
        self._problems: dict[str, str] = {}
        self._by_uid: dict[str, tuple[str, str]] = {}

    def update(self, source: Object) -> None:
        meta = source.metadata
        known = self.objects.get(meta.uid)
        self.objects[meta.uid] = source
        # A new status must not wake every waiting pod.
        if known and known.spec == source.spec:
            return
        self._drop(meta.uid)
        self._by_uid[meta.uid] = (meta.name, meta.namespace)
        title = f"Source {meta.namespace}/" if meta.namespace else "ClusterSource "
        title += meta.name
        try:
            spec = (SourceSpec if meta.namespace else ClusterSourceSpec).model_validate(source.spec)
        except ValidationError as error:
            self._problems[meta.uid] = f"{title}: {describe_invalid(error, 'spec')}"
            log.error("%s", self._problems[meta.uid])
        else:
            namespaces = tuple(spec.namespaces) if isinstance(spec, ClusterSourceSpec) else ()
            wait = wait_from(spec.pre_bind_wait, title)
            grant = Grant(
                namespaces,
                wait,
                spec.always_handover,
                spec.quota,
                meta.namespace,
                spec.follow,
                spec.allow_logs,
                spec.allow_exec,
            )
            self._grants.setdefault(meta.name, {})[meta.namespace] = grant
        self.on_change()

    def remove(self, uid: str) -> None:
        self.objects.pop(uid, None)
        self._drop(uid)
        self.on_change()

    def names(self) -> set[str]:
        return {name for name, _ in self._by_uid.values()}

    def problem(self, uid: str) -> str:
        return self._problems.get(uid, "")

    def why_unknown(self, source: str) -> str | None:
        """None if it may connect. A mistake in its Source must not make its running pods lost."""
        if self._grants.get(source) or any(self._by_uid[u][0] == source for u in self._problems):
            return None
        return f"the target has no Source or ClusterSource named {source!r}"

    def why_not(self, source: str, namespace: str) -> str:
        for uid, problem in self._problems.items():
            if self._by_uid[uid] in ((source, namespace), (source, "")):
                return problem
        return (
            f"namespace {namespace!r} is not granted to source {source!r} "
            "by a Source or ClusterSource"
        )

    def find(self, source: str, namespace: str) -> Grant | None:
        """A Source in the namespace goes before the ClusterSource."""
        grants = self._grants.get(source, {})
        # A Source with a mistake in it may have been meant to limit the ClusterSource.
        mistaken = self._problems and (source, namespace) in map(self._by_uid.get, self._problems)
        if not namespace or mistaken:
            return None
        if namespace in grants:
            return grants[namespace]
        wide = grants.get("")
        if wide is None or namespace in wide.namespaces:
            return wide
        if namespace.startswith("kube-") or namespace == self._own_namespace:
            return None
        for pattern in wide.namespaces:
            if pattern == "*" or fnmatchcase(namespace, pattern):
                return wide
        return None

    def cluster_wide(self, source: str) -> Grant | None:
        return self._grants.get(source, {}).get("")

    def _drop(self, uid: str) -> None:
        self._problems.pop(uid, None)
        if uid in self._by_uid:
            name, namespace = self._by_uid.pop(uid)
            self._grants.get(name, {}).pop(namespace, None)
