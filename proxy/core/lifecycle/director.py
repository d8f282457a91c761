"""Takes in what is heard of each pod, and has its next step carried out."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from berth.clock import Clock
from berth.kube.backlog import Backlog
from berth.kube.calls import Api
from berth.kube.objects import Meta
from berth.link.v1 import link_pb2 as wire
from proxy.core.following.supply import Supply
from proxy.core.gangs.register import Gangs
from proxy.core.lifecycle import outages, requests, statuses
from proxy.core.lifecycle.claims import Claims
from proxy.core.lifecycle.mirroring import Mirroring
from proxy.core.lifecycle.placing import Placing
from proxy.core.lifecycle.steps import TARGET_LOST, Delegate, Step, next_step
from proxy.core.lifecycle.telling import Teller, log_step
from proxy.core.lifecycle.tracking import Roster, Told, Tracked
from proxy.core.lifecycle.turns import Turns
from proxy.core.lifecycle.writer import Writer
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.desk import Offering
from proxy.core.offering.group import ProxyProfile
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import Fleet, Link, Target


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
        self.supply = Supply(clock, api, lambda uid: self._advance(self.roster.pods[uid]))
        self.gangs = Gangs(clock, fleet, offering, self._advance)
        self._clock = clock
        self._turns = Turns(clock, self._advance)
        self._writer = Writer(clock, api, self._advance)
        self._teller = Teller(clock, backlog, self._writer, profiles, self._advance)
        self._claims = Claims(clock, fleet, self._teller, self._advance)
        self._mirroring = Mirroring(self._writer, self._teller)
        self.placing = Placing(
            clock,
            fleet,
            offering,
            self.roster,
            self.supply,
            self.gangs,
            self._claims,
            self._writer,
            self._teller,
            self._advance,
        )
        self._backlog = backlog
        self._fleet = fleet
        self._offering = offering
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
        self._advance(tracked, idle=True)

    def reported(self, target: Target, report: wire.Report) -> bool:
        """False if no pod here has a claim on that attempt."""
        tracked = self._note(target, report)
        if tracked:
            self._advance(tracked)
        return tracked is not None

    def cleared(self, target: Target, clearance: wire.Clearance) -> None:
        if tracked := self.roster.pods.get(clearance.attempt.pod_uid):
            self.placing.direct.cleared(tracked, target, clearance)

    def won_by(self, target: Target, attempt: wire.Attempt) -> Meta | None:
        tracked = self.roster.pods.get(attempt.pod_uid)
        if not tracked or not tracked.claim or not self._claims.link(tracked):
            return None
        return tracked.pod.metadata if tracked.claim.target == target.key else None

    def link_opened(self, target: Target, inventory: list[wire.Report]) -> list[wire.Report]:
        """Returns the reports on which no pod has a claim."""
        claimed = self.roster.claimed_by(target.key)
        for tracked in claimed:
            tracked.told.stop_waiting()
            tracked.told = Told()
            if self._claims.link(tracked):
                tracked.unlinked_at = None
                tracked.outage_alarm.stop()
            if tracked.delegate and tracked.delegate.exists:
                tracked.delegate = None
        unclaimed = [report for report in inventory if not self._note(target, report)]
        # This cannot wait for a turn: the originals must precede the message Following.
        for tracked in claimed:
            if not tracked.removed:
                self._supply_for(tracked)
        self._turns.advance_all(claimed)
        return unclaimed

    def review(self, target: Target) -> None:
        """The link is lost, or the Target edited."""
        claimed = self.roster.claimed_by(target.key)
        self._turns.advance_all(tracked for tracked in claimed if not self._claims.link(tracked))

    def _note(self, target: Target, report: wire.Report) -> Tracked | None:
        tracked = self.roster.pods.get(report.attempt.pod_uid)
        gone = report.state == wire.DELEGATE_STATE_GONE
        if gone and tracked and target.link and tracked.gave_up(target.key, report.attempt.number):
            # The first Deletion was lost, and to a live read the choice may still stand.
            target.link.send(wire.ProxyMessage(deletion=wire.Deletion(attempt=report.attempt)))
        if not tracked or not (claim := tracked.claim) or not self._claims.link(tracked):
            return None
        if claim.target != target.key or claim.attempt not in (0, report.attempt.number):
            return None
        if delegate := Delegate.reported(report):
            tracked.delegate = delegate
            tracked.told.stop_waiting()
        return tracked

    def _advance(self, tracked: Tracked, idle: bool = False) -> None:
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
            log_step(tracked, step.name, logging.DEBUG)
        if pod.placed:
            self._offering.bound(tracked.applicant)
        elif pod.deleting or pod.finished:
            self._offering.withdraw(tracked.applicant)
        self._claims.settle(tracked, idle)
        if tracked.claim and not self._claims.link(tracked):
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
            self._writer.write(tracked, requests.drop_finalizer(pod))

    def _follow(self, tracked: Tracked) -> None:
        if not tracked.claim and tracked.pod.placed and not tracked.recorded_claim():
            # It is on a real node, so nothing is copied for it.
            return
        link, delegate = self._supply_for(tracked), tracked.delegate
        if link and delegate:
            wake = partial(self._advance, tracked)
            tracked.amending.review(tracked.pod, delegate, link, self._clock, wake)

    def _supply_for(self, tracked: Tracked) -> Link | None:
        """Returns the link that has its delegate, or has been told to create it."""
        link, delegate, pick = self._claims.link(tracked), tracked.delegate, tracked.applicant.pick
        exists = delegate is not None and delegate.exists
        committed = not delegate and pick is not None and pick.committed and pick.link is link
        link = link if exists or committed else None
        self.supply.update(tracked.pod, link)
        return link

    def _take_unlinked(self, usual: Step, tracked: Tracked, key: str, idle: bool) -> None:
        target, pod = self._fleet.by_key.get(key), tracked.pod
        # The alarms of all the target's pods ring together.
        again = partial(self._turns.advance_soon, tracked)
        lost = outages.outage(tracked, target, self._clock, again)
        if not lost:
            return self._take(usual, tracked, idle)
        self._offering.withdraw(tracked.applicant)
        message = f"Target {key} is lost: {lost.cause}."
        match step := outages.step_in_outage(pod, tracked.delegate, usual, lost):
            case Step.AWAIT_TARGET:
                message += " The pod may have started there, so it waits."
                self._teller.explain(tracked, message, idle, TARGET_LOST)
            case Step.MARK_UNREADY:
                status = statuses.unready(pod, message, self._teller.now())
                self._writer.write(tracked, requests.status(pod, status))
            case Step.FAIL_OVER:
                self._teller.warn(tracked, TARGET_LOST, f"{message} Evicting the pod.")
                request = requests.status(pod, statuses.evicted(pod, message, self._teller.now()))
                # A new leader that has a link would leave the pod's version as it is.
                self._writer.write(tracked, replace(request, fenced=True))
            case _:
                self._take(step, tracked, idle)

    def _take(self, step: Step, tracked: Tracked, idle: bool) -> None:
        pod = tracked.pod
        match step:
            case Step.SCHEDULE:
                self.placing.schedule(tracked, idle)
            case Step.ASK:
                self._claims.ask(tracked)
            case Step.AWAIT_NODE:
                self.placing.await_node(tracked, idle)
            case Step.BIND:
                self.placing.bind(tracked)
            case Step.MIRROR:
                self._mirroring.mirror(tracked, idle)
            case Step.UNPLACE:
                assert tracked.claim and tracked.delegate
                request = requests.unplace(pod, tracked.claim, tracked.delegate.attempt)
                self._writer.write(tracked, request)
            case Step.DELETE_DELEGATE:
                if self._claims.delete_delegate(tracked):
                    self._advance(tracked)
            case Step.FREE:
                self.placing.free(tracked)
            case Step.END:
                target = tracked.claim.target if tracked.claim else ""
                self._mirroring.write_status(
                    tracked, statuses.ended(pod, tracked.delegate, target, self._teller.now())
                )
            case Step.DROP_FINALIZER:
                self._writer.write(tracked, requests.drop_finalizer(pod))
            case Step.FINISH_DELETION:
                self._writer.write(tracked, requests.finish_deletion(pod))

    def _clear_away(self, tracked: Tracked) -> None:
        """The pod is gone. It is kept in mind until its delegate is, or the link drops."""
        delegate = tracked.delegate
        if delegate and not delegate.absence and tracked.told.deletion is None:
            self._claims.delete_delegate(tracked)
        if not self._claims.link(tracked) or (delegate and not delegate.exists):
            self._backlog.discard(tracked)
            if tracked.uid in self.roster.pods:
                log_step(tracked, f"deleted, in phase {tracked.pod.view.status.phase}")
            self.roster.drop(tracked)
        elif not delegate:
            self._claims.ask(tracked)
