"""An API server in memory. Its calls and watches take no time, on any Clock."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from berth.clock import Clock, Debounced
from berth.kube.calls import Reply, Request
from berth.kube.objects import Json, decode_node, decode_object, decode_pod
from berthctl.simulation.admission import admit
from berthctl.simulation.kinds import KIND_NAMES
from berthctl.simulation.store import Store, Stored, refusal

# Gets a new version of an object, and whether it is the last.
Watcher = Callable[[Stored, bool], object]

_DECODERS: dict[str, Callable[[bytes], Any]] = {"Pod": decode_pod, "Node": decode_node}
_ACCEPTED = Reply(201, b"{}")
_ACTOR = "client"


class ApiServer:
    """An Api. Every namespace exists in it."""

    def __init__(self, clock: Clock, name: str) -> None:
        self.name = name
        # How many changes it has stored.
        self.changes = 0
        self._clock = clock
        self._versions = itertools.count(1)
        self._stores: dict[tuple[str, str], Store] = {}
        self._watchers: dict[str, list[Watcher]] = {}
        self._calls: deque[tuple[Request, Callable[[Reply], object]]] = deque()
        self._news: deque[tuple[list[Watcher], Stored, bool]] = deque()
        self._work_soon = Debounced(clock, self._work)
        self._priority_classes = self.store("PriorityClass").objects

    def store(self, kind: str, namespace: str = "") -> Store:
        if not (store := self._stores.get((kind, namespace))):
            decode = _DECODERS.get(kind, decode_object)
            store = Store(self.name, self._clock.wall, decode, self._versions)
            store.observers.append(partial(self._note, self._watchers.setdefault(kind, [])))
            self._stores[kind, namespace] = store
            if namespace and namespace not in self.store("Namespace").objects:
                self.create({"kind": "Namespace", "metadata": {"name": namespace}})
        return store

    def objects(self, kind: str) -> Iterator[Stored]:
        for (held, _), store in list(self._stores.items()):
            if held == kind:
                yield from list(store.objects.values())

    def create(self, manifest: Json) -> Reply:
        """At once. Nothing may change the manifest afterwards."""
        kind, meta = manifest["kind"], manifest["metadata"]
        if kind == "Namespace":
            labels = meta.get("labels", {}) | {"kubernetes.io/metadata.name": meta["name"]}
            manifest = manifest | {"metadata": meta | {"labels": labels}}
        elif kind == "Pod":
            try:
                manifest = admit(manifest, self._priority_classes)
            except ValueError as error:
                return refusal(403, str(error))
        return self.store(kind, meta.get("namespace", "")).create(_ACTOR, manifest)

    def watch(self, kind: str, watcher: Watcher) -> None:
        """It gets what exists now, and each later change after the reply to its write."""
        self.deliver_news()
        self._watchers.setdefault(kind, []).append(watcher)
        for stored in self.objects(kind):
            watcher(stored, False)

    @property
    def pending(self) -> int:
        return len(self._calls)

    def submit(self, request: Request, done: Callable[[Reply], object]) -> None:
        self._calls.append((request, done))
        self._work_soon.trigger()

    def serve(self, request: Request) -> Reply:
        parts = request.path.split("/")[3 if request.path.startswith("/api/") else 4 :]
        namespace = ""
        if len(parts) > 2 and parts[0] == "namespaces":
            namespace, parts = unquote(parts[1]), parts[2:]
        plural, name, subresource = (*parts, "", "")[:3]
        if plural == "events":
            return _ACCEPTED
        if plural not in KIND_NAMES:
            return refusal(404, f"{request.path} is not simulated")
        if plural == "pods" and not name and isinstance(request.body, dict):
            try:
                pod = admit(request.body, self._priority_classes)
            except ValueError as error:
                return refusal(403, f"the pod is forbidden: {error}")
            request = request if pod is request.body else replace(request, body=pod)
        store = self.store(KIND_NAMES[plural], namespace)
        return store.serve(_ACTOR, request, unquote(name), subresource)

    def deliver_news(self) -> None:
        while self._news:
            watchers, stored, last = self._news.popleft()
            for watcher in watchers:
                watcher(stored, last)

    def _note(
        self, watchers: list[Watcher], actor: object, old: Stored | None, new: Stored, last: bool
    ) -> None:
        self.changes += 1
        if watchers:
            self._news.append((watchers, new, last))
            self._work_soon.trigger()

    def _work(self) -> None:
        for _ in range(len(self._calls)):
            request, done = self._calls.popleft()
            done(self.serve(request))
        self.deliver_news()
