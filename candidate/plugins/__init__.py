"""The candidate's plugins, which judge nodes. Names, weights and args are kube-scheduler's."""

from berth.api.names import CANDIDATE_SCHEDULER
from berth.framework.assembly import Registry
from candidate.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from candidate.plugins.binder import Candidate
from candidate.plugins.dynamic_resources import DynamicResources
from candidate.plugins.image_locality import ImageLocality
from candidate.plugins.inter_pod_affinity import InterPodAffinity
from candidate.plugins.node_affinity import NodeAffinity
from candidate.plugins.node_ports import NodePorts
from candidate.plugins.node_resources import NodeResourcesFit
from candidate.plugins.preemption import DefaultPreemption
from candidate.plugins.taints import NodeUnschedulable, TaintToleration
from candidate.plugins.topology_spread import PodTopologySpread
from candidate.plugins.volume_limits import NodeVolumeLimits
from candidate.plugins.volumes import VolumeBinding, VolumeRestrictions, VolumeZone

REGISTRY = Registry(
    CANDIDATE_SCHEDULER,
    [
        Candidate,
        NodeUnschedulable,
        TaintToleration,
        NodeAffinity,
        NodePorts,
        NodeResourcesFit,
        VolumeRestrictions,
        NodeVolumeLimits,
        VolumeBinding,
        VolumeZone,
        PodTopologySpread,
        InterPodAffinity,
        DynamicResources,
        DefaultPreemption,
        NodeResourcesBalancedAllocation,
        ImageLocality,
    ],
    "berth.candidate_plugins",
)
