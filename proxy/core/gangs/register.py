"""Which pods form which gang."""

import itertools
from collections.abc import Callable

from berth.api.wishes import gang_wish
from berth.clock import Clock
from berth.link.v1 import link_pb2 as wire
from proxy.core.gangs.gang import Gang, Surroundings
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.offering.desk import Offering
from proxy.core.targets.fleet import Fleet, Target


class Gangs:
    def __init__(
        self, clock: Clock, fleet: Fleet, offering: Offering, advance: Callable[[Tracked], None]
    ) -> None:
        # By namespace and name.
        self.by_name: dict[tuple[str, str], Gang] = {}
        self._around = Surroundings(clock, fleet, offering, advance, itertools.count(1), {})

    def of(self, member: Tracked) -> Gang:
        assert member.gang
        return self.by_name[member.pod.metadata.namespace, member.gang.name]

    def update(self, tracked: Tracked) -> None:
        """For each pod that has changed or gone."""
        meta = tracked.pod.metadata
        wish = None if tracked.removed else gang_wish(meta.annotations)
        if wish == tracked.gang:
            return
        if tracked.gang:
            # A pick that was made for a gang is never used without it.
            if not tracked.applicant.committed:
                self._around.offering.withdraw(tracked.applicant)
            gang = self.of(tracked)
            del gang.members[tracked]
            gang.changed()
            if not gang.members:
                del self.by_name[meta.namespace, tracked.gang.name]
        tracked.gang = wish
        if wish:
            if (meta.namespace, wish.name) not in self.by_name:
                self.by_name[meta.namespace, wish.name] = Gang(wish.name, self._around)
            self.of(tracked).members[tracked] = None
            self.of(tracked).changed()

    def answered(self, target: Target, answer: wire.GangAnswer) -> None:
        if gang := self._around.searches.get(answer.gang):
            gang.answered(target, answer)

    def room(self, target: Target, search_id: int) -> None:
        if gang := self._around.searches.get(search_id):
            gang.room(target)
