"""Joins what the proxy and the candidates made of each attempt, within a budget."""

from functools import partial
from typing import Literal

from berth.api.scenarios.results import NodeResults
from berth.framework.profile import Ranking
from berthctl.scenario.recording import Recorder
from berthctl.simulation.target import Candidate
from berthctl.simulation.world import World
from candidate.core.delegates.manifest import Identity
from candidate.core.reserving.admission import Admitted
from candidate.core.reserving.tracing import trace_nodes
from proxy.core.offering.applicant import Applicant
from proxy.core.offering.group import Group
from proxy.core.offering.rounds import Round
from proxy.core.scenarios.tracing import trace_targets
from proxy.core.targets.fleet import Target

Detail = Literal["auto", "nodes", "targets", "none"]
# How many rows of verdicts and scores are kept: of nodes, and of targets.
_BUDGETS: dict[Detail, tuple[int, int]] = {
    "auto": (100_000, 100_000),
    "nodes": (2_000_000, 2_000_000),
    "targets": (0, 2_000_000),
    "none": (0, 0),
}


class Attempts:
    def __init__(self, world: World, recorder: Recorder, detail: Detail) -> None:
        self._world = world
        self._recorder = recorder
        self._detail = detail
        self._nodes_left, self._targets_left = _BUDGETS[detail]
        # By pod and attempt, then by target. An answer may come after the choice.
        self._judged: dict[tuple[str, int], dict[str, NodeResults]] = {}
        self._last: dict[str, int] = {}
        if self._targets_left:
            world.proxy.core.offering.on_decided = self._decided
        if self._nodes_left:
            world.on_candidate = self._attend

    def _attend(self, candidate: Candidate) -> None:
        candidate.core.fitter.on_judged = partial(self._on_judged, candidate)

    def _on_judged(
        self, candidate: Candidate, who: Identity, admitted: Admitted, ranking: Ranking | None
    ) -> None:
        if self._nodes_left <= 0 and (who.uid, who.attempt) not in self._judged:
            candidate.core.fitter.on_judged = None
            return self._note_cut("nodes")
        results = trace_nodes(candidate.core.snapshot, admitted, ranking)
        self._nodes_left -= len(results.all_candidate_nodes)
        by_target = self._judged.setdefault((who.uid, who.attempt), {})
        by_target[who.link.route.partition("/")[2]] = results

    def _decided(
        self, applicant: Applicant, round_: Round, group: Group, chosen: Target | None
    ) -> None:
        uid, core = applicant.pod.metadata.uid, self._world.proxy.core
        if self._last.get(uid) == applicant.attempt and not chosen:
            return
        if self._targets_left <= 0:
            core.offering.on_decided = None
            return self._note_cut("targets")
        self._last[uid] = applicant.attempt
        attempt = trace_targets(core.fleet, round_, group, chosen)
        self._targets_left -= len(attempt.all_candidate_nodes)
        attempt.time = round(self._world.clock.now(), 6)
        attempt.targets = self._judged.setdefault((uid, applicant.attempt), {})
        self._recorder.attempted(uid, attempt)

    def _note_cut(self, rows: str) -> None:
        hint = f"; --detail {rows} keeps more" if self._detail == "auto" else ""
        self._recorder.note(f"Only the first attempts have verdicts and scores for {rows}{hint}")
