"""Runs one profile's plugins through the extension points."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from berth.framework import plugin as points
from berth.framework.permits import WaitingRoom
from berth.framework.plugin import Cycle, Template
from berth.framework.verdicts import SKIP, Hold, Mask, Refusal, Scores, Veto
from berth.kube.calls import Request
from berth.kube.objects import Pod


class Filtered(NamedTuple):
    feasible: Mask
    # The vetoes of each plugin that had any, in order.
    vetoes: list[list[Veto]]

    def causes(self, considered: Mask) -> list[Veto]:
        """Why rows failed. As in kube-scheduler, only the first plugin against a row is heard."""
        remaining = considered.copy()
        causes = []
        for vetoes in self.vetoes:
            causes += [Veto(reason, rows & remaining) for reason, rows in vetoes]
            for veto in vetoes:
                remaining &= ~veto.rows
        return [cause for cause in causes if cause.rows.any()]


class Ranking(NamedTuple):
    # Per row, for the choice among them. Rows that are not feasible have -inf.
    totals: Scores
    weighted: list[tuple[int, Scores | float]]

    def absolute(self, row: int) -> float:
        """The weighted mean of the row's scores before normalising."""
        weights = sum(weight for weight, _ in self.weighted)
        total = sum(w * (s[row] if isinstance(s, np.ndarray) else s) for w, s in self.weighted)
        return float(total / weights) if weights else 0.0


@dataclass
class Profile:
    name: str
    # The plugins at each extension point, by the name of its method.
    plugins: Mapping[str, Sequence[Any]]
    weights: Mapping[str, int]
    args: Mapping[str, Any]
    waiting: WaitingRoom

    def sort_key(self, pod: Pod) -> tuple[Any, ...]:
        sorter: points.QueueSort = self.plugins["queue_sort"][0]
        return sorter.queue_sort(pod)

    def prepare(self, pod: Pod) -> Template:
        template = Template(pod)
        for plugin in self.plugins["pre_filter"]:
            state = plugin.pre_filter(pod)
            if isinstance(state, Refusal):
                template.refusal = state
                break
            template.states[plugin.name] = state
        return template

    def filter(self, template: Template, considered: Mask) -> Filtered:
        feasible = considered.copy()
        heard = []
        for plugin in self.plugins["filter"]:
            state = template.states.get(plugin.name)
            if state is not SKIP and (vetoes := list(plugin.filter(template.pod, state))):
                heard.append(vetoes)
                for veto in vetoes:
                    # For booleans, a > b is "a and not b", with no temporary array.
                    np.greater(feasible, veto.rows, out=feasible)
        return Filtered(feasible, heard)

    def post_filter(self, template: Template, refusal: Refusal) -> Refusal:
        for plugin in self.plugins["post_filter"]:
            refusal = plugin.post_filter(template.pod, refusal) or refusal
        return refusal

    def rank(self, cycle: Cycle, feasible: Mask) -> Ranking:
        states = cycle.template.states
        skipped = {
            plugin.name
            for plugin in self.plugins["pre_score"]
            if plugin.pre_score(cycle, states.get(plugin.name), feasible) is SKIP
        }
        totals = np.where(feasible, 0.0, -np.inf)
        weighted = []
        for plugin in self.plugins["score"]:
            if plugin.name in skipped:
                continue
            scores = plugin.score(cycle, states.get(plugin.name))
            weight = self.weights[plugin.name]
            weighted.append((weight, scores))
            if isinstance(scores, np.ndarray):
                if hasattr(plugin, "normalize_score"):
                    scores = plugin.normalize_score(scores, feasible)
                totals += scores if weight == 1 else scores * weight
        return Ranking(totals, weighted)

    def approve(self, cycle: Cycle, done: Callable[[Refusal | None], None]) -> None:
        """Reserve and Permit. Calls `done` at once unless a plugin holds the pod.

        Whatever the outcome, the caller ends the attempt with `unreserve` or `post_bind`.
        """
        if refusal := self._first_refusal("reserve", cycle):
            return done(refusal)
        holds = {}
        for plugin in self.plugins["permit"]:
            verdict = plugin.permit(cycle)
            if isinstance(verdict, Refusal):
                return done(verdict)
            if isinstance(verdict, Hold):
                holds[plugin.name] = verdict.seconds
        self.waiting.enter(cycle, holds, done) if holds else done(None)

    def unreserve(self, cycle: Cycle) -> None:
        self.waiting.leave(cycle)
        for plugin in reversed(self.plugins["reserve"]):
            plugin.unreserve(cycle)

    def pre_bind(self, cycle: Cycle) -> Refusal | None:
        return self._first_refusal("pre_bind", cycle)

    def bind(self, cycle: Cycle) -> Request:
        requests: Any = (plugin.bind(cycle) for plugin in self.plugins["bind"])
        request: Request = next(filter(None, requests))
        return request

    def post_bind(self, cycle: Cycle) -> None:
        for plugin in self.plugins["post_bind"]:
            plugin.post_bind(cycle)

    def _first_refusal(self, point: str, cycle: Cycle) -> Refusal | None:
        refusals = (getattr(plugin, point)(cycle) for plugin in self.plugins[point])
        return next(filter(None, refusals), None)
