"""The candidate's plugins, which judge nodes. Names, weights and reasons are kube-scheduler's."""

from berth.api.names import CANDIDATE_SCHEDULER
from berth.framework.assembly import Registry
from candidate.plugins.binder import Candidate
from candidate.plugins.inter_pod_affinity import InterPodAffinity
from candidate.plugins.node_affinity import NodeAffinity
from candidate.plugins.node_ports import NodePorts
from candidate.plugins.node_resources import NodeResourcesFit
from candidate.plugins.taints import NodeUnschedulable, TaintToleration

REGISTRY = Registry(
    CANDIDATE_SCHEDULER,
    [
        Candidate,
        NodeUnschedulable,
        TaintToleration,
        NodeAffinity,
        NodePorts,
        NodeResourcesFit,
        InterPodAffinity,
    ],
)
