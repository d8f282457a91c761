"""Answers an API server's AdmissionReviews over TLS."""

import asyncio
import logging
from base64 import b64encode
from collections.abc import Sequence
from functools import partial

import msgspec
from aiohttp import web

from berth.kube.client import Client
from berth.kube.objects import Json
from berth.net.listening import Address
from proxy.webhook.certificate import Certificate
from proxy.webhook.election import NewPod, elect

log = logging.getLogger(__name__)

# An API server takes requests of 3 MiB, and a review wraps one.
MAX_BYTES = 4 * 2**20
_SHUTDOWN_SECONDS = 2.0


class _Request(msgspec.Struct):
    uid: str
    object: NewPod


class _Review(msgspec.Struct):
    request: _Request


async def serve_webhook(
    client: Client, listen: str, namespace: str, schedulers: Sequence[str], serving: asyncio.Event
) -> None:
    """Runs until cancelled. Every replica does, whether it leads or not."""
    address = Address.parse("--webhook-listen", listen)
    certificate = Certificate(client, namespace)
    app = web.Application(client_max_size=MAX_BYTES)
    # Under any path, since `webhook.url` may have one.
    app.router.add_post("/{path:.*}", partial(_answer, schedulers))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(certificate.run())
            await certificate.ready.wait()
            await address.listen(runner, certificate.context)
            log.info("electing pods on %s", address)
            serving.set()
    finally:
        await runner.cleanup()


async def _answer(schedulers: Sequence[str], request: web.Request) -> web.Response:
    try:
        review = msgspec.json.decode(await request.read(), type=_Review).request
    except (ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview of a pod: {error}") from None
    verdict = elect(review.object, schedulers)
    response: Json = {"uid": review.uid, "allowed": not verdict.denial}
    if verdict.denial:
        response["status"] = {"code": 400, "message": verdict.denial}
    if verdict.warning:
        response["warnings"] = [verdict.warning]
    if verdict.patch:
        patch = b64encode(msgspec.json.encode(verdict.patch)).decode()
        response |= {"patchType": "JSONPatch", "patch": patch}
    kind = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return web.json_response(kind | {"response": response})
