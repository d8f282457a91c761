"""Has the peer renew a dialer's certificate over the open link. The new key never leaves."""

import asyncio
import logging
from datetime import UTC, datetime

import grpc

from berth.kube.calls import patch
from berth.kube.client import Client
from berth.kube.retry import persistently
from berth.link import transport
from berth.link.credentials import CredentialsError, SecretName, credentials_in, encode, renews
from berth.link.pipes import RENEW
from berth.link.v1 import link_pb2 as wire
from berth.net import pki
from berth.observability.certificates import in_use, show_expiry

log = logging.getLogger(__name__)

# The Secret may be replaced meanwhile.
_REREAD_SECONDS = 600.0
# Whatever the peer issues, and whatever its clock says.
_PAUSE_SECONDS = 2.0


async def keep_renewed(client: Client, name: SecretName, channel: grpc.aio.Channel) -> None:
    with in_use(name):
        while True:
            retrying = persistently(f"renewing {name}", CredentialsError)
            wait: float = await retrying(_renew_if_due, client, name, channel)
            await asyncio.sleep(min(max(wait, _PAUSE_SECONDS), _REREAD_SECONDS))


async def _renew_if_due(client: Client, name: SecretName, channel: grpc.aio.Channel) -> float:
    """Returns the seconds until it is next worth a look."""
    secret = await name.read(client)
    show_expiry(name, secret.data.get(pki.CERTIFICATE_FILE, b""))
    if not renews(secret.metadata.annotations):
        return _REREAD_SECONDS
    try:
        due = pki.renewal_time(secret.data.get(pki.CERTIFICATE_FILE, b""))
    except ValueError as error:
        raise CredentialsError(str(error)) from None
    if (wait := (due - datetime.now(UTC)).total_seconds()) > 0:
        return wait
    key, request = pki.new_request()
    ask = channel.unary_unary(
        RENEW.path, wire.RenewRequest.SerializeToString, wire.RenewResponse.FromString
    )
    try:
        answer = await ask(
            wire.RenewRequest(certificate_request=request), timeout=transport.HELLO_SECONDS
        )
    except grpc.aio.AioRpcError as error:
        raise CredentialsError(f"{error.code().name}: {(error.details() or '')[:500]}") from None
    files = {pki.CERTIFICATE_FILE: answer.certificate, pki.KEY_FILE: key}
    if answer.ca:
        files[pki.CA_FILE] = answer.ca
    credentials_in("the peer's answer", secret.data | files)
    version = {"resourceVersion": secret.metadata.resource_version}
    reply = await client.send(patch(name.path, {"metadata": version, "data": encode(files)}))
    if not reply.ok:
        raise CredentialsError(reply.message)
    log.info("renewed %s until %s", name, pki.expiry(answer.certificate))
    return 0
