"""What the copy of an original may be, by the target's rules."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from berth.api import names
from berth.api.contents import (
    Content,
    Http,
    Ingress,
    IngressSpec,
    Marks,
    Secret,
    Service,
    ServiceSpec,
    content_of,
)
from berth.api.kinds import Follow
from berth.api.references import LOCAL_SECRET_TYPES, Followed

_CLASS = "kubernetes.io/ingress.class"
_INTERNAL = ServiceSpec()
_MAX_HOSTS = 128


class Shape(NamedTuple):
    # None if there is to be no copy.
    content: Content | None
    # Why there is none, or why it is less than its original.
    remark: str = ""


class Surroundings(NamedTuple):
    source: str
    rules: Follow
    # Whether the Service of this name is a copy of the same source's.
    is_own_service: Callable[[str], bool]
    # The hosts of the Ingresses that go before this one.
    taken_hosts: Iterable[str]


def shape(kind: Followed, sent: bytes, around: Surroundings) -> Shape:
    try:
        content = content_of(kind, sent)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # The error might quote it.
        return Shape(None, "it cannot be read")
    match content:
        case Secret() if content.type in LOCAL_SECRET_TYPES:
            return Shape(None, "a Secret of this type is never copied")
        case Service():
            return _service(content, around)
        case Ingress():
            return _ingress(content, around)
    return Shape(content)


def _service(original: Service, around: Surroundings) -> Shape:
    spec, remark = original.spec, ""
    if not spec.selects:
        return Shape(None, "it selects no pods")
    marks, barred = _marks(original.metadata, around.rules)
    if spec.type != _INTERNAL.type:
        if spec.type not in around.rules.service_types:
            remark = f"its copy is a ClusterIP, since {_setting('serviceTypes')} lacks {spec.type}"
        elif barred:
            # It may be what keeps the load balancer private.
            remark = f"its copy is a ClusterIP, since {barred}"
    if remark or spec.type == _INTERNAL.type:
        spec = replace(
            spec,
            type=_INTERNAL.type,
            external_traffic_policy=_INTERNAL.external_traffic_policy,
            load_balancer_class=None,
            load_balancer_source_ranges=(),
            allocate_load_balancer_node_ports=_INTERNAL.allocate_load_balancer_node_ports,
        )
    spec = replace(spec, selector=spec.selector | {names.SOURCE: around.source})
    return Shape(Service(marks, spec), remark)


def _ingress(original: Ingress, around: Surroundings) -> Shape:
    marks, barred = _marks(original.metadata, around.rules, also=[_CLASS])
    if barred:
        # It may be what asks callers for a password.
        return Shape(None, barred)
    rules = []
    for rule in original.spec.rules:
        paths = tuple(p for p in rule.http.paths if around.is_own_service(p.backend.service.name))
        if paths:
            rules.append(replace(rule, http=Http(paths)))
    default = original.spec.default_backend
    if default and not around.is_own_service(default.service.name):
        default = None
    if not rules and not default:
        return Shape(None)
    spec: IngressSpec = replace(original.spec, rules=tuple(rules), default_backend=default)
    if len(spec.hosts()) > _MAX_HOSTS:
        return Shape(None, f"it has more than {_MAX_HOSTS} hosts")
    taken = set(around.taken_hosts)
    for host in sorted(host or "*" for host in spec.hosts()):
        if not _among(host, around.rules.ingress_hosts):
            return Shape(None, f"{_setting('ingressHosts')} lacks {host}")
        if any(_covers(host, other) or _covers(other, host) for other in taken):
            return Shape(None, f"another Ingress serves {host}")
    return Shape(Ingress(marks, spec))


def _covers(host: str, other: str) -> bool:
    return other.endswith(host[1:]) if host.startswith("*") else host == other


def _marks(marks: Marks, rules: Follow, also: Collection[str] = ()) -> tuple[Marks, str]:
    """Those that are allowed, and a word on the first annotation that is not."""
    labels, annotations = _without_own(marks.labels), _without_own(marks.annotations)
    allowed = {k: v for k, v in annotations.items() if k in also or _among(k, rules.annotations)}
    barred = min(annotations.keys() - allowed.keys(), default="")
    return Marks(labels, allowed), barred and f"{_setting('annotations')} lacks {barred}"


def _without_own(marks: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in marks.items() if not key.startswith(f"{names.GROUP}/")}


def _among(text: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _setting(name: str) -> str:
    return f"the Source's follow.{name}"
