"""How the nodes were judged for an offer, for a scenario's results."""

from berth.api.scenario_results import NodeResults
from berth.framework.profile import Ranking
from berth.framework.tracing import trace
from candidate.core.admission import Admitted
from candidate.core.snapshot import Snapshot


def trace_nodes(snapshot: Snapshot, admitted: Admitted, ranking: Ranking | None) -> NodeResults:
    """For use within Fitter.on_judged."""
    return trace(admitted.profile, admitted.template, snapshot.present, snapshot.name_of, ranking)
