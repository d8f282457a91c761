"""Whether pods that ask for election get it."""

from base64 import b64decode

import msgspec

from berth.api import names
from berth.kube.calls import create_pod, resource_path
from berth.kube.client import ApiError
from berthctl.access.cluster import Cluster
from berthctl.inspection.findings import Finding
from berthctl.inspection.installation_checks import restore
from proxy.webhook.certificate import CONFIGURATION, CONFIGURATIONS, SECRET

_SUBJECT = "election webhook"


async def check_webhook(cluster: Cluster, home: str, namespace: str) -> list[Finding]:
    """By a dry run, which takes the way that a real pod would."""
    chart = names.PROXY_SCHEDULER
    logs = f"kubectl logs -n {home} deployment/{chart}"
    if not (configuration := await cluster.find(f"{CONFIGURATIONS}/{CONFIGURATION}")):
        message = f"the MutatingWebhookConfiguration {CONFIGURATION} is missing"
        return [Finding("broken", _SUBJECT, message, restore(chart, home))]
    if not all(b64decode(h["clientConfig"].get("caBundle", "")) for h in configuration["webhooks"]):
        fix = f"a running proxy writes it from the Secret {SECRET}; see why none has: {logs}"
        return [Finding("broken", _SUBJECT, "it has no caBundle", fix)]
    if not (enabled := await _enabled_namespace(cluster, namespace)):
        where = f"namespace {namespace} is not" if namespace else "no namespace is"
        fix = f"kubectl label namespace {namespace or 'NAME'} {names.ENABLED}=true"
        return [Finding("warning", _SUBJECT, f"{where} enabled, so {names.ELECT} is ignored", fix)]
    metadata = {"generateName": "doctor-", "namespace": enabled, "annotations": {names.ELECT: ""}}
    spec = {"containers": [{"name": "main", "image": "none"}]}
    request = create_pod({"metadata": metadata, "spec": spec}, dry_run=True)
    reply = await cluster.send(request)
    if reply.ok:
        if msgspec.json.decode(reply.body)["spec"]["schedulerName"] != names.DEFAULT_SCHEDULER:
            return [Finding("ok", _SUBJECT, f"it elected a dry run in namespace {enabled}")]
        message = f"a dry run in namespace {enabled} was not elected"
        return [Finding("broken", _SUBJECT, message, restore(chart, home))]
    if not any(f'"{hook["name"]}"' in reply.message for hook in configuration["webhooks"]):
        if reply.code <= 0:
            raise ApiError(request, reply)
        return [Finding("unchecked", _SUBJECT, f"a dry run was refused: {reply.message}")]
    fix = f"make sure that a proxy is Ready and that API servers can reach it: {logs}"
    if "x509" in reply.message:
        fix = f"stop whatever else writes its caBundle; a running proxy restores it: {logs}"
    return [Finding("broken", _SUBJECT, reply.message, fix)]


async def _enabled_namespace(cluster: Cluster, only: str) -> str:
    fields = "status.phase=Active" + f",metadata.name={only}" * bool(only)
    for label in (f"{names.ENABLED}=true", "multicluster-scheduler=enabled"):
        path = resource_path("namespaces")
        found = [n async for n in cluster.items(path, labelSelector=label, fieldSelector=fields)]
        if found:
            return str(found[0]["metadata"]["name"])
    return ""
