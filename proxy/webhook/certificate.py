"""Keeps the replicas' shared Secret, the configuration's caBundle and this server in step."""

import asyncio
import logging
import secrets
import ssl
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import UTC, datetime

from yarl import URL

from berth.kube.calls import APPLY_PATCH, STRATEGIC_PATCH, Request, patch, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Json, decode_object
from berth.kube.retry import persistently
from berth.kube.watch import Watch
from berth.net.listening import load_certificate
from berth.net.pki import CA_FILE, CERTIFICATE_FILE, KEY_FILE
from berth.tasks import happens_within
from proxy.webhook.renewal import renewed

log = logging.getLogger(__name__)

# An API server calls configurations in the order of their names, and never comes back to one that
# it has skipped. So this must follow any webhook that adds the annotation.
CONFIGURATION = "zzzzzzzz-berth-proxy"
SECRET = "berth-proxy-webhook"

_ADMISSION = "admissionregistration.k8s.io/v1"
CONFIGURATIONS = resource_path("mutatingwebhookconfigurations", group_version=_ADMISSION)
_CHECK_SECONDS = 600


class Certificate:
    """Every replica runs one. Each write is conditional, so they need no leader."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Set once the context has a certificate that API servers have been told to trust.
        self.ready = asyncio.Event()
        self._client = client
        self._secrets = resource_path("secrets", namespace)
        self._changed = asyncio.Event()
        self._held: Mapping[str, bytes] = {}

    async def run(self) -> None:
        def changed(*_: object) -> None:
            self._changed.set()

        async with asyncio.TaskGroup() as tasks:
            for path, name in ((CONFIGURATIONS, CONFIGURATION), (self._secrets, SECRET)):
                one = {"fieldSelector": f"metadata.name={name}"}
                watch = Watch(self._client, path, decode_object, changed, changed, selectors=one)
                tasks.create_task(watch.run())
            while True:
                self._changed.clear()
                await persistently("keeping the webhook's certificate", ApiError)(self._reconcile)
                await happens_within(self._changed, _CHECK_SECONDS)

    async def _reconcile(self) -> None:
        # In this order, so that a patch that names this version never carries an older bundle.
        configuration = await self._client.call(Request("GET", f"{CONFIGURATIONS}/{CONFIGURATION}"))
        secret = await self._read_secret()
        stored = {key: b64decode(text) for key, text in (secret.get("data") or {}).items()}
        # A deleted Secret is put back as it was, since API servers trust that.
        held = stored if secret else self._held
        endpoints = [hook["clientConfig"] for hook in configuration.get("webhooks") or ()]
        hosts = sorted(set(map(_host, endpoints)))
        if not hosts:
            return
        trusted = _all_trust(endpoints, held.get(CA_FILE, b""))
        wanted = renewed(held, hosts, trusted, datetime.now(UTC))
        owners = [_reference(configuration)]
        if wanted != stored or secret["metadata"].get("ownerReferences") != owners:
            if not await self._write(self._secret_write(secret, wanted, owners)):
                return
            log.info("wrote the Secret %s, for %s", SECRET, ", ".join(hosts))
        if not _all_trust(endpoints, wanted[CA_FILE]) and not await self._write(
            _bundle_write(configuration, wanted[CA_FILE])
        ):
            return
        if wanted != self._held:
            # New connections get it, and those that are open go on.
            load_certificate(self.context, wanted[CERTIFICATE_FILE], wanted[KEY_FILE])
            self._held = wanted
        self.ready.set()

    async def _read_secret(self) -> Json:
        try:
            return dict(await self._client.call(Request("GET", f"{self._secrets}/{SECRET}")))
        except ApiError as error:
            if error.reply.code != 404:
                raise
            return {}

    def _secret_write(
        self, secret: Json, wanted: Mapping[str, bytes], owners: list[Json]
    ) -> Request:
        path = f"{self._secrets}/{SECRET}"
        data = {key: b64encode(content).decode() for key, content in wanted.items()}
        metadata = {"name": SECRET, "ownerReferences": owners}
        if secret:
            version = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            gone = dict.fromkeys(secret.get("data") or ())
            return patch(path, {"metadata": metadata | version, "data": gone | data})
        # RBAC can confine an apply to one name, and a POST not. As a new manager, it conflicts
        # with whoever came first.
        manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
        manager = f"fieldManager=berth-proxy-{secrets.token_hex(4)}"
        return Request("PATCH", path, manifest, APPLY_PATCH, manager)

    async def _write(self, request: Request) -> bool:
        """False if someone else wrote first. Then there is another round."""
        reply = await self._client.send(request)
        if reply.code == 409:
            self._changed.set()
        elif not reply.ok:
            raise ApiError(request, reply)
        return reply.ok


def _host(endpoint: Json) -> str:
    if service := endpoint.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return URL(endpoint["url"]).raw_host or ""


def _all_trust(endpoints: list[Json], bundle: bytes) -> bool:
    return all(b64decode(endpoint.get("caBundle", "")) == bundle for endpoint in endpoints)


def _reference(configuration: Json) -> Json:
    """As the Secret's owner, so that uninstalling removes that too."""
    kind = {key: configuration[key] for key in ("apiVersion", "kind")}
    return kind | {key: configuration["metadata"][key] for key in ("name", "uid")}


def _bundle_write(configuration: Json, bundle: bytes) -> Request:
    endpoint = {"caBundle": b64encode(bundle).decode()}
    change = {
        "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
        "webhooks": [
            {"name": h["name"], "clientConfig": endpoint} for h in configuration["webhooks"]
        ],
    }
    return patch(f"{CONFIGURATIONS}/{CONFIGURATION}", change, STRATEGIC_PATCH)
