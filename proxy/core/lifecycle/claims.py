"""What is sent to the cluster that has a claim on a pod, each thing once per stream."""

from berth.clock import Clock
from berth.link.v1 import link_pb2 as wire
from proxy.core.lifecycle.telling import Teller
from proxy.core.lifecycle.tracking import Advance, Tracked
from proxy.core.targets.fleet import Fleet, Link

# A target that has not answered a Commit or an Inquiry by then is asked again.
ASK_AGAIN_SECONDS = 45.0


class Claims:
    def __init__(self, clock: Clock, fleet: Fleet, teller: Teller, advance: Advance) -> None:
        self._clock = clock
        self._fleet = fleet
        self._teller = teller
        self._advance = advance

    def link(self, tracked: Tracked) -> Link | None:
        """The link to the cluster that has a claim on the pod. No other's word counts."""
        claim = tracked.claim
        target = self._fleet.by_key.get(claim.target) if claim else None
        if not (claim and target and target.link and target.serves(tracked.pod.metadata.namespace)):
            return None
        return target.link if claim.ledger in ("", target.link.welcome.ledger) else None

    def ask(self, tracked: Tracked) -> None:
        claim, link, meta = tracked.claim, self.link(tracked), tracked.pod.metadata
        if claim and link and not tracked.told.awaiting:
            inquiry = wire.Inquiry(
                attempt=tracked.attempt(claim.attempt),
                namespace=meta.namespace,
                pod_name=meta.name,
                session="" if tracked.pod.placed else claim.session,
            )
            link.send(wire.ProxyMessage(inquiry=inquiry))
            self.await_report(tracked)

    def await_report(self, tracked: Tracked) -> None:
        def overdue() -> None:
            tracked.told.awaiting = None
            self._advance(tracked)

        tracked.told.awaiting = self._clock.after(ASK_AGAIN_SECONDS, overdue)

    def settle(self, tracked: Tracked, idle: bool) -> None:
        pod, delegate = tracked.pod, tracked.delegate
        if not (delegate and delegate.exists and delegate.unsettled) or tracked.told.settle:
            return
        if (pod.placed or pod.finished) and (link := self.link(tracked)):
            if idle or delegate.deleting:
                tracked.told.settle = True
                attempt = tracked.attempt(delegate.attempt)
                link.send(wire.ProxyMessage(settle=attempt))
            else:
                self._teller.when_idle(tracked)

    def delete_delegate(self, tracked: Tracked) -> bool:
        if not tracked.delegate or not (link := self.link(tracked)):
            return False
        tracked.told.deletion = wire.Deletion(
            attempt=tracked.attempt(tracked.delegate.attempt),
            grace_seconds=tracked.pod.grace_seconds,
        )
        link.send(wire.ProxyMessage(deletion=tracked.told.deletion))
        return True
