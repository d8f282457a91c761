"""Whether each link is open, and its certificates will last."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from berth.api import kinds, names
from berth.errors import UserError
from berth.kube.calls import Request
from berth.kube.client import ApiError
from berth.kube.objects import Object
from berth.link import credentials
from berth.link.credentials import CredentialsError, Secret, SecretName
from berth.net import pki
from berth.net.pki import CA_FILE, CERTIFICATE_FILE
from berthctl.access.cluster import Cluster
from berthctl.inspection import reading
from berthctl.inspection.findings import Finding
from berthctl.link.installation import find_installation, where_it_listens
from proxy.core.targets.fleet import virtual_node_name

_NOTICE = timedelta(days=30)
_RELINK = "run berthctl link again"
_OTHER_SIDE = "run berthctl doctor in the other cluster"
# By what a condition's reason and message say. The first that matches counts.
_FIXES = {
    r"^InvalidSpec": "correct that field: kubectl edit {object}",
    r"^NotSelf": "point it at this cluster's own candidate, or unset self: kubectl edit {object}",
    r"^NoVirtualNode": "remove what stands in the way of the Node {node}",
    r"the chart \S+ is not installed": "install it there, as docs/install.md shows",
    rf"named '{names.NAMESPACE_SELF}'": "have the cluster's owner create it: see docs/clusters.md",
    r"Secret \S+.*forbidden": f"let the daemon's service account get that Secret, or {_RELINK}",
    r"Secret |certificate has expired": f"mend the Secret, or {_RELINK}",
    r"PERMISSION_DENIED": f"create that Source or ClusterSource in the target, or {_RELINK}",
    r"speaks protocol": "upgrade the older of the two daemons",
    r"(?i)host ?name verification|peer name": f"{_RELINK} with an --endpoint of this host",
    r"(?i)certificate|handshake|ssl|tls": f"the two sides do not trust each other; {_RELINK}",
    r"(?i)dns|resolv|lookup": "correct the endpoint's host name: kubectl edit {object}",
    r"no link to": (
        f"check the endpoint and any firewall on the way; {_OTHER_SIDE} for its Service's "
        "address, and give the right one to berthctl link --endpoint"
    ),
    r"": _OTHER_SIDE,
}


def dials_us(peer: Object, chart: str) -> bool:
    is_proxy = chart == names.PROXY_SCHEDULER
    return bool(peer.spec.get("dialsIn")) if is_proxy else "dial" not in peer.spec


async def own_address(cluster: Cluster, chart: str) -> str:
    try:
        return await where_it_listens(await find_installation(cluster, chart))
    except UserError:
        # The check of its certificate reports this.
        return ""


def judge_peer(kind: kinds.Kind, peer: Object, address: str = "") -> Finding:
    """`address` says where a peer that should dial this cluster would reach it."""
    meta, ready = peer.metadata, reading.ready_condition(peer)
    key = reading.key_of(meta)
    subject = f"{kind.name} {key}"
    if not ready:
        fix = "if it is not new, the daemon has not read it or may not write it; see its log"
        return Finding("broken", subject, "it has no status", fix)
    if ready["status"] != "True":
        # Less the endpoint, whose name may hold any word.
        said = re.sub(r"(?<=no link to) \S+", "", f"{ready['reason']} {ready['message']}")
        fix = next(fix for pattern, fix in _FIXES.items() if re.search(pattern, said))
        named = (
            f"{kind.plural}.{names.GROUP}/{meta.name}" + f" -n {meta.namespace}" * kind.namespaced
        )
        fix = fix.format(object=named, node=virtual_node_name(key))
        if address and ready["reason"] == "NoLink":
            fix += f"; {address}: if it dials elsewhere, run berthctl link with --endpoint"
        return Finding("broken", subject, ready["message"], fix)
    if peer.status.get("nodes") == 0 and not peer.spec.get("scaleUp"):
        fix = "add nodes there, or if it has an autoscaler, set spec.scaleUp"
        return Finding("warning", subject, "connected, but it has no nodes", fix)
    return Finding("ok", subject, ready["message"])


async def check_cordons(cluster: Cluster) -> list[Finding]:
    cordoned = await reading.cordoned_nodes(cluster)
    message = "cordoned, so its target gets no new pods"
    return [Finding("warning", f"Node {n}", message, f"kubectl uncordon {n}") for n in cordoned]


async def check_peer_secret(cluster: Cluster, peer: Object, home: str) -> list[Finding]:
    if not (name := peer.spec.get("dial", peer.spec).get("credentialsSecret")):
        return []
    listens = bool(peer.spec.get("dialsIn"))
    return await _check(cluster, SecretName(peer.metadata.namespace or home, name), listens, True)


async def check_own_secret(cluster: Cluster, chart: str, needed: bool) -> list[Finding]:
    """The one with which the daemon listens."""
    try:
        installed = await find_installation(cluster, chart)
    except ApiError:
        raise
    except UserError as error:
        return [Finding("unchecked", f"certificate of {chart}", str(error))]
    return await _check(cluster, installed.own_secret, True, needed)


async def _check(cluster: Cluster, name: SecretName, listens: bool, needed: bool) -> list[Finding]:
    request = Request("GET", name.path)
    reply = await cluster.send(request)
    if reply.code == 404:
        return [Finding("broken", str(name), "it does not exist", _RELINK)] if needed else []
    if not reply.ok:
        raise ApiError(request, reply)
    return [judge_secret(name, credentials.decode_secret(reply.body), listens, datetime.now(UTC))]


def judge_secret(name: SecretName, secret: Secret, listens: bool, now: datetime) -> Finding:
    files, renewing = secret.data, credentials.renews(secret.metadata.annotations)
    # A listener with a CA's key issues its own certificate.
    has_own = not listens or bool(files.get(CERTIFICATE_FILE))
    check: Callable[..., object] = credentials.credentials_in if has_own else credentials.trust_in
    fix = f"replace the certificates, or {_RELINK}"
    try:
        check("it", files)
    except CredentialsError as error:
        return Finding("broken", str(name), str(error).removeprefix("it: "), fix)
    ca_ends = max(each.not_valid_after_utc for each in pki.read_certificates(files[CA_FILE]))
    if ca_ends - now < _NOTICE:
        fix = "replace the CA on both sides: berthctl unlink, delete the Secret, and berthctl link"
        if ca_ends < now:
            return Finding("broken", str(name), f"{CA_FILE} expired {_on(ca_ends)}", fix)
        return Finding("warning", str(name), f"{CA_FILE} expires {_on(ca_ends)}", fix)
    if not has_own:
        return Finding("ok", str(name), f"{CA_FILE} expires {_on(ca_ends)}")
    ends, due = pki.expiry(files[CERTIFICATE_FILE]), pki.renewal_time(files[CERTIFICATE_FILE])
    message = f"{CERTIFICATE_FILE} expires {_on(ends)}"
    # Whoever renews it has had three quarters of its life.
    late = now > due + (ends - due) / 2
    if late and renewing:
        fix = f"read why in the daemon's log, or {_RELINK}"
        return Finding("warning", str(name), f"{message}, and its renewal is overdue", fix)
    if late and ends - now < _NOTICE:
        return Finding("warning", str(name), f"{message}, and Berth does not renew it", fix)
    return Finding("ok", str(name), message + ", and renews itself" * renewing)


def _on(moment: datetime) -> str:
    return f"on {moment:%Y-%m-%d %H:%M} UTC"
