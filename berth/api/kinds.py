"""Berth's custom resources. The charts' CRDs are generated from these models."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from berth.api.names import API_VERSION
from berth.api.references import Followed
from berth.kube.calls import resource_path
from berth.settings.durations import Duration, DurationOrNever
from berth.settings.numbers import Quantity
from berth.settings.quotas import Quota

FAILOVER_SECONDS = 300.0
_PORT = r"[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]"
ENDPOINT = rf"^([a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\]):0*({_PORT})$"
NAMESPACE_PATTERN = r"^[-a-z0-9*]{1,63}$"
HOST_PATTERN = r"^[-a-z0-9.*]{1,253}$"
CONNECTED = "connected"
_ONE_WAY = "set either endpoint or dialsIn, with credentialsSecret; or self alone"


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


def is_measured(name: str) -> bool:
    """Whether the property is one that candidates report. They are named as in the status."""
    return name == "nodes" or name.startswith(("free.", "allocatable."))


class TargetTaint(Model):
    key: str = Field(min_length=1, max_length=317)
    value: str = Field("", max_length=63)
    effect: Literal["NoSchedule"] = "NoSchedule"


class TargetSpec(Model):
    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": "has(self.credentialsSecret) "
                    "? has(self.endpoint) != (has(self.dialsIn) && self.dialsIn) "
                    ": has(self.self) && self.self "
                    "&& !has(self.endpoint) && !(has(self.dialsIn) && self.dialsIn)",
                    "message": _ONE_WAY,
                }
            ]
        }
    )

    endpoint: str = Field(
        "",
        description="HOST:PORT of the target's candidate. Its certificate must name HOST.",
        pattern=ENDPOINT,
    )
    dials_in: bool = Field(
        False, description="The candidate opens the connection, as it must from behind NAT."
    )
    is_self: bool = Field(
        False,
        alias="self",
        description="The candidate runs in this same cluster. Pods are bound straight to its real "
        "nodes, with no delegate. It needs no endpoint and no Secret.",
    )
    credentials_secret: str = Field(
        "",
        description="The Secret with ca.crt, tls.crt and tls.key: in a Target's own namespace, "
        "or for a ClusterTarget in the proxy's. With dialsIn it has the ca.crt that signs the "
        "candidate's certificate, and to renew that, ca.key.",
        min_length=1,
    )
    filter_wait: Duration | None = Field(
        None, description="How long the proxy waits for this target's answer, such as 30s."
    )
    failover_after: DurationOrNever = Field(
        FAILOVER_SECONDS,
        description="How long the target may be lost before the pods of ReplicaSets are evicted: "
        "such as 5m, which is the default, or never.",
    )
    scale_up: bool = Field(
        False, description="Hand over pods that fit nowhere, for this cluster's autoscaler to see."
    )
    taints: tuple[TargetTaint, ...] = Field(
        (), description="Keeps out new pods, unless their policy tolerates each.", max_length=32
    )
    properties: dict[str, Quantity] = Field(
        {}, description='Numbers for policies to use, such as price: "0.12".', max_length=64
    )

    @field_validator("properties")
    @classmethod
    def _own_names(cls, properties: dict[str, float]) -> dict[str, float]:
        if taken := next(filter(is_measured, properties), None):
            raise ValueError(f"{taken[:80]} is measured by Berth; choose another name")
        return properties

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        ways = bool(self.endpoint) + self.dials_in
        if not (ways == 1 if self.credentials_secret else self.is_self and not ways):
            raise ValueError(_ONE_WAY)
        return self

    @property
    def self_alone(self) -> bool:
        """The proxy finds the candidate beside it, and makes the credentials."""
        return not self.credentials_secret


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str
    last_transition_time: str


class TargetStatus(Model):
    conditions: list[Condition] | None = Field(
        None, description="Ready says whether pods can be offered, and if not, why."
    )
    lost_since: str | None = Field(None, description="When the link was lost, while it is.")
    cluster_name: str | None = Field(None, description="What the candidate calls its cluster.")
    virtual_node: str | None = None
    nodes: int | None = Field(None, description="How many nodes the target has.")
    allocatable: dict[str, str] | None = Field(None, description="The sum over those nodes.")
    free: dict[str, str] | None = Field(None, description="Allocatable less what pods request.")


class Follow(Model):
    kinds: tuple[Followed, ...] = Field(
        default=tuple(Followed), description="The kinds that may be copied here. By default, all."
    )
    changes: bool = Field(
        default=True,
        description="Whether later changes to a pod reach its delegate. By default they do.",
    )
    service_types: tuple[Literal["NodePort", "LoadBalancer"], ...] = Field(
        default=(),
        description="The types that the copy of a Service may keep. Others become ClusterIP.",
    )
    ingress_hosts: tuple[Annotated[str, Field(pattern=HOST_PATTERN)], ...] = Field(
        default=(),
        description="The hosts that the copy of an Ingress may serve: names, or patterns with *. "
        "By default, none.",
    )
    annotations: tuple[str, ...] = Field(
        default=(),
        description="The annotations that the copies of Services and Ingresses may have: keys, or "
        "patterns with *. By default, none.",
    )


class SourceSpec(Model):
    pre_bind_wait: Duration | None = Field(
        None, description="How long a node is held for this source's verdict, such as 30s."
    )
    always_handover: bool = Field(
        False, description="Leave the choice of node to this cluster's own scheduler."
    )
    allow_logs: bool = Field(True, description="Let the source read its delegates' logs.")
    allow_exec: bool = Field(
        True, description="Let the source use exec, attach, cp and port-forward on its delegates."
    )
    quota: Quota = Field(
        {},
        description="The most that the source's reservations and delegates may request in all, "
        "by resource: such as cpu, memory, pods or nvidia.com/gpu.",
    )
    follow: Follow = Field(Follow(), description="What may follow the source's pods here.")


class Dial(Model):
    endpoint: str = Field(
        description="HOST:PORT of the source's proxy. Its certificate must name HOST.",
        pattern=ENDPOINT,
    )
    credentials_secret: str = Field(
        description="The Secret with ca.crt, tls.crt and tls.key, in the candidate's namespace.",
        min_length=1,
    )
    share_endpoints: tuple[Annotated[str, Field(pattern=ENDPOINT)], ...] = Field(
        (), description="HOST:PORT of each share, if the source has several proxies.", max_length=32
    )


class ClusterSourceSpec(SourceSpec):
    namespaces: list[Annotated[str, Field(pattern=NAMESPACE_PATTERN)]] = Field(
        description="Where the source may place pods: names, or patterns with *. No pattern "
        "covers kube-* or the candidate's own namespace."
    )
    dial: Dial | None = Field(None, description="Call the source, whose Target has dialsIn.")


class SourceStatus(Model):
    conditions: list[Condition] | None = Field(
        None, description="Ready says whether the source is connected, and if not, why."
    )
    links: int | None = Field(None, description="How many streams the source has open.")
    delegates: int | None = Field(
        None, description="How many delegates it has: for a Source, in this namespace."
    )


class ClusterSourceStatus(SourceStatus):
    dial: str | None = Field(None, description="connected, or why the candidate's dial fails.")


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    namespaced: bool
    chart: str
    spec: type[Model] | None = None
    status: type[Model] | None = None

    @property
    def plural(self) -> str:
        name = self.name.lower()
        return f"{name[:-1]}ies" if name.endswith("y") else f"{name}s"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        return resource_path(self.plural, namespace, name, subresource, group_version=API_VERSION)


TARGET = Kind(
    "Target",
    "A cluster where the pods of this namespace may go.",
    True,
    "berth-proxy",
    TargetSpec,
    TargetStatus,
)
CLUSTER_TARGET = Kind(
    "ClusterTarget",
    "A cluster where the pods of any namespace may go.",
    False,
    "berth-proxy",
    TargetSpec,
    TargetStatus,
)
SOURCE = Kind(
    "Source",
    "Lets the source whose certificate has this name place pods in this namespace.",
    True,
    "berth-candidate",
    SourceSpec,
    SourceStatus,
)
CLUSTER_SOURCE = Kind(
    "ClusterSource",
    "Lets the source whose certificate has this name place pods in the listed namespaces.",
    False,
    "berth-candidate",
    ClusterSourceSpec,
    ClusterSourceStatus,
)
ANCHOR = Kind(
    "Anchor",
    "Owns every delegate, so that no local controller adopts one. Deleting it deletes them.",
    False,
    "berth-candidate",
)
