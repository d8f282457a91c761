"""How the nodes were judged for an offer, for a scenario's results."""

from berth.api.scenarios.results import NodeResults
from berth.framework.profile import Ranking
from berth.framework.tracing import trace
from candidate.core.nodes.snapshot import Snapshot
from candidate.core.reserving.admission import Admitted


def trace_nodes(snapshot: Snapshot, admitted: Admitted, ranking: Ranking | None) -> NodeResults:
    """For use within Fitter.on_judged."""
    return trace(admitted.profile, admitted.template, snapshot.present, snapshot.name_of, ranking)
