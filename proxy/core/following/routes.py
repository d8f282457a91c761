"""The source's Services and Ingresses, and which of them lead to a pod."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from berth.api.contents import Ingress, Service
from berth.api.references import Followed, Ref
from proxy.core.following.originals import Version

_NONE: frozenset[Ref] = frozenset()
_Label = tuple[str, str]
K = TypeVar("K")


class Routes:
    def __init__(self, changed: Callable[[Ref], None]) -> None:
        self.versions: dict[Ref, Version] = {}
        self._changed = changed
        self._by_uid: dict[str, Ref] = {}
        # Each Service's selector, and the Services of each Ingress.
        self._selectors: dict[Ref, Mapping[str, str]] = {}
        self._backends: dict[Ref, frozenset[Ref]] = {}
        # By namespace, each Service under one label of its selector. A pod's labels then find it.
        self._by_label: dict[str, dict[_Label, set[Ref]]] = {}
        self._ingresses: dict[Ref, set[Ref]] = {}

    def update(self, kind: Followed, version: Version) -> None:
        meta, content = version
        ref = self._by_uid[meta.uid] = Ref(kind, meta.namespace, meta.name)
        before, self.versions[ref] = self.versions.get(ref, Version()), version
        if content == before.content:
            return
        self._unindex(ref)
        if isinstance(content, Ingress):
            services = (Ref(Followed.SERVICE, ref.namespace, n) for n in content.spec.services())
            self._backends[ref] = frozenset(services)
            for service in self._backends[ref]:
                self._ingresses.setdefault(service, set()).add(ref)
        elif isinstance(content, Service) and content.spec.selects:
            selector = self._selectors[ref] = content.spec.selector
            by_label = self._by_label.setdefault(ref.namespace, {})
            rarest = min(selector.items(), key=lambda label: len(by_label.get(label, ())))
            by_label.setdefault(rarest, set()).add(ref)
        self._changed(ref)

    def remove(self, uid: str) -> None:
        if ref := self._by_uid.pop(uid, None):
            del self.versions[ref]
            self._unindex(ref)
            self._changed(ref)

    def leading_to(self, namespace: str, labels: Mapping[str, str]) -> frozenset[Ref]:
        if not (by_label := self._by_label.get(namespace)):
            return _NONE
        have = labels.items()
        likely = (ref for label in have for ref in by_label.get(label, ()))
        services = frozenset(ref for ref in likely if self._selectors[ref].items() <= have)
        return services.union(*(self._ingresses.get(service, ()) for service in services))

    def may_lead_to(self, ref: Ref, labels: Mapping[str, str], known: frozenset[Ref]) -> bool:
        """Whether a change to `ref` concerns a pod to which `known` led before."""
        if ref in known or not known.isdisjoint(self._backends.get(ref, ())):
            return True
        selector = self._selectors.get(ref)
        return selector is not None and selector.items() <= labels.items()

    def _unindex(self, ref: Ref) -> None:
        _discard(self._ingresses, self._backends.pop(ref, ()), ref)
        if selector := self._selectors.pop(ref, None):
            _discard(self._by_label[ref.namespace], selector.items(), ref)
            if not self._by_label[ref.namespace]:
                del self._by_label[ref.namespace]


def _discard(index: dict[K, set[Ref]], keys: Iterable[K], ref: Ref) -> None:
    for key in keys:
        if refs := index.get(key):
            refs.discard(ref)
            if not refs:
                del index[key]
