"""Finds nodes for all members of a gang, or for none."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from berth.framework.listers import Change
from berth.framework.verdicts import Refusal
from candidate.core.delegates.manifest import Identity
from candidate.core.gangs.earmarks import Earmark
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.reserving.admission import Admitted
from candidate.core.reserving.fitting import Fitter, NoPlace, Terms
from candidate.core.reserving.reserved import Reserved
from candidate.core.sources.holdings import Holdings


class Member(NamedTuple):
    identity: Identity
    admitted: Admitted
    avoid: Sequence[str]


class GangFitter:
    def __init__(self, snapshot: Snapshot, fitter: Fitter, holdings: Holdings) -> None:
        self._snapshot = snapshot
        self._fitter = fitter
        self._holdings = holdings

    def reserve(self, members: Sequence[Member], terms: Terms) -> list[Reserved] | Refusal:
        """In the members' order. After a refusal nothing has changed."""
        with self._snapshot.unannounced():
            outcome = self._search(members, terms)
        if not isinstance(outcome, Refusal):
            self._snapshot.on_change(Change.POD_ADDED)
        return outcome

    def nodes_for(self, members: Sequence[Member], terms: Terms) -> set[str]:
        """Those that it would get now, or none. Changes nothing."""
        asked: Counter[str] = Counter()
        for member in members:
            asked.update(member.admitted.occupant.footprint.requests)
        if any(n > self._snapshot.free(r).clip(0).sum(dtype=float) for r, n in asked.items()):
            return set()
        with self._snapshot.unannounced():
            outcome = self._search(members, terms)
            held = [] if isinstance(outcome, Refusal) else outcome
            for reserved in held:
                reserved.give_up()
        return {reserved.cycle.place for reserved in held}

    def earmark(
        self, members: Sequence[Member], overtakers: Mapping[str, Hashable], quota_scope: str
    ) -> Earmark | None:
        """None unless the gang would fit but for the overtakers. Changes nothing.

        They are given by UID, each with what holds its part of the quota.
        """
        terms = Terms(gang=True, privileged=True)
        priority = min(member.admitted.occupant.priority for member in members)
        with self._snapshot.unannounced(), self._snapshot.without_pods(overtakers):
            if nodes := self.nodes_for(members, terms):
                return Earmark(nodes, priority)
            with self._holdings.without(overtakers.values()):
                nodes = self.nodes_for(members, terms)
        return Earmark(nodes, priority, quota_scope) if nodes else None

    def _search(self, members: Sequence[Member], terms: Terms) -> list[Reserved] | Refusal:
        totals, _ = self._snapshot.totals()

        def share(index: int) -> float:
            requests = members[index].admitted.occupant.footprint.requests.items()
            return max((n / totals.get(r, 1) for r, n in requests if r != "pods"), default=0)

        order = sorted(range(len(members)), key=share, reverse=True)
        held: dict[int, Reserved] = {}
        failed = self._fill(members, order, terms, held)
        if failed and held and len({member.admitted for member in members}) > 1:
            # One may need another beside it, or a node that a less choosy one has taken.
            failed = self._fill(members, list(failed), terms, held)
            if failed:
                order.sort(key=lambda index: index not in failed)
                _give_up(held)
                failed = self._fill(members, order, terms, held)
        if not failed:
            return [held[index] for index in range(len(members))]
        _give_up(held)
        index, refusal = next(iter(failed.items()))
        fit = f"{len(members) - len(failed)} of {len(members)} members fit"
        name = members[index].identity.pod_name
        return replace(refusal, reason=f"{fit}, and not {name}: {refusal.reason}")

    def _fill(
        self, members: Sequence[Member], order: list[int], terms: Terms, held: dict[int, Reserved]
    ) -> dict[int, Refusal]:
        failed: dict[int, Refusal] = {}
        hopeless: dict[Admitted, Refusal] = {}
        for index in order:
            identity, admitted, avoid = members[index]
            if admitted not in hopeless:
                outcome = self._fitter.reserve(identity, admitted, terms, avoid)
                if not isinstance(outcome, NoPlace):
                    held[index] = outcome
                    continue
                hopeless[admitted] = outcome.refusal
            failed[index] = hopeless[admitted]
        return failed


def _give_up(held: dict[int, Reserved]) -> None:
    while held:
        held.popitem()[1].give_up()
