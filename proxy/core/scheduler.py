"""The proxy as its links see it: routes what each candidate says."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from berth.api.names import PROXY_SCHEDULER
from berth.api.shares import WHOLE, Share
from berth.clock import Clock
from berth.framework.assembly import ProfilePlan
from berth.framework.permits import WaitingRoom
from berth.framework.plugin import Handle
from berth.kube.backlog import Backlog
from berth.kube.calls import Api
from berth.kube.events import EventRecorder
from berth.link.v1 import link_pb2 as wire
from berth.settings.waits import Wait
from proxy.core.following.warnings import Warnings
from proxy.core.lifecycle.director import Lifecycle
from proxy.core.lifecycle.strays import Strays
from proxy.core.offering.desk import Offering
from proxy.core.offering.group import ProxyProfile
from proxy.core.targets.fleet import CONNECTING, Fleet, Link, Target
from proxy.core.targets.squatters import Squatters

# With more pods than this in flight, chores wait.
_QUIET_PODS = 4
_MAX_CAPACITY_BYTES = 65_536


@dataclass(frozen=True)
class Settings:
    cluster_name: str
    namespace: str
    plans: Sequence[ProfilePlan]
    # By profile name.
    filter_waits: Mapping[str, Wait]
    backoff_range: tuple[float, float]
    scenarios: bool = False
    lease: str = PROXY_SCHEDULER
    share: Share = WHOLE


class ProxyScheduler:
    def __init__(self, settings: Settings, clock: Clock, api: Api) -> None:
        self.share = settings.share
        self.fleet = Fleet()
        backlog = Backlog(clock, api)
        waiting = WaitingRoom(clock)
        profiles = {}
        for plan in settings.plans:
            handle = Handle(self.fleet, api, EventRecorder(plan.name, clock, api, backlog), waiting)
            args: Any = plan.args["Proxy"]
            wait = settings.filter_waits[plan.name]
            profiles[plan.name] = ProxyProfile(
                plan.build(handle), wait, args.grace_duration_seconds
            )
        self.offering = Offering(clock, self.fleet, profiles, settings.backoff_range)
        backlog.busy = lambda: self.pods_in_hand() > _QUIET_PODS
        self.pods = Lifecycle(clock, api, backlog, self.fleet, self.offering, profiles)
        self.fleet.on_edit = self.pods.review
        self.squatters = Squatters(clock, api)
        self._strays = Strays(clock, api)
        self._warnings = Warnings(clock, api, backlog, self.pods.supply, self.pods.won_by)
        self._clock = clock
        self._api = api
        self.for_scenarios: Callable[[Target, wire.CandidateMessage], None] = lambda *_: None

    def pods_in_hand(self) -> int:
        return self.offering.in_flight

    def pending_calls(self) -> int:
        return self._api.pending

    def link_opened(self, target: Target, link: Link, inventory: list[wire.Report]) -> None:
        target.link, target.lost_since, link.direct = link, None, target.binds_directly(link)
        for report in self.pods.link_opened(target, inventory):
            self._strays.check(target, report)
        if link.welcome.follows:
            link.send(wire.ProxyMessage(following=wire.Following()))
        self.fleet.changed()

    def link_failed(self, target: Target, problem: str) -> None:
        was_open, target.link = target.link is not None, None
        first_word = target.link_problem == CONNECTING
        if problem != CONNECTING:
            target.lost_since = target.lost_since or self._clock.wall()
        if was_open or problem != target.link_problem:
            target.link_problem = problem
            self.fleet.changed()
        if was_open:
            self.offering.link_lost(target)
        if was_open or first_word:
            self.pods.review(target)

    def receive(self, target: Target, message: wire.CandidateMessage) -> None:
        match message.WhichOneof("kind"):
            case "answer":
                self.offering.answered(target, message.answer)
            case "room":
                self.offering.room(target, message.room)
            case "clearance":
                self.pods.cleared(target, message.clearance)
            case "gang_answer":
                self.pods.gangs.answered(target, message.gang_answer)
            case "gang_room":
                self.pods.gangs.room(target, message.gang_room)
            case "report":
                if not self.pods.reported(target, message.report):
                    self._strays.check(target, message.report)
            case "notice":
                self._warnings.relay(target, message.notice)
            case "caught_up" | "trace":
                self.for_scenarios(target, message)
            case "capacity" if message.capacity.ByteSize() <= _MAX_CAPACITY_BYTES:
                target.capacity = wire.Capacity.FromString(message.capacity.SerializeToString())
