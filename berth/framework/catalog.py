"""An ObjectLister in memory, fed by watches or by a simulation."""

import logging
from collections.abc import Callable, Iterable

from berth.framework.listers import Change, Listener
from berth.kube.objects import Object

log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, on_change: Callable[[Change], None] = lambda _: None) -> None:
        self._on_change = on_change
        self._objects: dict[tuple[Change, str], dict[str, Object]] = {}
        self._by_uid: dict[str, Object] = {}
        self._listeners: dict[Change, list[Listener]] = {}

    def get(self, kind: Change, name: str, namespace: str = "") -> Object | None:
        return self._objects.get((kind, namespace), {}).get(name)

    def all(self, kind: Change, namespace: str = "") -> Iterable[Object]:
        return self._objects.get((kind, namespace), {}).values()

    def add_listener(self, kind: Change, listener: Listener) -> None:
        self._listeners.setdefault(kind, []).append(listener)

    def put(self, kind: Change, new: Object) -> None:
        meta = new.metadata
        named = self._objects.setdefault((kind, meta.namespace), {})
        old = named.get(meta.name)
        named[meta.name] = self._by_uid[meta.uid] = new
        self._tell(kind, old, new)

    def remove(self, kind: Change, uid: str, last: Object | None = None) -> None:
        old = self._by_uid.pop(uid)
        key = (kind, old.metadata.namespace)
        del self._objects[key][old.metadata.name]
        if not self._objects[key]:
            del self._objects[key]
        self._tell(kind, old, None)

    def _tell(self, kind: Change, old: Object | None, new: Object | None) -> None:
        for listener in self._listeners.get(kind, ()):
            try:
                listener(old, new)
            except Exception:
                log.exception("a plugin's listener failed")
        self._on_change(kind)
