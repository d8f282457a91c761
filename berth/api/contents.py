"""What a copy takes from its original. Decoding drops all else, on both sides of the link."""

from collections.abc import Iterator

import msgspec

from berth.api.references import Followed
from berth.kube.objects import Fields, Json


class Marks(Fields, frozen=True):
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class ConfigMap(Fields, frozen=True):
    data: dict[str, str] = msgspec.field(default_factory=dict)
    binary_data: dict[str, str | None] = msgspec.field(default_factory=dict)


class Secret(Fields, frozen=True):
    type: str = "Opaque"
    data: dict[str, str | None] = msgspec.field(default_factory=dict)

    def __repr__(self) -> str:
        return "Secret()"


class Account(Fields, frozen=True):
    """Not its annotations, which a cloud takes for a grant of its own roles."""

    automount_service_account_token: bool | None = None


class ClaimTemplate(Fields, frozen=True):
    spec: Json = msgspec.field(default_factory=dict)


class ServicePort(Fields, frozen=True):
    port: int
    name: str = ""
    protocol: str = "TCP"
    app_protocol: str | None = None
    target_port: int | str = 0


class ServiceSpec(Fields, frozen=True):
    """No address and no node port: those are the target's to give."""

    type: str = "ClusterIP"
    selector: dict[str, str] = msgspec.field(default_factory=dict)
    ports: tuple[ServicePort, ...] = ()
    cluster_ip: str = msgspec.field(name="clusterIP", default="")
    publish_not_ready_addresses: bool = False
    session_affinity: str = "None"
    session_affinity_config: Json | None = None
    internal_traffic_policy: str = "Cluster"
    traffic_distribution: str | None = None
    external_traffic_policy: str = "Cluster"
    load_balancer_class: str | None = None
    load_balancer_source_ranges: tuple[str, ...] = ()
    allocate_load_balancer_node_ports: bool = True

    @property
    def selects(self) -> bool:
        return bool(self.selector) and self.type != "ExternalName"


class Service(Fields, frozen=True):
    metadata: Marks = Marks()
    spec: ServiceSpec = ServiceSpec()


class _ServiceBackend(Fields, frozen=True):
    name: str = ""
    port: Json = msgspec.field(default_factory=dict)


class _Backend(Fields, frozen=True):
    service: _ServiceBackend = _ServiceBackend()


class Path(Fields, frozen=True):
    backend: _Backend
    path: str = ""
    path_type: str = ""


class Http(Fields, frozen=True):
    paths: tuple[Path, ...] = ()


class Rule(Fields, frozen=True):
    host: str = ""
    http: Http = Http()


class Tls(Fields, frozen=True):
    hosts: tuple[str, ...] = ()
    secret_name: str = ""


class IngressSpec(Fields, frozen=True):
    ingress_class_name: str | None = None
    default_backend: _Backend | None = None
    rules: tuple[Rule, ...] = ()
    tls: tuple[Tls, ...] = ()

    def services(self) -> Iterator[str]:
        if self.default_backend:
            yield self.default_backend.service.name
        yield from (path.backend.service.name for rule in self.rules for path in rule.http.paths)

    def hosts(self) -> set[str]:
        """An empty one stands for every host that no other rule names."""
        hosts = {rule.host for rule in self.rules} | {h for tls in self.tls for h in tls.hosts}
        return hosts | {""} if self.default_backend else hosts


class Ingress(Fields, frozen=True):
    metadata: Marks = Marks()
    spec: IngressSpec = IngressSpec()


Content = ConfigMap | Secret | Account | ClaimTemplate | Service | Ingress
FORMS: dict[Followed, type[Content]] = {
    Followed.CONFIG_MAP: ConfigMap,
    Followed.SECRET: Secret,
    Followed.ACCOUNT: Account,
    Followed.CLAIM_TEMPLATE: ClaimTemplate,
    Followed.SERVICE: Service,
    Followed.INGRESS: Ingress,
}


def content_of(kind: Followed, raw: bytes | msgspec.Raw) -> Content:
    content: Content = msgspec.json.decode(raw, type=FORMS[kind])
    if isinstance(content, Service) and content.spec.cluster_ip != "None":
        return Service(content.metadata, msgspec.structs.replace(content.spec, cluster_ip=""))
    return content
