"""Lets deleted delegates go whose source is revoked or long away, so that no finalizer sticks."""

from functools import partial

from berth.api.shares import WHOLE
from berth.clock import Clock
from berth.kube.calls import Api, Reply
from berth.kube.objects import decode_object
from candidate.core.delegates.anchor import Anchor
from candidate.core.delegates.delegate import Delegate
from candidate.core.delegates.ledger import Ledger
from candidate.core.delegates.manifest import LinkId
from candidate.core.sources.grants import Grants
from candidate.core.sources.session import Sessions

PATIENCE = 300.0


class Absentees:
    """The Anchor records them first, so a returning source hears that such a pod may have run."""

    def __init__(
        self, clock: Clock, api: Api, anchor: Anchor, grants: Grants, ledger: Ledger
    ) -> None:
        self._clock = clock
        self._api = api
        self._anchor = anchor
        self._grants = grants
        self._ledger = ledger
        self._away_since: dict[tuple[LinkId, str], float] = {}
        self._calling: set[LinkId] = set()

    def review(self, sessions: Sessions) -> None:
        now, known, self._away_since = self._clock.now(), self._away_since, {}
        for link in self._ledger.links():
            if any(session.share == WHOLE for session in sessions.by_link.get(link, ())):
                continue
            # By namespace, since one of a source's proxies may be away alone.
            given_up, delegates = set(), self._ledger.of(link)
            for namespace in {delegate.identity.namespace for delegate in delegates}:
                if not sessions.serving(link, namespace):
                    since = self._away_since[link, namespace] = known.get((link, namespace), now)
                    if now - since >= PATIENCE or self._grants.why_unknown(link.source):
                        given_up.add(namespace)
            held = [d for d in delegates if d.identity.namespace in given_up and d.held_back]
            if held and link not in self._calling:
                self._calling.add(link)
                may_have_run = [delegate.identity for delegate in held if not delegate.never_ran]
                request = self._anchor.record(link.source, may_have_run, self._clock.wall())
                self._api.submit(request, partial(self._let_go, link, held))

    def _let_go(self, link: LinkId, held: list[Delegate], reply: Reply) -> None:
        self._calling.remove(link)
        if reply.ok:
            self._anchor.update(decode_object(reply.body))
            for delegate in held:
                self._ledger.let_go(delegate)
