"""The fields of Kubernetes objects that Berth reads. Decoding skips all others.

Nothing is written back whole from these types, but for the mirrored status.
"""

from typing import Any

import msgspec

Json = dict[str, Any]


class Fields(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """Immutable. Hashable where it holds no dict, so that it can key shared work."""


class Owner(Fields, frozen=True):
    api_version: str
    kind: str
    uid: str
    controller: bool = False


class Meta(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()
    generation: int = 0

    @property
    def version(self) -> int:
        """Orders the states of one object."""
        return int(self.resource_version or 0)


class Requirement(Fields, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeSelectorTerm(Fields, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Fields, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class PreferredNodeTerm(Fields, frozen=True):
    weight: int
    preference: NodeSelectorTerm


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Fields, frozen=True):
    required: NodeSelector | None = msgspec.field(name=REQUIRED, default=None)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(name=PREFERRED, default=())


class PodAffinityTerm(Fields, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Fields, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Fields, frozen=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(name=REQUIRED, default=())
    preferred: tuple[PreferredPodTerm, ...] = msgspec.field(name=PREFERRED, default=())


class Affinity(Fields, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Fields, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Toleration(Fields, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class Taint(Fields, frozen=True):
    key: str
    effect: str
    value: str = ""


class Resources(Fields, frozen=True):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class ContainerPort(Fields, frozen=True):
    host_port: int = 0
    host_ip: str = msgspec.field(name="hostIP", default="")
    protocol: str = "TCP"


class Container(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""


class PodSpec(Fields, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, str] = {}
    os: dict[str, str] = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Json, ...] = ()
    resource_claims: tuple[Json, ...] = ()
    scheduling_gates: tuple[Json, ...] = ()
    readiness_gates: tuple[Json, ...] = ()
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    restart_policy: str = "Always"


class ContainerStatus(Fields, frozen=True):
    # The API requires the fields that have no default here.
    name: str
    ready: bool
    restart_count: int
    image: str
    image_id: str = msgspec.field(name="imageID")
    container_id: str = msgspec.field(name="containerID", default="")
    started: bool | None = None
    state: Json = {}
    last_state: Json = {}
    resources: Resources | None = None
    allocated_resources: dict[str, str] = {}


class PodStatus(Fields, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    start_time: str = ""
    nominated_node_name: str = ""
    host_ip: str = msgspec.field(name="hostIP", default="")
    host_ips: tuple[Json, ...] = msgspec.field(name="hostIPs", default=())
    pod_ip: str = msgspec.field(name="podIP", default="")
    pod_ips: tuple[Json, ...] = msgspec.field(name="podIPs", default=())
    conditions: tuple[Json, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def admitted(self) -> bool:
        """Whether a kubelet has taken the pod on, so that it may have started."""
        return self.phase in ("Running", "Succeeded") or bool(
            self.container_statuses or self.init_container_statuses
        )


class Pod(Fields, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class NodeSpec(Fields, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Fields, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(Fields, frozen=True):
    allocatable: dict[str, str] = {}
    images: tuple[Image, ...] = ()
    conditions: tuple[Json, ...] | None = None
    addresses: tuple[Json, ...] | None = None
    daemon_endpoints: Json = {}


class Node(Fields, frozen=True):
    metadata: Meta = Meta()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        return find_condition(self.status.conditions or (), "Ready").get("status") == "True"


class Object(Fields, frozen=True):
    """Any other kind."""

    metadata: Meta = Meta()
    spec: Json = {}
    status: Json = {}
    # A StorageClass has no spec.
    provisioner: str = ""
    volume_binding_mode: str = ""


def find_condition(conditions: tuple[Json, ...], kind: str) -> Json:
    return next((condition for condition in conditions if condition.get("type") == kind), {})


def with_condition(conditions: tuple[Json, ...], new: Json, now: str) -> tuple[Json, ...]:
    """Adds or replaces a condition. Its transition time moves only when its status does."""
    old = find_condition(conditions, new["type"])
    since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
    return (*(c for c in conditions if c is not old), new | {"lastTransitionTime": since or now})


decode_pod = msgspec.json.Decoder(Pod).decode
decode_node = msgspec.json.Decoder(Node).decode
decode_object = msgspec.json.Decoder(Object).decode
