"""Sums up a round for the pod's owner, in a bounded space."""

from berth.api.decision import Decision, Outcome, Verdict
from berth.framework.verdicts import SKIP, Prospect, Refusal
from proxy.core.offering.group import Group
from proxy.core.offering.rounds import NO_ANSWER, Round
from proxy.core.offering.surveys import Survey
from proxy.core.targets.fleet import Target
from proxy.plugins import WISH_PLUGINS

MAX_VERDICTS = 12
MAX_TEXT = 300
# Most pods skip these, and each would carry their names.
_UNLISTED = {plugin.name for plugin in WISH_PLUGINS}
_PROSPECTS = {
    Prospect.MAY_FIT.value: "may fit",
    Prospect.PREEMPTS.value: "would preempt",
    Prospect.WAITS.value: "would wait",
}


def sum_up(
    round_: Round, group: Group, survey: Survey, chosen: Target | None, refusal: Refusal | None
) -> Decision:
    def interest(target: Target) -> tuple[bool, ...]:
        asked = target in round_.refused or target in round_.asked
        return (
            target is not chosen,
            target not in round_.bids,
            not asked,
            target in survey.vetoes,
        )

    listed = {*round_.bids, *round_.asked, *round_.refused, *round_.declined}
    total = len(survey.open) + len(survey.reasons)
    if not (chosen and round_.waves):
        listed = {*survey.open, *survey.reasons, *round_.bids}
        total = len(listed)
    targets = sorted(listed, key=lambda t: t.key)
    targets.sort(key=interest)
    states = group.template.states
    filters = [] if survey.refusal else [p.name for p in group.profile.plugins.plugins["filter"]]
    return Decision(
        round_.attempt.pod_uid,
        tuple(name for name in filters if states.get(name) is not SKIP),
        tuple(name for name in filters if states.get(name) is SKIP and name not in _UNLISTED),
        tuple(_verdict(t, round_, group, survey, t is chosen) for t in targets[:MAX_VERDICTS]),
        max(0, total - min(len(targets), MAX_VERDICTS)),
        clip(refusal.reason) if refusal else "",
    )


def clip(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."


def _verdict(target: Target, round_: Round, group: Group, survey: Survey, chosen: bool) -> Verdict:
    bid = round_.bids.get(target)
    vetoes = {} if bid else survey.vetoes.get(target, {})
    outcome: Outcome
    reason = round_.declined.get(target) or round_.refused.get(target) or survey.reasons.get(target)
    if bid:
        outcome, prospect = "Chosen" if chosen else "Reserved", _PROSPECTS.get(bid.prospect)
        reason = "; ".join(
            filter(None, (prospect, bid.handover and f"handover, as {bid.handover}"))
        )
    elif vetoes:
        outcome, reason = "Filtered", next(iter(vetoes.values()))
    elif target in round_.asked:
        outcome, reason = "NoAnswer", "none yet when the choice was made"
    elif target.problem:
        outcome, reason = "NotReady", target.problem
    elif (reason or "").startswith(NO_ANSWER):
        outcome = "NoAnswer"
    else:
        outcome = "Refused" if reason else "NotAsked"
        reason = reason or _why_not_asked(target, round_)
    return Verdict(
        target.key,
        outcome,
        clip(reason or ""),
        clip(bid.node) if bid else "",
        round(bid.score, 2) if bid else None,
        {plugin: clip(text) for plugin, text in vetoes.items()},
        {plugin: round(n, 2) for plugin, n in round_.points.get(target, {}).items()},
        str(group.profile.wait_for(target, group.wishes)),
        group.pre_bind_waits.get(target, ""),
        {} if vetoes else _places(target, round_, survey),
    )


def _why_not_asked(target: Target, round_: Round) -> str:
    if not round_.bids:
        return "the attempt ended before its turn"
    if round_.best_rank(round_.bids) < round_.rank(target):
        return "a preferred target had room"
    return "a target that was asked before it had room"


def _places(target: Target, round_: Round, survey: Survey) -> dict[str, int]:
    """Among the targets that the pod may use."""
    if not round_.preferences:
        return {}
    usable = {*survey.open, *survey.reasons} - survey.vetoes.keys()
    return {
        name: 1 + len({ranks[t] for t in usable if t in ranks and ranks[t] < ranks[target]})
        for name, ranks in round_.preferences.items()
        if target in ranks
    }
