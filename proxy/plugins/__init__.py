"""The proxy's plugins, which order pods and judge targets."""

from berth.api.names import PROXY_SCHEDULER
from berth.framework.assembly import Registry
from proxy.plugins.binder import Proxy
from proxy.plugins.policy import PolicyAffinity, PolicySelection, PolicySpread, PolicyWeights
from proxy.plugins.priority_sort import PrioritySort
from proxy.plugins.target_filters import TargetCordon, TargetNames, TargetSelector, TargetTaints
from proxy.plugins.target_preference import TargetPreference
from proxy.plugins.virtual_node_rules import VirtualNodeAffinity, VirtualNodeTaints
from proxy.plugins.virtual_node_spread import VirtualNodeSpread

CONSTRAINT_PLUGINS = (VirtualNodeAffinity, VirtualNodeTaints, VirtualNodeSpread)
# Preferences count in this order.
WISH_PLUGINS = (
    TargetSelector,
    TargetPreference,
    PolicySelection,
    PolicySpread,
    PolicyWeights,
    PolicyAffinity,
)
REGISTRY = Registry(
    PROXY_SCHEDULER,
    [
        PrioritySort,
        TargetNames,
        TargetCordon,
        TargetTaints,
        *WISH_PLUGINS,
        *CONSTRAINT_PLUGINS,
        Proxy,
    ],
    "berth.proxy_plugins",
)
