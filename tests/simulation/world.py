"""One schedule: a source, two targets (it may be one), a storm of faults, and the calm after."""

import logging
import traceback
from collections import Counter
from typing import NamedTuple

from tests.simulation.clusters import HOME, Cluster, TargetCluster
from tests.simulation.daemons import CandidateTerm, ProxyTerm
from tests.simulation.faults import Faults
from tests.simulation.gangs import GangPromises
from tests.simulation.leftovers import leftovers
from tests.simulation.outages import Outages
from tests.simulation.people import Owners, Users
from tests.simulation.promises import Promises
from tests.simulation.terms import Seat
from tests.simulation.timeline import Timeline, ViolationError

# Less than the proxy's sweep, which would cover up a lost wake-up.
RECOVERY_SECONDS = 200.0


class Outcome(NamedTuple):
    seed: int
    events: int
    faults: Counter
    # Both empty if every promise was kept.
    kind: str
    violation: str
    trace: list[str] | None


class World:
    def __init__(self, timeline, targets=("east", "west"), *, gangs=False, scripted=False):
        self.timeline = timeline
        self.faults = Faults(self, scripted)
        self.promises = Promises(self)
        self.gangs = GangPromises(self)
        self.outages = Outages(self)
        self.source = TargetCluster(self, HOME) if HOME in targets else Cluster(timeline, "source")
        self.source.pods.observers.append(self.promises.source_changed)
        self.source.pods.observers.append(self.gangs.source_changed)
        self.targets = {
            name: self.source if name == HOME else TargetCluster(self, name) for name in targets
        }
        self.proxy = Seat(self, "proxy", self.source, ProxyTerm)
        self.candidates = {}
        for name, cluster in self.targets.items():
            timeline.note(name, cluster.sizes, cluster.target_spec, cluster.source_spec)
            if name != HOME:
                cluster.pods.observers.append(self.promises.target_changed)
            self.candidates[name] = Seat(self, f"candidate-{name}", cluster, CandidateTerm)
        if not scripted:
            self.users, self.owners = Users(self, gangs), Owners(self)

    def run(self):
        self._recover()
        self.timeline.disturb(0, self.users.delete_all)
        self._recover()

    def _recover(self):
        timeline = self.timeline
        while True:
            timeline.run_until(max(timeline.calm_at, timeline.now) + 2)
            if timeline.now < timeline.calm_at + 2:
                continue
            if not (leftover := next(leftovers(self), None)):
                return
            if timeline.now > timeline.calm_at + RECOVERY_SECONDS:
                raise ViolationError(*leftover)


def simulate(seed, tracing=False):
    timeline = Timeline(seed, tracing)
    kind = violation = ""
    logging.disable(logging.WARNING)
    try:
        World(
            timeline, ("east", HOME if seed % 16 in (0, 8, 14) else "west"), gangs=seed % 4 == 2
        ).run()
    except ViolationError as error:
        kind, violation = error.kind, str(error)
    except Exception:
        kind, violation = "exception", traceback.format_exc()
    finally:
        logging.disable(logging.NOTSET)
    if kind:
        timeline.note("VIOLATION", violation)
    return Outcome(seed, timeline.events, timeline.faults, kind, violation, timeline.trace)
