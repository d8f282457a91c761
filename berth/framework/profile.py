"""Runs one profile's plugins through the extension points.

A plugin that raises, or returns what it may not, fails the pod's attempt and nothing else: the
method then returns a Refusal that names it.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from berth.framework.listers import Change
from berth.framework.plugin import Cycle, Handle, Template, Trial
from berth.framework.verdicts import (
    SKIP,
    Handover,
    Hold,
    Mask,
    Preference,
    Refusal,
    Retry,
    Scores,
    Veto,
)
from berth.kube.calls import Request
from berth.kube.objects import Pod

log = logging.getLogger(__name__)

# Fewer rows than this are always scored in full.
_LEAST_SAMPLE = 100


class Filtered(NamedTuple):
    feasible: Mask
    # Each plugin that had vetoes, in order, with them.
    vetoes: list[tuple[Any, list[Veto]]]
    # The one with the worst prospect.
    handover: Handover | None
    # With the name of each one's plugin.
    preferences: tuple[tuple[str, Preference], ...] = ()

    def causes(self, considered: Mask) -> list[Veto]:
        """Why rows failed. As in kube-scheduler, only the first plugin against a row is heard."""
        remaining = considered.copy()
        causes = []
        for _, vetoes in self.vetoes:
            causes += [veto._replace(rows=veto.rows & remaining) for veto in vetoes]
            for veto in vetoes:
                remaining &= ~veto.rows
        return [cause for cause in causes if cause.rows.any()]

    def hopeful(self, considered: Mask) -> Mask:
        rows = considered.copy()
        for _, vetoes in self.vetoes:
            for veto in vetoes:
                if not veto.preemptible:
                    rows &= ~veto.rows
        return rows

    def wakes_on(self, considered: Mask) -> frozenset[Change]:
        objecting = (
            p for p, vetoes in self.vetoes if any(v.rows[considered].any() for v in vetoes)
        )
        return frozenset({Change.NODE}).union(*(plugin.wakes_on for plugin in objecting))


class Ranking(NamedTuple):
    # Per row, for the choice among them. Rows that are not feasible have -inf.
    totals: Scores
    # By plugin name, before normalising.
    raw: dict[str, Scores | float]
    # By plugin name, what went into the totals.
    weighted: dict[str, Scores | float]
    best: float

    def points(self, row: int) -> dict[str, float]:
        # Clipped, since a plugin may give one number for all rows.
        return {
            name: np.asarray(scores, float).take(row, mode="clip").item()
            for name, scores in self.weighted.items()
        }


class _Scorer(NamedTuple):
    plugin: Any
    name: str
    weight: int
    normalize: Callable[[Cycle, Scores, Mask], Scores | float] | None
    compare: Callable[[Cycle, float, int], float] | None


@dataclass
class Profile:
    name: str
    # The plugins at each extension point, by the name of its method.
    plugins: Mapping[str, Sequence[Any]]
    weights: Mapping[str, int]
    # percentageOfNodesToScore. None means all, and 0 fewer of more.
    percentage: int | None
    handle: Handle[Any]
    _logged_faults: set[tuple[str, str, type]] = field(default_factory=set)

    def sample_size(self, rows: int) -> int:
        """How many feasible rows are enough, of this many in all."""
        if self.percentage is None:
            return rows
        percentage = self.percentage or max(5, 50 - rows // 125)
        return max(_LEAST_SAMPLE, rows * percentage // 100)

    def sort_key(self, pod: Pod) -> tuple[float, ...] | Refusal:
        plugin = self.plugins["queue_sort"][0]
        try:
            return tuple(map(float, plugin.queue_sort(pod)))
        except Exception as error:
            return self._fault(plugin, "QueueSort", error)

    def prepare(self, pod: Pod) -> Template:
        template = Template(pod)
        for plugin in self.plugins["pre_filter"]:
            try:
                state = plugin.pre_filter(pod)
            except Exception as error:
                state = self._fault(plugin, "PreFilter", error)
            if isinstance(state, Refusal):
                template.refusal = state
                break
            template.states[plugin.name] = state
        return template

    def filter(self, template: Template, considered: Mask) -> Filtered | Refusal:
        if template.refusal:
            return template.refusal
        feasible = considered.copy()
        heard, handover = [], None
        preferences: tuple[tuple[str, Preference], ...] = ()
        for plugin in self.plugins["filter"]:
            if (state := template.states.get(plugin.name)) is SKIP:
                continue
            vetoes = []
            try:
                for verdict in plugin.filter(template.pod, state) or ():
                    if isinstance(verdict, Veto):
                        _check_rows(verdict.rows, feasible, bool)
                        # For booleans, a > b is "a and not b", with no temporary array.
                        np.greater(feasible, verdict.rows, feasible)
                        vetoes.append(verdict)
                    elif isinstance(verdict, Refusal):
                        return verdict
                    elif isinstance(verdict, Preference):
                        _check_rows(np.asarray(verdict.ranks, float), feasible)
                        preferences += ((plugin.name, verdict),)
                    elif not isinstance(verdict, Handover):
                        raise TypeError(f"it gave a {type(verdict).__name__}")
                    elif not handover or verdict.prospect > handover.prospect:
                        handover = verdict
            except Exception as error:
                return self._fault(plugin, "Filter", error)
            if vetoes:
                heard.append((plugin, vetoes))
        return Filtered(feasible, heard, handover, preferences)

    def post_filter(
        self, template: Template, refusal: Refusal, trial: Trial | None = None
    ) -> Refusal | Handover:
        for plugin in self.plugins["post_filter"]:
            verdict = self._call(plugin, "post_filter", Handover, template.pod, refusal, trial)
            if isinstance(verdict, Handover) and trial:
                return verdict
            if isinstance(verdict, Refusal):
                refusal = verdict
        return refusal

    def post_filter_may_help(self, pod: Pod) -> bool:
        return any(
            not hasattr(plugin, "may_help") or self._call(plugin, "may_help", bool, pod)
            for plugin in self.plugins["post_filter"]
        )

    def rank(self, cycle: Cycle, feasible: Mask) -> Ranking | Refusal:
        states = cycle.template.states
        totals = np.zeros(len(feasible))
        raw: dict[str, Scores | float] = {}
        weighted: dict[str, Scores | float] = {}
        skipped = set()
        try:
            for plugin in self.plugins["pre_score"]:
                if plugin.pre_score(cycle, states.get(plugin.name), feasible) is SKIP:
                    skipped.add(plugin.name)
            for plugin, name, weight, normalize, _ in self._scorers:
                if name in skipped:
                    continue
                scores = plugin.score(cycle, states.get(name))
                if not isinstance(scores, np.ndarray):
                    raw[name] = float(scores)
                    continue
                raw[name] = scores
                _check_rows(scores, feasible)
                if normalize:
                    scores = normalize(cycle, scores, feasible)
                weighted[name] = scores if weight == 1 else scores * weight
                totals += weighted[name]
        except Exception as error:
            return self._fault(plugin, "Score", error)
        # Last, so that no score can bring a vetoed row back.
        totals[~feasible] = -np.inf
        # A NaN counts as the highest.
        if not math.isfinite(best := totals[totals.argmax()]):
            scorers = [plugin for plugin in self.plugins["score"] if plugin.name in raw]
            # Failing that, one of them made it in normalising.
            culprit = next((p for p in scorers if not np.isfinite(raw[p.name]).all()), scorers[-1])
            return self._fault(culprit, "Score", ValueError("a score is not a finite number"))
        return Ranking(totals, raw, weighted, best)

    def comparable_score(self, cycle: Cycle, ranking: Ranking, row: int) -> float | Refusal:
        """The weighted mean of the row's scores, each without regard to other rows."""
        total = 0.0
        for plugin, name, weight, _, compare in self._scorers:
            scores = ranking.raw.get(name, 0.0)
            score = scores if isinstance(scores, float) else float(scores[row])
            try:
                if compare:
                    score = compare(cycle, score, row)
                if score > 0:
                    total += (score if score < 100 else 100.0) * weight
            except Exception as error:
                return self._fault(plugin, "Score", error)
        return total / (sum(self.weights.values()) or 1)

    @cached_property
    def _scorers(self) -> list[_Scorer]:
        return [
            _Scorer(
                plugin,
                plugin.name,
                self.weights[plugin.name],
                getattr(plugin, "normalize_score", None),
                getattr(plugin, "comparable_score", None),
            )
            for plugin in self.plugins["score"]
        ]

    def approve(self, cycle: Cycle, done: Callable[[Refusal | None], None]) -> None:
        """Reserve and Permit. Calls `done` at once unless a plugin holds the pod.

        Whatever the outcome, the caller ends the attempt with `unreserve` or `post_bind`.
        """
        if refusal := self.reserve(cycle):
            return done(refusal)
        holds = {}
        for plugin in self.plugins["permit"]:
            verdict = self._call(plugin, "permit", Hold, cycle)
            if isinstance(verdict, Refusal):
                return done(verdict)
            if verdict:
                holds[plugin.name] = verdict.seconds
        if holds:
            self.handle.waiting.enter(cycle, holds, done)
        else:
            done(None)

    def reserve(self, cycle: Cycle) -> Refusal | None:
        return self._first_refusal("reserve", cycle)

    def unreserve(self, cycle: Cycle) -> None:
        self.handle.waiting.leave(cycle)
        for plugin in reversed(self.plugins["reserve"]):
            if hasattr(plugin, "unreserve"):
                self._call(plugin, "unreserve", object, cycle)

    def pre_bind(self, cycle: Cycle) -> Refusal | None:
        return self._first_refusal("pre_bind", cycle)

    def bind(self, cycle: Cycle) -> Request | Refusal:
        verdicts = (self._call(p, "bind", Request, cycle) for p in reversed(self.plugins["bind"]))
        verdict: Request | Refusal = next(filter(None, verdicts))
        return verdict

    def post_bind(self, cycle: Cycle) -> None:
        for plugin in self.plugins["post_bind"]:
            self._call(plugin, "post_bind", object, cycle)

    def _first_refusal(self, point: str, cycle: Cycle) -> Refusal | None:
        for plugin in self.plugins[point]:
            refusal: Refusal | None = self._call(plugin, point, Refusal, cycle)
            if refusal:
                return refusal
        return None

    def _call(self, plugin: Any, point: str, allowed: type, *arguments: object) -> Any:
        """An `allowed`, a Refusal or None."""
        try:
            result = getattr(plugin, point)(*arguments)
            if result is not None and not isinstance(result, (allowed, Refusal)):
                raise TypeError(f"it returned a {type(result).__name__}")
        except Exception as error:
            return self._fault(plugin, point.title().replace("_", ""), error)
        return result

    def _fault(self, plugin: Any, point: str, error: Exception) -> Refusal:
        reason = f"plugin {plugin.name} failed at {point}: {error!r}"
        if (plugin.name, point, type(error)) not in self._logged_faults:
            self._logged_faults.add((plugin.name, point, type(error)))
            log.error("%s", reason, exc_info=error)
        return Refusal(reason, Retry.TEMPLATE_LATER)


def _check_rows(array: Any, like: Mask, dtype: type | None = None) -> None:
    if array.shape != like.shape or (dtype and array.dtype != dtype):
        raise ValueError(f"it gave {array.shape} of {array.dtype} for {len(like)} rows")
