"""Which targets are worth asking, and what speaks against each of the others."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from berth.framework.profile import Filtered
from berth.framework.verdicts import Mask, Preference, Refusal
from proxy.core.targets.fleet import Fleet, Target


class Survey(NamedTuple):
    """Many pods share one, so it is never changed."""

    open: list[Target]
    reasons: dict[Target, str]
    # By the name of each plugin that is against the target.
    vetoes: dict[Target, dict[str, str]]
    # Against all targets at once.
    refusal: Refusal | None = None
    # Only the spread speaks against these, and it may not by the time that they have answered.
    skewed: Sequence[Target] = ()
    # With the name of each one's plugin.
    preferences: Sequence[tuple[str, Preference]] = ()
    # These pass the filters, whether or not they take pods.
    allowed: frozenset[Target] = frozenset()

    def less(self, refusals: Mapping[Target, Refusal]) -> "Survey":
        refused = {target: refusals[target].reason for target in self.open if target in refusals}
        return self._replace(
            open=[target for target in self.open if target not in refusals],
            reasons=self.reasons | refused,
            skewed=[target for target in self.skewed if target not in refusals],
        )


@dataclass(eq=False)
class Kept:
    """A survey, and what it was made from."""

    basis: object = None
    survey: Survey | None = None


def survey_of(
    fleet: Fleet, serving: Mask, filtered: Filtered | Refusal, *, bound: bool, spreads: bool
) -> Survey:
    if isinstance(filtered, Refusal):
        return Survey([], {}, {}, filtered)
    allowed = list(itertools.compress(fleet.targets, filtered.feasible.tolist()))
    survey = Survey([], {}, {}, preferences=filtered.preferences, allowed=frozenset(allowed))
    for plugin, vetoes in filtered.vetoes:
        for veto in vetoes:
            for target in itertools.compress(fleet.targets, (veto.rows & serving).tolist()):
                survey.vetoes.setdefault(target, {})[plugin.name] = veto.reason
    # As in kube-scheduler, only the first plugin against a target is heard.
    survey.reasons.update((t, next(iter(by.values()))) for t, by in survey.vetoes.items())
    for target in allowed:
        if problem := target.problem:
            survey.reasons[target] = problem
        elif bound and target.is_self:
            survey.reasons[target] = "the pod is bound to a virtual node already"
        else:
            survey.open.append(target)
    if not spreads:
        return survey
    skewed = (filtered.hopeful(serving) & ~filtered.feasible).tolist()
    return survey._replace(
        skewed=[t for t in itertools.compress(fleet.targets, skewed) if not t.problem]
    )
