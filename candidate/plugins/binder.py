"""Refuses what no other plugin can judge exactly, and creates the delegate."""

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import Refusal
from berth.kube.calls import Request
from berth.kube.objects import Pod, PodSpec
from berth.settings.config import Section
from berth.settings.durations import Duration
from candidate.core.manifest import create_request

# Volumes that any node can mount, and that count against no limit.
_PLAIN_VOLUMES = {
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "hostPath",
    "image",
    "nfs",
    "projected",
    "secret",
}


class CandidateArgs(Section):
    pre_bind_wait_duration_seconds: Duration | None = None


class Candidate(Plugin[NodeLister]):
    name = "Candidate"
    args_model = CandidateArgs

    def pre_filter(self, pod: Pod) -> Refusal | None:
        needs = _beyond_judging(pod.spec)
        return Refusal(f"Berth cannot yet judge {', '.join(needs)}") if needs else None

    def bind(self, cycle: Cycle) -> Request:
        return create_request(cycle.manifest)


def _beyond_judging(spec: PodSpec) -> list[str]:
    spreads = spec.topology_spread_constraints
    needs = {
        "required pod affinity": spec.affinity.pod_affinity.required,
        "required pod anti-affinity": spec.affinity.pod_anti_affinity.required,
        "topology spread": any(c.when_unsatisfiable != "ScheduleAnyway" for c in spreads),
        "resource claims": spec.resource_claims,
        # Only the target's admission can have put these in.
        "scheduling gates": spec.scheduling_gates,
        "a preset node": spec.node_name,
        f"pods of scheduler {spec.scheduler_name}": spec.scheduler_name != "default-scheduler",
    }
    kinds = sorted({kind for volume in spec.volumes for kind in volume} - _PLAIN_VOLUMES)
    return [need for need, has in needs.items() if has] + [f"{kind} volumes" for kind in kinds]
