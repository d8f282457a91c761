"""How the targets were judged in a round, for a scenario's results."""

from berth.api.scenarios.results import ScheduleResult
from berth.framework.plugin import Cycle
from berth.framework.profile import Ranking
from berth.framework.tracing import trace
from proxy.core.offering.group import Group
from proxy.core.offering.rounds import Round
from proxy.core.targets.fleet import Fleet, Target


def trace_targets(
    fleet: Fleet, round_: Round, group: Group, chosen: Target | None
) -> ScheduleResult:
    """For use within Offering.on_decided. The caller adds the time and the candidates' part."""
    cycle = Cycle(round_.attempt.pod_uid, group.template)
    ranking = round_.score(group, fleet, cycle, round_.finalists()) if chosen else None
    results = trace(
        group.profile.plugins,
        group.template,
        fleet.serving(group.namespace),
        lambda row: fleet.targets[row].key,
        ranking if isinstance(ranking, Ranking) else None,
    )
    answers = {target.key: "no answer yet" for target in round_.asked}
    answers |= {target.key: why for target, why in (round_.refused | round_.declined).items()}
    for target, bid in round_.bids.items():
        held = f"reserved {bid.node or 'no node'}, score {bid.score:.2f}"
        answers[target.key] = f"{held}; handover, as {bid.handover}" if bid.handover else held
    return ScheduleResult(
        results.all_candidate_nodes,
        results.all_filtered_nodes,
        results.plugin_results,
        chosen=chosen.key if chosen else "",
        answers=dict(sorted(answers.items())),
    )
