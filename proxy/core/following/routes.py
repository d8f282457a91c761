"""The source's Services and Ingresses, and which of them lead to a pod."""

from collections.abc import Callable, Mapping

from berth.api.contents import Ingress, Service
from berth.api.references import Followed, Ref
from proxy.core.following.originals import Version

_NONE: frozenset[Ref] = frozenset()


class Routes:
    def __init__(self, changed: Callable[[Ref], None]) -> None:
        self.versions: dict[Ref, Version] = {}
        self._changed = changed
        self._by_uid: dict[str, Ref] = {}
        # By namespace: each Service's selector, and the Services of each Ingress.
        self._selectors: dict[str, dict[Ref, Mapping[str, str]]] = {}
        self._backends: dict[str, dict[Ref, frozenset[Ref]]] = {}

    def update(self, kind: Followed, version: Version) -> None:
        meta, content = version
        ref = self._by_uid[meta.uid] = Ref(kind, meta.namespace, meta.name)
        before, self.versions[ref] = self.versions.get(ref, Version()), version
        if content == before.content:
            return
        self._unindex(ref)
        if isinstance(content, Ingress):
            services = (Ref(Followed.SERVICE, ref.namespace, n) for n in content.spec.services())
            self._backends.setdefault(ref.namespace, {})[ref] = frozenset(services)
        elif isinstance(content, Service) and content.spec.selects:
            self._selectors.setdefault(ref.namespace, {})[ref] = content.spec.selector
        self._changed(ref)

    def remove(self, uid: str) -> None:
        if ref := self._by_uid.pop(uid, None):
            del self.versions[ref]
            self._unindex(ref)
            self._changed(ref)

    def leading_to(self, namespace: str, labels: Mapping[str, str]) -> frozenset[Ref]:
        if not (selectors := self._selectors.get(namespace)):
            return _NONE
        have = labels.items()
        services = frozenset(ref for ref, wanted in selectors.items() if wanted.items() <= have)
        backends = self._backends.get(namespace, {})
        return services.union(ref for ref, used in backends.items() if used & services)

    def may_lead_to(self, ref: Ref, labels: Mapping[str, str], known: frozenset[Ref]) -> bool:
        """Whether a change to `ref` concerns a pod to which `known` led before."""
        if ref in known or not known.isdisjoint(self._backends.get(ref.namespace, {}).get(ref, ())):
            return True
        selector = self._selectors.get(ref.namespace, {}).get(ref)
        return selector is not None and selector.items() <= labels.items()

    def _unindex(self, ref: Ref) -> None:
        for index in (self._selectors, self._backends):
            if index.get(ref.namespace, {}).pop(ref, None) is not None and not index[ref.namespace]:
                del index[ref.namespace]
