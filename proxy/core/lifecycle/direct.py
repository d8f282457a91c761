"""Binds a pod straight to a real node of the source, for a `self` target.

It records no choice. The Binding names the pod's version, as the record of any other choice does,
so of the two at most one lands.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from berth.clock import Clock
from berth.framework.verdicts import Refusal, Retry
from berth.kube.calls import Reply
from berth.link.refusals import from_wire
from berth.link.v1 import link_pb2 as wire
from proxy.core.gangs.register import Gangs
from proxy.core.lifecycle import requests
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.lifecycle.writer import Writer
from proxy.core.offering.desk import Offering
from proxy.core.offering.rounds import Pick
from proxy.core.targets.fleet import Target, key_of_node

# No Binding is sent later than this after the Commit, so it lands while the node is charged.
BIND_SECONDS = 10.0
_NODE_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


class DirectBinder:
    def __init__(
        self,
        clock: Clock,
        offering: Offering,
        gangs: Gangs,
        writer: Writer,
        advance: Callable[[Tracked], None],
    ) -> None:
        self._clock = clock
        self._offering = offering
        self._gangs = gangs
        self._writer = writer
        self._advance = advance

    def step(self, tracked: Tracked, pick: Pick) -> None:
        pod = tracked.pod
        if not pick.target.is_self:
            self._give_up(tracked, pick, Refusal("it is no longer `self`", Retry.POD_LATER))
        elif request := requests.make_ordinary(pod):
            self._writer.write(tracked, request)
        elif pick.node:
            self._bind(tracked, pick)
        elif tracked.gang and not pick.committed:
            self._gangs.of(tracked).ready(tracked, partial(self._commit, tracked, pick))
        elif not pick.committed:
            self._commit(tracked, pick, True)

    def cleared(self, tracked: Tracked, target: Target, clearance: wire.Clearance) -> None:
        pick, node = tracked.applicant.pick, clearance.node
        if not (pick and pick.link.direct and pick.committed) or pick.node:
            return
        if pick.link is not target.link or pick.attempt != clearance.attempt:
            return
        if not node:
            self._give_up(tracked, pick, from_wire(clearance.refusal))
        elif key_of_node(node) is not None or not _NODE_NAME.fullmatch(node):
            reason = f"node {node[:80]!r} has no valid name, or one like a virtual node's"
            self._give_up(tracked, pick, Refusal(reason, Retry.TEMPLATE_LATER))
        else:
            pick.node = node
            self._advance(tracked)

    def _commit(self, tracked: Tracked, pick: Pick, allowed: bool) -> None:
        if not allowed:
            return self._offering.withdraw(tracked.applicant)
        self._offering.commit(tracked.applicant, pick)
        late = Refusal(f"the pod was not bound within {BIND_SECONDS:g}s", Retry.POD_LATER)
        pick.deadline = self._clock.now() + BIND_SECONDS
        self._clock.after(BIND_SECONDS, partial(self._give_up, tracked, pick, late))

    def _bind(self, tracked: Tracked, pick: Pick) -> None:
        pod, applicant = tracked.pod, tracked.applicant
        if self._clock.now() >= pick.deadline:
            return
        assert applicant.group
        plugins, placed_on = applicant.group.profile.plugins, f"{pick.target.name}/{pick.node}"
        pick.cycle.manifest = requests.direct_binding(pod, pick, placed_on, applicant.decision)
        request = plugins.bind(pick.cycle)
        if isinstance(request, Refusal):
            return self._give_up(tracked, pick, replace(request, retry=Retry.POD_LATER))
        earlier, pick.binding_version = pick.binding_version, pod.metadata.version

        def done(reply: Reply) -> None:
            pick.bound = reply.ok
            if reply.ok:
                plugins.handle.events.record(pod.metadata, "Scheduled", f"Placed on {placed_on}")
            elif reply.changed_nothing and reply.code not in (404, 409):
                pick.binding_version = earlier
                if applicant.pick is pick:
                    refusal = Refusal(f"binding the pod: {reply.message}", Retry.POD_LATER)
                    self._offering.give_up_pick(applicant, refusal)

        self._writer.write(tracked, replace(request, fenced=True), done)

    def _give_up(self, tracked: Tracked, pick: Pick, refusal: Refusal) -> None:
        if tracked.applicant.pick is pick and not pick.bound:
            self._offering.give_up_pick(tracked.applicant, refusal)
            self._advance(tracked)
