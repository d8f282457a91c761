"""Makes or mends a link. It reads and checks everything first, and only then writes."""

from contextlib import suppress
from dataclasses import dataclass, field

from berth.api import names
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.objects import Json
from berth.link import credentials
from berth.net import pki
from berth.net.pki import CERTIFICATE_FILE
from berthctl.access.cluster import Cluster
from berthctl.link import issuing, wishes
from berthctl.link.installation import RBAC, Installation, find_endpoint, find_installation
from berthctl.link.parts import Mark, Part, Say, parts_of
from berthctl.link.wishes import Wish

_OTHER_TARGET = "choose another --target-name"
_OTHER_SOURCE = "choose another --source-name"
_MAX_COMMON_NAME = 64


@dataclass
class Link:
    proxy: Installation
    candidate: Installation
    target: Part
    source: Part
    mark: Mark
    dials_in: bool
    # Without an earlier status that could be stale.
    new: bool
    endpoint: str = ""
    # The type of the Service that gave the endpoint, if one did.
    found_by: str = ""
    writes: list[tuple[Part, Json, Mark | None]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def listener(self) -> Installation:
        return self.proxy if self.dials_in else self.candidate

    @property
    def dialer(self) -> Installation:
        return self.candidate if self.dials_in else self.proxy

    @property
    def dial(self) -> Json:
        """The endpoint and the Secret that the dialer uses now."""
        return dict(self.source.spec.get("dial", {})) if self.dials_in else self.target.spec

    @property
    def granted(self) -> list[str]:
        return list(self.source.spec.get("namespaces", [self.source.namespace]))


async def establish(source: Cluster, target: Cluster, wish: Wish, say: Say) -> Link:
    link = await _survey(source, target, wish)
    await _choose_endpoint(link, wish)
    await _plan(link, wish)
    for part, fields, mark in link.writes:
        await part.write(fields, say, mark)
    for note in link.notes:
        say(note)
    for name in link.granted:
        if "*" not in name and not await target.find(resource_path("namespaces", name=name)):
            say(f"context {target.context}: namespace {name} is granted, but does not exist yet")
    return link


async def _survey(source: Cluster, target: Cluster, wish: Wish) -> Link:
    proxy = await find_installation(source, names.PROXY_SCHEDULER)
    candidate = await find_installation(target, names.CANDIDATE_SCHEDULER)
    namespace, name = wish.namespace, wish.target_name or candidate.cluster_name
    for cluster in (source, target) if namespace else ():
        if not await cluster.find(resource_path("namespaces", name=namespace)):
            raise UserError(f"context {cluster.context}: there is no namespace {namespace}")
    mark = Mark(proxy.cluster_uid, candidate.cluster_uid, f"{namespace}/{name}".lstrip("/"))
    made = await Part(source, "Target" if namespace else "ClusterTarget", namespace, name).read()
    made.claim(mark, _OTHER_TARGET)

    sources = [*await parts_of(target, "ClusterSource"), *await parts_of(target, "Source")]
    in_scope = (each for each in sources if each.namespace in ("", namespace))
    ours = next((each for each in in_scope if Mark.of(each.found or {}) == mark), None)
    dialed_in = bool(made.spec.get("dialsIn") if made.found else ours and ours.spec.get("dial"))
    if wish.dials_in and (made.found or ours) and not dialed_in:
        raise UserError(f"{made if made.found else ours} does not dial in; unlink it first")
    dials_in = wish.dials_in or dialed_in
    if dials_in and len(mark.key) > _MAX_COMMON_NAME:
        raise UserError(f"{mark.key} is too long for a certificate's name; {_OTHER_TARGET}")

    known_as = ours.name if ours else await _certified_name(proxy, made, mark)
    # A namespace's users can read their certificate, so it must not bear the cluster's name. They
    # can also write its objects, so they must not be able to choose the name that way.
    usual = f"{proxy.cluster_name}-{namespace}" if namespace else known_as or proxy.cluster_name
    own_name = wish.source_name or usual
    if known_as not in ("", own_name):
        raise UserError(f"{made} has the source name {known_as}; give that as --source-name")
    wishes.name("--source-name", own_name)
    for other in sources:
        # People may grant more to a source that is linked, or wait for a cluster with a Source.
        added = not Mark.of(other.found or {}) and (ours or (other.namespace and not namespace))
        if other.name == own_name and not added:
            other.claim(mark, _OTHER_SOURCE)
    # Only a ClusterSource can dial.
    place = "" if dials_in else namespace
    grant = ours or Part(target, "Source" if place else "ClusterSource", place, own_name)
    return Link(proxy, candidate, made, grant, mark, dials_in, new=not made.found)


async def _certified_name(proxy: Installation, target: Part, mark: Mark) -> str:
    """Placed pods are known in the target by the source's name, so that must never change."""
    secret = await _secret_of(proxy, target).read()
    if secret.found and Mark.of(secret.found) == mark:
        with suppress(ValueError):
            name = pki.common_name(secret.files.get(CERTIFICATE_FILE, b""))
            return wishes.name(str(secret), name)
    return ""


def _secret_of(proxy: Installation, target: Part) -> Part:
    return Part(proxy.cluster, "Secret", target.namespace or proxy.namespace, target.name)


async def _choose_endpoint(link: Link, wish: Wish) -> None:
    """One that a person gave or edited stays. One that was found follows the Service."""
    holder, current = link.source if link.dials_in else link.target, link.dial.get("endpoint", "")
    if wish.endpoint or current not in ("", holder.annotations.get(names.FOUND_ENDPOINT)):
        link.endpoint = wish.endpoint or current
    else:
        link.endpoint, link.found_by = await find_endpoint(link.listener, wish.seconds)


async def _plan(link: Link, wish: Wish) -> None:
    source, target = link.source, link.target
    signer = listener = await _plan_listener(link, wish)
    secret = _secret_of(link.proxy, target)
    in_use = target.spec.get("credentialsSecret", secret.name) == secret.name
    if link.dials_in:
        if in_use:
            (await secret.read()).claim(link.mark, _OTHER_TARGET)
            files = issuing.with_authority(secret, secret.files, None, wish.validity)
            link.writes.append((secret, {"data": credentials.encode(files)}, link.mark))
        else:
            secret.name = target.spec["credentialsSecret"]
            files = (await secret.read()).files
        signer = credentials.trust_in(secret, files)
        target_spec: Json = {"dialsIn": True, "credentialsSecret": secret.name}
        secret = Part(source.cluster, "Secret", link.candidate.namespace, f"{source.name}.dial")
    dial = {"endpoint": link.endpoint}
    dial["credentialsSecret"] = link.dial.get("credentialsSecret", secret.name)
    if dial["credentialsSecret"] == secret.name:
        await _plan_dialer(link, await secret.read(), signer, listener.ca)

    source_spec: Json = {}
    if not source.namespace:
        default = [] if source.found else [wish.namespace or link.proxy.cluster.namespace]
        if default and not wish.grants and not wish.namespace:
            _check_default(link, default[0])
        wanted = [*source.spec.get("namespaces", ()), *(wish.grants or default)]
        source_spec["namespaces"] = list(dict.fromkeys(wanted))
    found = {names.FOUND_ENDPOINT: link.endpoint if link.found_by else ""}
    note = {"metadata": {"annotations": found}}
    own = {"self": True} if link.mark.source_uid == link.mark.target_uid else {}
    # An older link of a cluster to itself, or a namespace's, places delegates.
    own = {} if target.found or target.namespace else own
    if link.dials_in:
        # In this order the first dial is expected.
        link.writes.append((target, {"spec": target_spec | own}, link.mark))
        link.writes.append((source, {"spec": source_spec | {"dial": dial}} | note, link.mark))
    else:
        link.writes.append((source, {"spec": source_spec}, link.mark))
        link.writes.append((target, {"spec": dial | own} | note, link.mark))


def _check_default(link: Link, namespace: str) -> None:
    if namespace.startswith("kube-") or namespace == link.candidate.namespace:
        context = link.proxy.cluster.context
        raise UserError(f"context {context}: {namespace} is not granted unasked; give --grant")


async def _plan_listener(link: Link, wish: Wish) -> credentials.Trust:
    installed = link.listener
    secret = await Part(installed.cluster, "Secret", *installed.own_secret).read()
    files = issuing.with_authority(secret, secret.files, wish.authority, wish.validity)
    files = issuing.with_host(files, link.endpoint)
    if installed.mounted:
        lacking = {name for name in files if files[name] != secret.files.get(name)}
        if lacking := lacking - {credentials.CA_KEY_FILE}:
            raise UserError(f"{secret} is the chart's tlsSecret; set its {min(lacking)} yourself")
        if not link.dials_in and credentials.CA_KEY_FILE not in secret.files:
            link.notes.append(f"{secret} has no ca.key, so the link's certificate cannot renew")
    else:
        fields: Json = {"data": credentials.encode(files)}
        if not secret.found:
            fields["metadata"] = {"annotations": {names.LINK_CA: issuing.fingerprint(files)}}
        link.writes.append((secret, fields, None))
    return credentials.trust_in(secret, files)


async def _plan_dialer(link: Link, secret: Part, signer: credentials.Trust, peer_ca: bytes) -> None:
    remedy = _OTHER_SOURCE if link.dials_in else _OTHER_TARGET
    secret.claim(link.mark, remedy)
    if secret.found and not credentials.renews(secret.annotations):
        return
    name = link.mark.key if link.dials_in else link.source.name
    files = issuing.for_dialer(name, secret.files, signer, peer_ca)
    fields: Json = {"type": "kubernetes.io/tls", "data": credentials.encode(files)}
    if not secret.found:
        fields["metadata"] = {"annotations": {names.RENEW: "true"}}
    link.writes.append((secret, fields, link.mark))

    # The daemon may write this one Secret, and no other.
    role = f"berth-renew-{secret.name}"
    rule = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret.name]}
    account = {"name": link.dialer.chart, "namespace": link.dialer.namespace}
    binding = {
        "roleRef": {"apiGroup": RBAC.partition("/")[0], "kind": "Role", "name": role},
        "subjects": [{"kind": "ServiceAccount"} | account],
    }
    rights: dict[str, Json] = {
        "Role": {"rules": [rule | {"verbs": ["get", "patch"]}]},
        "RoleBinding": binding,
    }
    for kind, content in rights.items():
        part = await Part(secret.cluster, kind, secret.namespace, role).read()
        part.claim(link.mark, remedy)
        link.writes.append((part, {} if part.found else content, link.mark))
