"""Who is calling, and whether they may, as a kubelet asks its API server."""

import asyncio

from cryptography import x509
from cryptography.x509.oid import NameOID

from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Json
from berth.link.tunnel_terms import TunnelError

_TOKEN_REVIEWS = resource_path("tokenreviews", group_version="authentication.k8s.io/v1")
_ACCESS_REVIEWS = resource_path("subjectaccessreviews", group_version="authorization.k8s.io/v1")
# Anyone can cause one, so they must not crowd out the proxy's other calls.
_TOKEN_REVIEWS_AT_ONCE = 4


class Callers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._token_turns = asyncio.Semaphore(_TOKEN_REVIEWS_AT_ONCE)

    async def identify(self, certificate: bytes | None, authorization: str) -> Json:
        """The user, as an access review names one. `certificate` has passed the handshake."""
        if certificate:
            subject = x509.load_der_x509_certificate(certificate).subject
            names, groups = (
                [str(attribute.value) for attribute in subject.get_attributes_for_oid(oid)]
                for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
            )
            if names and names[-1]:
                return {"user": names[-1], "groups": [*groups, "system:authenticated"]}
        scheme, _, token = authorization.strip().partition(" ")
        if scheme.lower() == "bearer" and token.strip():
            async with self._token_turns:
                status = await self._review(_TOKEN_REVIEWS, {"token": token.strip()})
            if status.get("authenticated"):
                user: Json = status["user"]
                return {"user": user.pop("username"), **user}
        raise TunnelError(401, "Unauthorized")

    async def authorize(self, user: Json, verb: str, node: str) -> None:
        """With no `node`, the user needs the right on all nodes."""
        wish = {"verb": verb, "resource": "nodes", "subresource": "proxy", "name": node}
        status = await self._review(_ACCESS_REVIEWS, user | {"resourceAttributes": wish})
        if not status.get("allowed"):
            raise TunnelError(403, f"{user['user']} may not {verb} nodes/proxy of the pod's node")

    async def _review(self, path: str, spec: Json) -> Json:
        try:
            return dict((await self._client.call(Request("POST", path, {"spec": spec})))["status"])
        except ApiError as error:
            raise TunnelError(500, f"the proxy cannot check the caller: {error}") from None
