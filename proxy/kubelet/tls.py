"""The endpoint's certificate, and the CA of its callers. Each replica keeps its own."""

import asyncio
import hashlib
import logging
import ssl
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from berth.api.names import PROXY_SCHEDULER, SOURCE_UID
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Json, Meta, find_condition
from berth.kube.watch import Watch
from berth.net import pki
from berth.net.listening import load_certificate
from proxy.targets.virtual_nodes import owners

log = logging.getLogger(__name__)

ELSEWHERE = f"In the target, use the pod whose label {SOURCE_UID} is your pod's UID"
_SIGNER = "kubernetes.io/kubelet-serving"
_REQUESTS = resource_path("certificatesigningrequests", group_version="certificates.k8s.io/v1")
_CLIENT_CA = "extension-apiserver-authentication"
_POLL_SECONDS, _REST_SECONDS = 5.0, 600.0
# An API server that refuses the stand-in quotes this name in the error that kubectl prints.
_HINT = "Berth: logs and exec are off. Describe the pod's node for why"
_MEANWHILE = (
    "Until it is signed, logs and exec are off if the API server verifies kubelets, but for "
    f"kubectl logs --insecure-skip-tls-verify-backend. {ELSEWHERE}"
)


class _ConfigMap(msgspec.Struct):
    metadata: Meta
    data: dict[str, str] = {}


class Tls:
    def __init__(self, client: Client, address: str, approves: bool) -> None:
        # For each virtual node and its Target.
        self.condition = condition("Unknown", "NoCertificate", "asking for a serving certificate")
        self.on_change: Callable[[], None] = lambda: None
        self._client = client
        self._address = address
        self._approves = approves
        self._client_ca = ""
        self._certificate, self._key = _stand_in(address)
        self._signed_until = datetime.min.replace(tzinfo=UTC)
        self._current = self._context()
        # A CA cannot be taken out of a context, so each handshake moves to the current one.
        self.listening = self._context()
        self.listening.sni_callback = lambda tls, *_: setattr(tls, "context", self._current)

    async def keep_current(self) -> None:
        client_ca = Watch(
            self._client,
            resource_path("configmaps", "kube-system"),
            msgspec.json.Decoder(_ConfigMap).decode,
            lambda found: self._trust(found.data.get("client-ca-file", "")),
            lambda uid, last: self._trust(""),
            selectors={"fieldSelector": f"metadata.name={_CLIENT_CA}"},
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(client_ca.run())
            while True:
                await self._obtain()
                due = pki.renewal_time(self._certificate)
                await asyncio.sleep(_POLL_SECONDS)
                # In steps, since this clock stops while the machine sleeps.
                while (left := (due - datetime.now(UTC)).total_seconds()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(min(left, _REST_SECONDS))

    async def _obtain(self) -> None:
        # The signer takes no other form of name. No node has this one.
        key, request = pki.new_request(
            f"system:node:{PROXY_SCHEDULER}.invalid", "system:nodes", [self._address]
        )
        name, pause = f"{PROXY_SCHEDULER}-{hashlib.sha256(request).hexdigest()[:10]}", 0.1
        while True:
            try:
                status = await self._advance(name, request)
                if certificate := b64decode(status.get("certificate", "")):
                    pki.check_pair(certificate, key)
                    break
                problem = f"The CertificateSigningRequest {name} {_progress(name, status)}"
            except (ApiError, ValueError) as error:
                problem = f"The proxy cannot get a serving certificate: {error}"
            if self._signed_until < datetime.now(UTC):
                self._tell("Unknown", "NoCertificate", f"{problem}. {_MEANWHILE}")
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, _POLL_SECONDS)
        self._certificate, self._key, self._signed_until = certificate, key, pki.expiry(certificate)
        self._current = self._context()
        self._tell("True", "Serving", "the proxy has a signed serving certificate")

    async def _advance(self, name: str, request: bytes) -> Json:
        """The request's status. It is made anew once Kubernetes has cleared it away."""
        try:
            found = await self._client.call(Request("GET", f"{_REQUESTS}/{name}"))
        except ApiError as error:
            if error.reply.code != 404:
                raise
            spec = {
                "signerName": _SIGNER,
                "request": b64encode(request).decode(),
                "usages": ["digital signature", "server auth"],
            }
            new = {
                "metadata": {"name": name, "ownerReferences": await owners(self._client)},
                "spec": spec,
            }
            found = await self._client.call(Request("POST", _REQUESTS, new))
        if b64decode(found["spec"]["request"]) != request:
            raise ValueError(f"the CertificateSigningRequest {name} is someone else's")
        if self._approves and not found["status"].get("conditions"):
            approval = {"type": "Approved", "status": "True", "reason": "BerthProxy"}
            found["status"] = {"conditions": [approval]}
            await self._client.call(Request("PUT", f"{_REQUESTS}/{name}/approval", found))
        return dict(found["status"])

    def _trust(self, client_ca: str) -> None:
        try:
            self._client_ca = pki.bundle(pki.read_certificates(client_ca.encode())).decode()
        except ValueError:
            log.warning("kube-system/%s has no client CA, so callers need tokens", _CLIENT_CA)
            self._client_ca = ""
        self._current = self._context()

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_certificate(context, self._certificate, self._key)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # A resumed session would skip the check against the current CA.
        context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
        if self._client_ca:
            context.load_verify_locations(cadata=self._client_ca)
        return context

    def _tell(self, status: str, reason: str, message: str) -> None:
        if (new := condition(status, reason, message)) != self.condition:
            self.condition = new
            log.info("logs and exec: %s", message)
            self.on_change()


def condition(status: str, reason: str, message: str) -> Json:
    return {"type": "LogsAndExec", "status": status, "reason": reason, "message": message}


def _progress(name: str, status: Json) -> str:
    conditions = tuple(status.get("conditions", ()))
    for kind, words in (("Denied", "was denied"), ("Failed", "has failed")):
        if verdict := find_condition(conditions, kind):
            return f"{words} ({verdict.get('message') or verdict.get('reason', 'no reason')})"
    if find_condition(conditions, "Approved"):
        return "is approved, but this cluster has not signed it, and some never do"
    return f"awaits: kubectl certificate approve {name}"


def _stand_in(address: str) -> tuple[bytes, bytes]:
    """A chain and its key, which do for an API server that does not verify kubelets.

    Go names an issuer in its error only if one in the chain has the right name and a wrong key.
    """
    own = pki.Authority.create(_HINT).issue(PROXY_SCHEDULER, hosts=[address])
    return own.certificate + pki.Authority.create(_HINT).certificate, own.key
