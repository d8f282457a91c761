"""Writes out every plugin's verdict and score for every row, for a scenario's results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from berth.api.scenarios.results import PASSED, NodeResults, PluginResults, PluginScore
from berth.framework.plugin import Template
from berth.framework.profile import Profile, Ranking
from berth.framework.verdicts import SKIP, Mask, Refusal


def trace(
    profile: Profile,
    template: Template,
    considered: Mask,
    name_of: Callable[[int], str],
    ranking: Ranking | None,
) -> NodeResults:
    """Call it before anything changes, since it runs the filters once more."""
    names = {row: name_of(row) for row in np.flatnonzero(considered).tolist()}
    filtered = profile.filter(template, considered)
    if isinstance(filtered, Refusal):
        return NodeResults(list(names.values()))
    heard = (plugin.name for plugin in profile.plugins["filter"])
    # Rows that no plugin objects to share this one.
    passed = {name: PASSED for name in heard if template.states.get(name) is not SKIP}
    verdicts = dict.fromkeys(names.values(), passed)
    for plugin, vetoes in filtered.vetoes:
        for veto in vetoes:
            for row in np.flatnonzero(veto.rows & considered).tolist():
                own = verdicts[names[row]]
                before = own.get(plugin.name, PASSED)
                reason = veto.reason if before == PASSED else f"{before}, {veto.reason}"
                verdicts[names[row]] = own | {plugin.name: reason}
    return NodeResults(
        list(names.values()),
        [names[row] for row in np.flatnonzero(filtered.feasible).tolist()],
        PluginResults(verdicts, _scores(profile, ranking, name_of) if ranking else {}),
    )


def _scores(
    profile: Profile, ranking: Ranking, name_of: Callable[[int], str]
) -> dict[str, dict[str, PluginScore]]:
    rows = np.flatnonzero(np.isfinite(ranking.totals))

    def column(scores: Any) -> Any:
        return np.broadcast_to(np.asarray(scores, float), ranking.totals.shape)[rows]

    by_row: list[dict[str, PluginScore]] = [{} for _ in rows]
    for plugin, raw in ranking.raw.items():
        # A plugin that gives all rows one number adds nothing to the totals.
        final = column(ranking.weighted.get(plugin, 0.0))
        table = np.stack([column(raw), final / (profile.weights[plugin] or 1), final], axis=1)
        for scores, numbers in zip(by_row, table.round(3).tolist(), strict=True):
            scores[plugin] = PluginScore(*numbers)
    return dict(zip(map(name_of, rows.tolist()), by_row, strict=True))
