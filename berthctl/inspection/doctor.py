"""`berthctl doctor`: runs the checks that suit what a cluster has installed."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

from berth.api import kinds, names
from berth.kube.client import ApiError
from berth.kube.objects import Object
from berthctl.access.cluster import Cluster
from berthctl.inspection import installation_checks, leftovers, link_checks, reading
from berthctl.inspection.findings import Finding
from berthctl.inspection.shares import check_shares
from berthctl.inspection.webhook_check import check_webhook
from berthctl.link.installation import home_of
from berthctl.overlap import together

Peers = list[tuple[kinds.Kind, Object]]


async def examine(cluster: Cluster, namespace: str) -> list[Finding]:
    await reading.check_namespace_exists(cluster, reading.checked_namespace(namespace))
    served = await reading.served_charts(cluster)
    findings: list[Finding] = []
    for chart in reading.PEER_KINDS:
        hidden: list[Finding] = []
        peers = await _peers(cluster, chart, namespace, hidden) if chart in served else []
        home = None
        with _unless_forbidden(chart, findings if chart in served else []):
            home = await home_of(cluster, chart)
        if home is None:
            findings += hidden + _complaints(peers)
        elif home:
            findings += hidden
            findings += await _examine_chart(cluster, chart, home, namespace, peers, not hidden)
        elif peers:
            kind, first = peers[0]
            message = f"it is not installed, yet there is {kind.name} {first.metadata.name}"
            findings.append(Finding("broken", chart, message, _install(chart)))
    if not findings:
        fix = _install(
            f"{names.PROXY_SCHEDULER} in a source, or {names.CANDIDATE_SCHEDULER} in a target,"
        )
        return [Finding("broken", f"context {cluster.context}", "Berth is not installed", fix)]
    return list(dict.fromkeys(findings))


async def _examine_chart(
    cluster: Cluster, chart: str, home: str, namespace: str, peers: Peers, sees_all: bool
) -> list[Finding]:
    findings = await _run("CRDs", installation_checks.check_crds(cluster, chart))
    findings += await _run(
        "permissions", installation_checks.check_permissions(cluster, chart, home)
    )
    leader = None
    with _unless_forbidden(f"leader of {chart}", findings):
        leader = await reading.leader_of(cluster, chart, home)
    dialed = any(link_checks.dials_us(peer, chart) for _, peer in peers)
    if leader:
        findings.append(Finding("ok", chart, f"led by {leader}"))
        # Without a leader, statuses are stale.
        address = await link_checks.own_address(cluster, chart) if dialed else ""
        for kind, peer in peers:
            awaited_at = address if link_checks.dials_us(peer, chart) else ""
            findings.append(link_checks.judge_peer(kind, peer, awaited_at))
    elif leader is None:
        findings += _complaints(peers)
    else:
        findings.append(await installation_checks.explain_no_leader(cluster, chart, home))
    if sees_all:
        findings += await _examine_leftovers(cluster, chart, namespace, peers)
    for found in await together(
        _run("certificates", link_checks.check_peer_secret(cluster, peer, home))
        for _, peer in peers
    ):
        findings += found
    findings += await _run("certificates", link_checks.check_own_secret(cluster, chart, dialed))
    if chart == names.PROXY_SCHEDULER:
        findings += await _run("shares", check_shares(cluster, home))
        findings += await _run("virtual nodes", link_checks.check_cordons(cluster))
        findings += await _run("election webhook", check_webhook(cluster, home, namespace))
    elif leader:
        findings += await _run("Anchor", installation_checks.check_anchor(cluster, home))
    return findings


async def _run(subject: str, check: Awaitable[list[Finding]]) -> list[Finding]:
    findings: list[Finding] = []
    with _unless_forbidden(subject, findings):
        findings += await check
    return findings


async def _examine_leftovers(
    cluster: Cluster, chart: str, namespace: str, peers: Peers
) -> list[Finding]:
    is_proxy = chart == names.PROXY_SCHEDULER
    findings: list[Finding] = []
    keys = {reading.key_of(peer.metadata) for _, peer in peers}
    check = leftovers.check_targets if is_proxy else leftovers.check_sources
    with _unless_forbidden("leftovers", findings):
        findings += await check(cluster, namespace, keys)
        # The pods come first, and their fix names unlink too.
        if is_proxy and not findings:
            findings += await leftovers.check_half_links(cluster, namespace, keys)
    if not peers and all(finding.level == "unchecked" for finding in findings):
        message = f"it has no {'targets' if is_proxy else 'sources'}"
        fix = "berthctl link --source CONTEXT --target CONTEXT"
        findings.append(Finding("warning", chart, message, fix))
    return findings


@contextmanager
def _unless_forbidden(subject: str, findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.reply.code != 403:
            raise
        findings.append(Finding("unchecked", subject, error.reply.message))


def _complaints(peers: Peers) -> list[Finding]:
    """With the leader unknown, a good status may be stale, and so does not count."""
    judged = (link_checks.judge_peer(kind, peer) for kind, peer in peers)
    return [finding for finding in judged if finding.level != "ok"]


async def _peers(cluster: Cluster, chart: str, namespace: str, hidden: list[Finding]) -> Peers:
    peers = []
    for kind in reading.PEER_KINDS[chart]:
        try:
            with _unless_forbidden(f"{kind.name}s", hidden):
                peers += [(kind, each) for each in await reading.read_all(cluster, kind, namespace)]
        except ApiError as error:
            # The check of the CRDs reports this.
            if error.reply.code != 404:
                raise
    return peers


def _install(what: str) -> str:
    return f"build the image and install the chart {what} as docs/install.md shows"
