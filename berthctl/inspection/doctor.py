"""`berthctl doctor`: runs the checks that suit what a cluster has installed."""

from collections.abc import Awaitable

from berth.api import kinds, names
from berth.kube.client import ApiError
from berth.kube.objects import Object
from berthctl.cluster import Cluster
from berthctl.inspection import installation_checks, link_checks, reading
from berthctl.inspection.findings import Finding
from berthctl.inspection.webhook_check import check_webhook
from berthctl.link.installation import home_of


async def examine(cluster: Cluster, namespace: str) -> list[Finding]:
    await reading.check_namespace_exists(cluster, reading.checked_namespace(namespace))
    served, findings = await reading.served_charts(cluster), []
    for chart in reading.PEER_KINDS:
        home = await home_of(cluster, chart)
        peers = await _peers(cluster, chart, namespace) if chart in served else []
        if home:
            findings += await _examine_chart(cluster, chart, home, namespace, peers)
        elif peers:
            kind, first = peers[0]
            message = f"it is not installed, yet there is {kind.name} {first.metadata.name}"
            findings.append(Finding("broken", chart, message, _install(chart)))
    if not findings:
        fix = f"{_install(names.PROXY_SCHEDULER)}; in a target, {names.CANDIDATE_SCHEDULER}"
        return [Finding("broken", f"context {cluster.context}", "Berth is not installed", fix)]
    return list(dict.fromkeys(findings))


async def _examine_chart(
    cluster: Cluster, chart: str, home: str, namespace: str, peers: list[tuple[kinds.Kind, Object]]
) -> list[Finding]:
    findings: list[Finding] = []

    async def run(subject: str, check: Awaitable[list[Finding]]) -> None:
        try:
            findings.extend(await check)
        except ApiError as error:
            if error.reply.code != 403:
                raise
            findings.append(Finding("unchecked", subject, error.reply.message))

    is_proxy = chart == names.PROXY_SCHEDULER
    await run("CRDs", installation_checks.check_crds(cluster, chart))
    await run("permissions", installation_checks.check_permissions(cluster, chart, home))
    if leader := await reading.leader_of(cluster, chart, home):
        findings.append(Finding("ok", chart, f"led by {leader}"))
        # Without a leader, statuses are stale.
        findings += [link_checks.judge_peer(kind, peer) for kind, peer in peers]
    else:
        findings.append(await installation_checks.explain_no_leader(cluster, chart, home))
    if not peers:
        message = f"it has no {'targets' if is_proxy else 'sources'}"
        fix = "berthctl link --source CONTEXT --target CONTEXT"
        findings.append(Finding("warning", chart, message, fix))
    for _, peer in peers:
        await run("certificates", link_checks.check_peer_secret(cluster, peer, home))
    dialed = any(p.spec.get("dialsIn") if is_proxy else "dial" not in p.spec for _, p in peers)
    await run("certificates", link_checks.check_own_secret(cluster, chart, dialed))
    if is_proxy:
        await run("virtual nodes", link_checks.check_cordons(cluster))
        await run("election webhook", check_webhook(cluster, home, namespace))
    elif leader:
        await run("Anchor", installation_checks.check_anchor(cluster, home))
    return findings


async def _peers(cluster: Cluster, chart: str, namespace: str) -> list[tuple[kinds.Kind, Object]]:
    peers = []
    for kind in reading.PEER_KINDS[chart]:
        try:
            peers += [(kind, each) for each in await reading.read_all(cluster, kind, namespace)]
        except ApiError as error:
            # The check of the CRDs reports this.
            if error.reply.code != 404:
                raise
    return peers


def _install(chart: str) -> str:
    return f"helm install {chart} charts/{chart} -n berth-system --set clusterName=NAME"
