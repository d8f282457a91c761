"""The kinds that follow a pod, and which objects a pod's spec refers to."""

import enum
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from berth.kube.calls import resource_path
from berth.kube.objects import Fields, Json
from berth.link.v1 import link_pb2 as wire

_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


class Followed(enum.StrEnum):
    CONFIG_MAP = "ConfigMap"
    SECRET = "Secret"
    ACCOUNT = "ServiceAccount"
    CLAIM_TEMPLATE = "ResourceClaimTemplate"
    SERVICE = "Service"
    INGRESS = "Ingress"

    @property
    def api_version(self) -> str:
        return _API_VERSIONS.get(self, "v1")

    @property
    def routes(self) -> bool:
        """Whether it leads to pods, rather than being named by them."""
        return self in (Followed.SERVICE, Followed.INGRESS)

    def path(self, namespace: str = "", name: str = "") -> str:
        plural = "ingresses" if self is Followed.INGRESS else f"{self.lower()}s"
        return resource_path(plural, namespace, name, group_version=self.api_version)


_API_VERSIONS = {
    Followed.CLAIM_TEMPLATE: "resource.k8s.io/v1",
    Followed.INGRESS: "networking.k8s.io/v1",
}
_BY_NAME = {kind.value: kind for kind in Followed}
# Every cluster makes its own.
_LOCAL = {(Followed.CONFIG_MAP, "kube-root-ca.crt"), (Followed.ACCOUNT, "default")}
# They are good only in the cluster that issued them, and in another they would be credentials.
LOCAL_SECRET_TYPES = ("kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token")


class Ref(NamedTuple):
    kind: Followed
    namespace: str
    name: str

    @classmethod
    def checked(cls, kind: str, namespace: str, name: str) -> "Ref | None":
        """None for what can never follow."""
        known = _BY_NAME.get(kind)
        if not known or (known, name) in _LOCAL or len(namespace) > 63:
            return None
        return cls(known, namespace, name) if _NAME.fullmatch(name) else None

    @classmethod
    def from_wire(cls, name: wire.ObjectName) -> "Ref | None":
        return cls.checked(name.kind, name.namespace, name.name)

    def to_wire(self) -> wire.ObjectName:
        return wire.ObjectName(kind=self.kind, namespace=self.namespace, name=self.name)

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace, self.name)

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}"'


# Most pods have none, and each empty set would take 200 bytes.
NO_REFS: frozenset[Ref] = frozenset()


class _Named(Fields, frozen=True):
    name: str = ""


class _Input(Fields, frozen=True):
    """Whatever may name a ConfigMap or a Secret: a variable's source, or a volume's."""

    name: str = ""
    secret_name: str = ""
    config_map: _Named | None = None
    config_map_ref: _Named | None = None
    config_map_key_ref: _Named | None = None
    secret: _Named | None = None
    secret_ref: _Named | None = None
    secret_key_ref: _Named | None = None
    node_publish_secret_ref: _Named | None = None
    sources: tuple["_Input", ...] | None = None


class _Variable(Fields, frozen=True):
    value_from: _Input | None = None


class ContainerOutline(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Json = msgspec.field(default_factory=dict)
    env: tuple[_Variable, ...] = ()
    env_from: tuple[_Input, ...] = ()


class _Claim(Fields, frozen=True):
    resource_claim_template_name: str = ""


class _Gate(Fields, frozen=True):
    condition_type: str


class Outline(Fields, frozen=True):
    """Of a pod's spec: what refers to other objects, and what can change."""

    containers: tuple[ContainerOutline, ...] = ()
    init_containers: tuple[ContainerOutline, ...] = ()
    ephemeral_containers: tuple[Json, ...] = ()
    # Each has its name, and its source under the key of its type.
    volumes: tuple[dict[str, str | _Input], ...] = ()
    image_pull_secrets: tuple[_Named, ...] = ()
    service_account_name: str = ""
    resource_claims: tuple[_Claim, ...] = ()
    active_deadline_seconds: int | None = None
    readiness_gates: tuple[_Gate, ...] = ()


class _Outlined(msgspec.Struct):
    spec: Outline = Outline()


_decode = msgspec.json.Decoder(_Outlined).decode


def outline_of(pod: bytes | msgspec.Raw) -> Outline:
    return _decode(pod).spec


def references(namespace: str, spec: Outline) -> frozenset[Ref]:
    named = (Ref.checked(kind, namespace, name) for kind, name in _names(spec) if name)
    return frozenset(filter(None, named))


def as_mark(refs: Iterable[Ref]) -> str:
    return ",".join(sorted(f"{ref.kind}/{ref.name}" for ref in refs))


def from_mark(namespace: str, mark: str) -> frozenset[Ref]:
    if not mark:
        return NO_REFS
    entries = (entry.partition("/") for entry in mark.split(","))
    refs = (Ref.checked(kind, namespace, name) for kind, _, name in entries)
    return frozenset(ref for ref in refs if ref and not ref.kind.routes)


def _names(spec: Outline) -> Iterator[tuple[Followed, str]]:
    yield Followed.ACCOUNT, spec.service_account_name
    for secret in spec.image_pull_secrets:
        yield Followed.SECRET, secret.name
    for claim in spec.resource_claims:
        yield Followed.CLAIM_TEMPLATE, claim.resource_claim_template_name
    ephemeral = (msgspec.convert(c, ContainerOutline) for c in spec.ephemeral_containers)
    for container in (*spec.containers, *spec.init_containers, *ephemeral):
        for source in (*container.env_from, *(variable.value_from for variable in container.env)):
            if source:
                yield from _names_in(source)
    for volume in spec.volumes:
        for form, details in volume.items():
            if isinstance(details, _Input):
                if form == "configMap":
                    yield Followed.CONFIG_MAP, details.name
                yield from _names_in(details)


def _names_in(source: _Input) -> Iterator[tuple[Followed, str]]:
    if named := source.config_map or source.config_map_ref or source.config_map_key_ref:
        yield Followed.CONFIG_MAP, named.name
    if named := (
        source.secret
        or source.secret_ref
        or source.secret_key_ref
        or source.node_publish_secret_ref
    ):
        yield Followed.SECRET, named.name
    yield Followed.SECRET, source.secret_name
    for projected in source.sources or ():
        yield from _names_in(projected)
