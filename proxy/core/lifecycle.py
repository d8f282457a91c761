"""Carries out each pod's next step (steps 5 to 8)."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from berth.backlog import Backlog
from berth.clock import Clock, backoff, timestamp
from berth.framework.plugin import Cycle, Template
from berth.framework.verdicts import Refusal, Retry
from berth.kube.calls import Api, Reply
from berth.kube.events import EventRecorder
from berth.kube.objects import Meta, PodStatus
from berth.link.v1 import link_pb2 as wire
from proxy.core import handover, mirror, outages, remarks, writes
from proxy.core.direct import DirectBinder
from proxy.core.fleet import Fleet, Link, Target, virtual_node_name
from proxy.core.following.supply import Supply
from proxy.core.gangs.register import Gangs
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.desk import Offering
from proxy.core.offering.explanation import gist
from proxy.core.offering.groups import ProxyProfile
from proxy.core.offering.rounds import Pick
from proxy.core.pods import Choice, SourcePod
from proxy.core.steps import TARGET_LOST, Delegate, Step, next_step
from proxy.core.tracking import Roster, Told, Tracked
from proxy.core.writer import Writer

log = logging.getLogger(__name__)

# A target that has not answered a Commit or an Inquiry by then is asked again.
ASK_AGAIN_SECONDS = 45.0
_AVOIDED_NODES = 16
_LOGGED_LENGTH = 1000


class Lifecycle:
    def __init__(
        self,
        clock: Clock,
        api: Api,
        backlog: Backlog,
        fleet: Fleet,
        offering: Offering,
        profiles: Mapping[str, ProxyProfile],
    ) -> None:
        self.roster = Roster()
        # Picks the pods that a scenario has paused.
        self.paused: Callable[[SourcePod], bool] | None = None
        self.supply = Supply(clock, api, lambda uid: self._advance(self.roster.pods[uid]))
        self.gangs = Gangs(clock, fleet, offering, self._advance)
        self._clock = clock
        self._writer = Writer(clock, api, self._advance)
        self._direct = DirectBinder(clock, offering, self.gangs, self._writer, self._advance)
        self._backlog = backlog
        self._fleet = fleet
        self._offering = offering
        self._profiles = profiles
        offering.on_outcome = lambda uid: self._advance(self.roster.pods[uid])

    def pod_changed(self, pod: SourcePod) -> None:
        tracked = self.roster.pods.get(pod.metadata.uid)
        if not tracked:
            tracked = self.roster.pods[pod.metadata.uid] = Tracked(pod, Applicant(pod))
        elif not tracked.take(pod):
            return
        self.gangs.update(tracked)
        self._advance(tracked)

    def pod_removed(self, uid: str, last: SourcePod | None) -> None:
        if tracked := self.roster.pods.get(uid):
            tracked.removed = True
            self.gangs.update(tracked)
            self.supply.remove(tracked.pod.metadata)
            self._fleet.census.set_claimed(tracked.pod.metadata, None)
            self._offering.withdraw(tracked.applicant)
            self._advance(tracked)

    def reconsider(self, tracked: Tracked) -> None:
        self._advance(tracked)

    def reported(self, target: Target, report: wire.Report) -> bool:
        """False if no pod here has a claim on that attempt."""
        tracked = self._note(target, report)
        if tracked:
            self._advance(tracked)
        return tracked is not None

    def cleared(self, target: Target, clearance: wire.Clearance) -> None:
        if tracked := self.roster.pods.get(clearance.attempt.pod_uid):
            self._direct.cleared(tracked, target, clearance)

    def won_by(self, target: Target, attempt: wire.Attempt) -> Meta | None:
        tracked = self.roster.pods.get(attempt.pod_uid)
        if not tracked or not tracked.claim or not self._link(tracked):
            return None
        return tracked.pod.metadata if tracked.claim.target == target.key else None

    def link_opened(self, target: Target, inventory: list[wire.Report]) -> list[wire.Report]:
        """Returns the reports on which no pod has a claim."""
        claimed = self.roster.claimed_by(target.key)
        for tracked in claimed:
            tracked.told.stop_waiting()
            tracked.told = Told()
            if self._link(tracked):
                tracked.unlinked_at = None
            if tracked.delegate and tracked.delegate.exists:
                tracked.delegate = None
        unclaimed = [report for report in inventory if not self._note(target, report)]
        for tracked in claimed:
            self._advance(tracked)
        return unclaimed

    def review(self, target: Target) -> None:
        """The link is lost, or the Target edited."""
        for tracked in self.roster.claimed_by(target.key):
            if not self._link(tracked):
                self._advance(tracked)

    def _note(self, target: Target, report: wire.Report) -> Tracked | None:
        tracked = self.roster.pods.get(report.attempt.pod_uid)
        gone = report.state == wire.DELEGATE_STATE_GONE
        if gone and tracked and target.link and tracked.gave_up(target.key, report.attempt.number):
            # The first Deletion was lost, and to a live read the choice may still stand.
            target.link.send(wire.ProxyMessage(deletion=wire.Deletion(attempt=report.attempt)))
        if not tracked or not (claim := tracked.claim) or not self._link(tracked):
            return None
        if claim.target != target.key or claim.attempt not in (0, report.attempt.number):
            return None
        if delegate := Delegate.reported(report):
            tracked.delegate = delegate
            tracked.told.stop_waiting()
        return tracked

    def _advance(self, tracked: Tracked, idle: bool = False) -> None:
        """`idle` allows the writes that can wait."""
        if tracked.removed:
            return self._clear_away(tracked)
        self._follow(tracked)
        if tracked.gang:
            self.gangs.of(tracked).changed()
        if tracked.busy or tracked.pod.metadata.version <= tracked.outdated:
            return
        if claim := tracked.recorded_claim():
            self._offering.withdraw(tracked.applicant)
            self.roster.set_claim(tracked, claim)
        elif not tracked.claim and tracked.pod.placed:
            return self._leave_to_kubelet(tracked)
        pod, delegate = tracked.pod, tracked.delegate
        living = tracked.claim if not (pod.deleting or pod.finished) else None
        self._fleet.census.set_claimed(pod.metadata, living.target if living else None)
        sent = tracked.told.deletion
        deletion_sent = sent is not None and sent.grace_seconds == (pod.grace_seconds or 0)
        step = next_step(pod, tracked.claim is not None, delegate, deletion_sent)
        if step is not Step.REST:
            _log(tracked, step.name, logging.DEBUG)
        if pod.placed:
            self._offering.bound(tracked.applicant)
        elif pod.deleting or pod.finished:
            self._offering.withdraw(tracked.applicant)
        self._settle(tracked, idle)
        if tracked.claim and not self._link(tracked):
            return self._take_unlinked(step, tracked, tracked.claim.target, idle)
        self._take(step, tracked, idle)

    def _leave_to_kubelet(self, tracked: Tracked) -> None:
        """The pod is on a real node. It only still counts, for spread and for its gang."""
        pod = tracked.pod
        living = not (pod.deleting or pod.finished)
        self._fleet.census.set_claimed(pod.metadata, (living and pod.placed_in) or None)
        self._offering.bound(tracked.applicant)
        self.supply.remove(pod.metadata)
        if pod.has_finalizer:
            self._writer.write(tracked, writes.drop_finalizer(pod))

    def _follow(self, tracked: Tracked) -> None:
        link, delegate, pick = self._link(tracked), tracked.delegate, tracked.applicant.pick
        exists = delegate is not None and delegate.exists
        committed = not delegate and pick is not None and pick.committed and pick.link is link
        self.supply.update(tracked.pod, link if exists or committed else None)
        if link and delegate and exists:
            wake = partial(self._advance, tracked)
            tracked.amending.review(tracked.pod, delegate, link, self._clock, wake)

    def _offer(self, tracked: Tracked) -> None:
        applicant = tracked.applicant
        if not applicant.pick:
            brings = self.supply.brings(tracked.pod.metadata)
            if brings != applicant.brings:
                self._offering.withdraw(applicant)
                applicant.brings = brings
        before, pod = applicant.group, tracked.pod
        self._offering.submit(applicant, pod)
        if (group := applicant.group) and group is not before and not tracked.claim:
            for remark in remarks.on_pod(pod.metadata, group.wishes, self._fleet):
                self._events(pod).record(pod.metadata, "DoubtfulWish", remark, warning=True)

    def _take_unlinked(self, usual: Step, tracked: Tracked, key: str, idle: bool) -> None:
        target, pod = self._fleet.by_key.get(key), tracked.pod
        lost = outages.outage(tracked, target, self._clock, partial(self._advance, tracked))
        if not lost:
            return self._take(usual, tracked, idle)
        self._offering.withdraw(tracked.applicant)
        message = f"Target {key} is lost: {lost.cause}."
        match step := outages.step_in_outage(pod, tracked.delegate, usual, lost):
            case Step.AWAIT_TARGET:
                message += " The pod may have started there, so it waits."
                self._explain(tracked, message, idle, TARGET_LOST)
            case Step.MARK_UNREADY:
                status = mirror.unready(pod, message, self._now())
                self._writer.write(tracked, writes.status(pod, status))
            case Step.FAIL_OVER:
                self._warn(tracked, TARGET_LOST, f"{message} Evicting the pod.")
                request = writes.status(pod, mirror.evicted(pod, message, self._now()))
                # A new leader that has a link would leave the pod's version as it is.
                self._writer.write(tracked, replace(request, fenced=True))
            case _:
                self._take(step, tracked, idle)

    def _take(self, step: Step, tracked: Tracked, idle: bool) -> None:
        pod = tracked.pod
        match step:
            case Step.SCHEDULE:
                self._schedule(tracked, idle)
            case Step.ASK:
                self._ask(tracked)
            case Step.AWAIT_NODE:
                self._await_node(tracked, idle)
            case Step.BIND:
                self._bind(tracked)
            case Step.MIRROR:
                self._mirror(tracked, idle)
            case Step.UNPLACE:
                assert tracked.claim and tracked.delegate
                request = writes.unplace(pod, tracked.claim, tracked.delegate.attempt)
                self._writer.write(tracked, request)
            case Step.DELETE_DELEGATE:
                if self._delete_delegate(tracked):
                    self._advance(tracked)
            case Step.FREE:
                self._free(tracked)
            case Step.END:
                target = tracked.claim.target if tracked.claim else ""
                self._write_status(
                    tracked, mirror.ended(pod, tracked.delegate, target, self._now())
                )
            case Step.DROP_FINALIZER:
                self._writer.write(tracked, writes.drop_finalizer(pod))
            case Step.FINISH_DELETION:
                self._writer.write(tracked, writes.finish_deletion(pod))

    def _schedule(self, tracked: Tracked, idle: bool) -> None:
        pod, applicant = tracked.pod, tracked.applicant
        if (obstacle := self.supply.obstacle(pod.metadata)) is not None:
            return self._explain(tracked, obstacle, idle) if obstacle else None
        if not applicant.pick:
            if self.paused and self.paused(pod):
                return self._offering.withdraw(applicant)
            applicant.standing = None
        self._offer(tracked)
        if applicant.pick and applicant.pick.approved:
            if applicant.pick.link.direct:
                return self._direct.step(tracked, applicant.pick)
            choice, request = writes.record(pod, applicant.pick, applicant.decision)
            self._writer.write(
                tracked, request, partial(self._recorded, tracked, applicant.pick, choice)
            )
        elif applicant.message:
            self._explain(tracked, applicant.message, idle)

    def _await_node(self, tracked: Tracked, idle: bool) -> None:
        claim, delegate, applicant = tracked.claim, tracked.delegate, tracked.applicant
        assert claim and delegate
        link, standing = self._link(tracked), None
        if link:
            target, profile = self._fleet.by_key[claim.target], self._profile(tracked.pod)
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
        self._explain(tracked, message, idle, "HandedOver")

    def _explain(self, tracked: Tracked, message: str, idle: bool, claimed_as: str = "") -> None:
        # A claimed pod keeps the decision that led to its claim.
        decision = None if claimed_as else tracked.applicant.decision
        if request := writes.waiting(tracked.pod, message, self._now(), claimed_as, decision):
            if not idle:
                return self._when_idle(tracked)
            self._warn(tracked, claimed_as or "FailedScheduling", message)
            self._writer.write(tracked, request)

    def _recorded(self, tracked: Tracked, pick: Pick, choice: Choice, reply: Reply) -> None:
        if reply.code in (404, 409):
            # The pick stands for the pod's next version, if that still wants it.
            return
        wanted = tracked.applicant.pick is pick and not tracked.pod.deleting
        if reply.ok and wanted and pick.target.link is pick.link:
            tracked.void = ()
            self.roster.set_claim(tracked, choice)
            if not tracked.gang:
                return self._commit(tracked, pick)
            self._await_report(tracked)
            return self.gangs.of(tracked).ready(
                tracked, partial(self._proceed, tracked, pick, choice)
            )
        # No Commit will ever be sent for it.
        tracked.void = (*tracked.void[-8:], choice)
        reason = "the link was lost" if reply.ok else f"recording the choice: {reply.message}"
        self._offering.give_up_pick(tracked.applicant, Refusal(reason, Retry.POD_LATER))

    def _commit(self, tracked: Tracked, pick: Pick) -> None:
        self.supply.update(tracked.pod, pick.link)
        self._offering.commit(tracked.applicant, pick)
        self._await_report(tracked)

    def _proceed(self, tracked: Tracked, pick: Pick, choice: Choice, with_gang: bool) -> None:
        if tracked.claim is not choice:
            return
        if with_gang:
            tracked.told.stop_waiting()
            return self._commit(tracked, pick)
        # No Commit will ever be sent for it.
        tracked.void = (choice,)
        self.roster.set_claim(tracked, None)
        self._offering.withdraw(tracked.applicant)

    def _ask(self, tracked: Tracked) -> None:
        claim, link, meta = tracked.claim, self._link(tracked), tracked.pod.metadata
        if claim and link and not tracked.told.awaiting:
            inquiry = wire.Inquiry(
                attempt=tracked.attempt(claim.attempt),
                namespace=meta.namespace,
                pod_name=meta.name,
                session="" if tracked.pod.placed else claim.session,
            )
            link.send(wire.ProxyMessage(inquiry=inquiry))
            self._await_report(tracked)

    def _await_report(self, tracked: Tracked) -> None:
        def overdue() -> None:
            tracked.told.awaiting = None
            self._advance(tracked)

        tracked.told.awaiting = self._clock.after(ASK_AGAIN_SECONDS, overdue)

    def _bind(self, tracked: Tracked) -> None:
        pod, claim, delegate = tracked.pod, tracked.claim, tracked.delegate
        assert claim and delegate
        if not tracked.applicant.committed:
            self._offering.withdraw(tracked.applicant)
        placed_on = f"{claim.target.rpartition('/')[2]}/{delegate.node}"
        if pod.view.spec.node_name:
            request = writes.mark_placed(pod, placed_on)
        else:
            pick = tracked.applicant.pick
            cycle = (
                pick.cycle if pick else Cycle(tracked.uid, Template(pod.view), place=claim.target)
            )
            cycle.manifest = writes.binding(pod, virtual_node_name(claim.target), placed_on)
            verdict = self._profile(pod).plugins.bind(cycle)
            if isinstance(verdict, Refusal):
                self._warn(tracked, "FailedBinding", verdict.reason)
                tracked.failures += 1
                return self._writer.pause(tracked, backoff(tracked.failures))
            request = verdict

        def done(reply: Reply) -> None:
            if reply.ok:
                self._events(pod).record(pod.metadata, "Scheduled", f"Placed on {placed_on}")
                _log(tracked, f"placed on {placed_on}")

        self._writer.write(tracked, request, done)

    def _mirror(self, tracked: Tracked, idle: bool) -> None:
        pod, claim, delegate = tracked.pod, tracked.claim, tracked.delegate
        assert claim and delegate
        if tracked.mirrored == (pod.metadata.version, delegate):
            return
        status = mirror.mirrored(pod, delegate, claim.target, self._now())
        if status != pod.view.status or (idle and pod.has_finalizer and not pod.deleting):
            self._write_status(tracked, status)
        elif pod.has_finalizer and not pod.deleting:
            # The kubelet's first report will most likely come sooner, and save this write.
            self._when_idle(tracked)

    def _write_status(self, tracked: Tracked, status: PodStatus) -> None:
        delegate = tracked.delegate

        def done(reply: Reply) -> None:
            if delegate and reply.ok:
                tracked.mirrored = (tracked.patched, delegate)
            elif delegate and reply.code in (400, 413, 422) and tracked.delegate is delegate:
                # The phase must get through, whatever else the source finds invalid.
                bare = mirror.phase_only(tracked.pod.view.status, delegate.status)
                tracked.delegate = replace(delegate, status=bare)

        self._writer.write(tracked, writes.status(tracked.pod, status), done)

    def _settle(self, tracked: Tracked, idle: bool) -> None:
        pod, delegate = tracked.pod, tracked.delegate
        if not (delegate and delegate.exists and delegate.unsettled) or tracked.told.settle:
            return
        if (pod.placed or pod.finished) and (link := self._link(tracked)):
            if idle or delegate.deleting:
                tracked.told.settle = True
                attempt = tracked.attempt(delegate.attempt)
                link.send(wire.ProxyMessage(settle=attempt))
            else:
                self._when_idle(tracked)

    def _delete_delegate(self, tracked: Tracked) -> bool:
        if not tracked.delegate or not (link := self._link(tracked)):
            return False
        tracked.told.deletion = wire.Deletion(
            attempt=tracked.attempt(tracked.delegate.attempt),
            grace_seconds=tracked.pod.grace_seconds,
        )
        link.send(wire.ProxyMessage(deletion=tracked.told.deletion))
        return True

    def _free(self, tracked: Tracked) -> None:
        claim, delegate, applicant = tracked.claim, tracked.delegate, tracked.applicant
        assert claim and delegate
        tracked.void = (tracked.pod.choice or claim,)
        self.roster.set_claim(tracked, None)
        if delegate.absence:
            if applicant.pick:
                self._warn(
                    tracked, "FailedScheduling", f"{claim.target}: {delegate.absence.reason}"
                )
            self._offering.give_up_pick(applicant, delegate.absence)
            return self._advance(tracked)
        if not delegate.node and applicant.pick and not applicant.pick.committed:
            return self._advance(tracked)
        self._offering.withdraw(applicant)
        if delegate.node:
            rejection = f"{claim.target}/{delegate.node}: {delegate.status.message}"
            self._warn(tracked, "DelegateRejected", rejection)
        applicant.avoid_nodes = (*applicant.avoid_nodes, delegate.node)[-_AVOIDED_NODES:]
        tracked.rejections += 1
        self._writer.pause(tracked, backoff(tracked.rejections, first=0.1))

    def _clear_away(self, tracked: Tracked) -> None:
        """The pod is gone. It is kept in mind until its delegate is, or the link drops."""
        delegate = tracked.delegate
        if delegate and not delegate.absence and tracked.told.deletion is None:
            self._delete_delegate(tracked)
        if not self._link(tracked) or (delegate and not delegate.exists):
            self._backlog.discard(tracked)
            if tracked.uid in self.roster.pods:
                _log(tracked, f"deleted, in phase {tracked.pod.view.status.phase}")
            self.roster.drop(tracked)
        elif not delegate:
            self._ask(tracked)

    def _when_idle(self, tracked: Tracked) -> None:
        self._backlog.add(tracked, partial(self._advance, tracked, True))

    def _link(self, tracked: Tracked) -> Link | None:
        """The link to the cluster that has a claim on the pod. No other's word counts."""
        claim = tracked.claim
        target = self._fleet.by_key.get(claim.target) if claim else None
        if not (claim and target and target.link and target.serves(tracked.pod.metadata.namespace)):
            return None
        return target.link if claim.ledger in ("", target.link.welcome.ledger) else None

    def _profile(self, pod: SourcePod) -> ProxyProfile:
        return self._profiles[pod.view.spec.scheduler_name]

    def _events(self, pod: SourcePod) -> EventRecorder:
        return self._profile(pod).plugins.handle.events

    def _warn(self, tracked: Tracked, reason: str, message: str) -> None:
        self._events(tracked.pod).record(tracked.pod.metadata, reason, message, warning=True)
        if tracked.warned != (said := hash((reason, gist(message)))):
            tracked.warned = said
            _log(tracked, f"{reason}: {message[:_LOGGED_LENGTH]}")

    def _now(self) -> str:
        return timestamp(self._clock.wall())


def _log(tracked: Tracked, text: str, level: int = logging.INFO) -> None:
    if log.isEnabledFor(level):
        meta, target = tracked.pod.metadata, tracked.claim and tracked.claim.target
        keys = {"pod_uid": meta.uid, "pod": f"{meta.namespace}/{meta.name}", "target": target}
        log.log(level, "%s", text, extra=keys)
