"""From a pod's offer to its Binding, or back to the queue (steps 5 to 7)."""

from collections.abc import Callable
from functools import partial

from berth.clock import Clock, backoff
from berth.framework.plugin import Cycle, Template
from berth.framework.verdicts import Refusal, Retry
from berth.kube.calls import Reply
from berth.link.v1 import link_pb2 as wire
from proxy.core.following.supply import Supply
from proxy.core.gangs.register import Gangs
from proxy.core.lifecycle import handover, requests
from proxy.core.lifecycle.claims import Claims
from proxy.core.lifecycle.direct import DirectBinder
from proxy.core.lifecycle.telling import Teller, log_step
from proxy.core.lifecycle.tracking import Advance, Roster, Tracked
from proxy.core.lifecycle.writer import Writer
from proxy.core.offering import remarks
from proxy.core.offering.desk import Offering
from proxy.core.offering.rounds import Pick
from proxy.core.pods.source import Choice, SourcePod
from proxy.core.targets.fleet import Fleet, virtual_node_name

_AVOIDED_NODES = 16


class Placing:
    def __init__(
        self,
        clock: Clock,
        fleet: Fleet,
        offering: Offering,
        roster: Roster,
        supply: Supply,
        gangs: Gangs,
        claims: Claims,
        writer: Writer,
        teller: Teller,
        advance: Advance,
    ) -> None:
        self._clock = clock
        self._fleet = fleet
        self._offering = offering
        self._roster = roster
        self._supply = supply
        self._gangs = gangs
        self._claims = claims
        self._writer = writer
        self._teller = teller
        self._advance = advance
        self.direct = DirectBinder(clock, offering, gangs, writer, advance)
        self.on_remark: Callable[[SourcePod, str], None] = lambda *_: None
        # Picks the pods that a scenario has paused.
        self.paused: Callable[[SourcePod], bool] | None = None

    def schedule(self, tracked: Tracked, idle: bool) -> None:
        pod, applicant = tracked.pod, tracked.applicant
        if (obstacle := self._supply.obstacle(pod.metadata)) is not None:
            return self._teller.explain(tracked, obstacle, idle) if obstacle else None
        if not applicant.pick:
            if self.paused and self.paused(pod):
                return self._offering.withdraw(applicant)
            applicant.standing = None
        self._offer(tracked)
        if applicant.pick and applicant.pick.approved:
            if applicant.pick.link.direct:
                return self.direct.step(tracked, applicant.pick)
            choice, request = requests.record(pod, applicant.pick, applicant.decision)
            self._writer.write(
                tracked, request, partial(self._recorded, tracked, applicant.pick, choice)
            )
        elif applicant.message:
            self._teller.explain(tracked, applicant.message, idle)

    def await_node(self, tracked: Tracked, idle: bool) -> None:
        claim, delegate, applicant = tracked.claim, tracked.delegate, tracked.applicant
        assert claim and delegate
        link, standing = self._claims.link(tracked), None
        if link:
            target, profile = self._fleet.by_key[claim.target], self._teller.profile(tracked.pod)
            standing = handover.standing(
                tracked, target, profile, self._clock, partial(self._advance, tracked)
            )
        if bool(standing) == applicant.committed:
            # Its first attempt is over, or its search for a better one is.
            self._offering.withdraw(applicant)
        if link and standing:
            if not applicant.pick:
                applicant.standing = standing
            self._offer(tracked)
            if applicant.pick and applicant.pick.approved and not tracked.told.withdrawal:
                # The pick is kept meanwhile, or one free place would draw out every stuck pod.
                self._offering.land(applicant)
                tracked.told.withdrawal = True
                link.send(wire.ProxyMessage(withdrawal=tracked.attempt(delegate.attempt)))
        message = handover.explain(claim.target, delegate, applicant.message)
        self._teller.explain(tracked, message, idle, "HandedOver")

    def bind(self, tracked: Tracked) -> None:
        pod, claim, delegate = tracked.pod, tracked.claim, tracked.delegate
        assert claim and delegate
        if not tracked.applicant.committed:
            self._offering.withdraw(tracked.applicant)
        placed_on = f"{claim.target.rpartition('/')[2]}/{delegate.node}"
        if pod.view.spec.node_name:
            request = requests.mark_placed(pod, placed_on)
        else:
            pick = tracked.applicant.pick
            cycle = (
                pick.cycle if pick else Cycle(tracked.uid, Template(pod.view), place=claim.target)
            )
            cycle.manifest = requests.binding(pod, virtual_node_name(claim.target), placed_on)
            verdict = self._teller.profile(pod).plugins.bind(cycle)
            if isinstance(verdict, Refusal):
                self._teller.warn(tracked, "FailedBinding", verdict.reason)
                tracked.failures += 1
                return self._writer.pause(tracked, backoff(tracked.failures))
            request = verdict

        def done(reply: Reply) -> None:
            if reply.ok:
                self._teller.events(pod).record(pod.metadata, "Scheduled", f"Placed on {placed_on}")
                log_step(tracked, f"placed on {placed_on}")

        self._writer.write(tracked, request, done)

    def free(self, tracked: Tracked) -> None:
        claim, delegate, applicant = tracked.claim, tracked.delegate, tracked.applicant
        assert claim and delegate
        tracked.void = (tracked.pod.choice or claim,)
        self._roster.set_claim(tracked, None)
        if delegate.absence:
            if applicant.pick:
                self._teller.warn(
                    tracked, "FailedScheduling", f"{claim.target}: {delegate.absence.reason}"
                )
            self._offering.give_up_pick(applicant, delegate.absence)
            return self._advance(tracked)
        if not delegate.node and applicant.pick and not applicant.pick.committed:
            return self._advance(tracked)
        self._offering.withdraw(applicant)
        if delegate.node:
            rejection = f"{claim.target}/{delegate.node}: {delegate.status.message}"
            self._teller.warn(tracked, "DelegateRejected", rejection)
        applicant.avoid_nodes = (*applicant.avoid_nodes, delegate.node)[-_AVOIDED_NODES:]
        tracked.rejections += 1
        self._writer.pause(tracked, backoff(tracked.rejections, first=0.1))

    def _offer(self, tracked: Tracked) -> None:
        applicant = tracked.applicant
        if not applicant.pick:
            brings = self._supply.brings(tracked.pod.metadata)
            if brings != applicant.brings:
                self._offering.withdraw(applicant)
                applicant.brings = brings
        before, pod = applicant.group, tracked.pod
        self._offering.submit(applicant, pod)
        if (group := applicant.group) and group is not before and not tracked.claim:
            for remark in remarks.on_pod(pod.metadata, group.wishes, self._fleet):
                self._teller.events(pod).record(pod.metadata, "DoubtfulWish", remark, warning=True)
                self.on_remark(pod, remark)

    def _recorded(self, tracked: Tracked, pick: Pick, choice: Choice, reply: Reply) -> None:
        if reply.code in (404, 409):
            # The pick stands for the pod's next version, if that still wants it.
            return
        wanted = tracked.applicant.pick is pick and not tracked.pod.deleting
        if reply.ok and wanted and pick.target.link is pick.link:
            tracked.void = ()
            self._roster.set_claim(tracked, choice)
            if not tracked.gang:
                return self._commit(tracked, pick)
            self._claims.await_report(tracked)
            return self._gangs.of(tracked).ready(
                tracked, partial(self._proceed, tracked, pick, choice)
            )
        # No Commit will ever be sent for it.
        tracked.void = (*tracked.void[-8:], choice)
        reason = "the link was lost" if reply.ok else f"recording the choice: {reply.message}"
        self._offering.give_up_pick(tracked.applicant, Refusal(reason, Retry.POD_LATER))

    def _commit(self, tracked: Tracked, pick: Pick) -> None:
        self._supply.update(tracked.pod, pick.link)
        self._offering.commit(tracked.applicant, pick)
        self._claims.await_report(tracked)

    def _proceed(self, tracked: Tracked, pick: Pick, choice: Choice, with_gang: bool) -> None:
        if tracked.claim is not choice:
            return
        if with_gang:
            tracked.told.stop_waiting()
            return self._commit(tracked, pick)
        # No Commit will ever be sent for it.
        tracked.void = (choice,)
        self._roster.set_claim(tracked, None)
        self._offering.withdraw(tracked.applicant)
