"""Creates the delegate."""

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.kube.calls import Request, create_pod
from berth.settings.config import Section
from berth.settings.durations import Duration


class CandidateArgs(Section):
    pre_bind_wait_duration_seconds: Duration | None = None


class Candidate(Plugin[NodeLister]):
    name = "Candidate"
    args_model = CandidateArgs

    def bind(self, cycle: Cycle) -> Request:
        return create_pod(cycle.manifest)
