"""Answers an API server's AdmissionReviews over TLS."""

import asyncio
import logging
from base64 import b64encode
from collections.abc import Sequence
from functools import partial

import msgspec
from aiohttp import web

from berth.errors import UserError
from berth.kube.client import Client
from berth.kube.objects import Json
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
    client: Client, listen: str, namespace: str, schedulers: Sequence[str]
) -> None:
    """Runs until cancelled. Every replica does, whether it leads or not."""
    host, port = _address(listen)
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
            try:
                await web.TCPSite(runner, host, port, ssl_context=certificate.context).start()
            except OSError as error:
                raise UserError(f"--webhook-listen {listen}: {error.strerror}") from None
            log.info("electing pods on %s", listen)
    finally:
        await runner.cleanup()


def _address(listen: str) -> tuple[str | None, int]:
    host, colon, port = listen.strip().rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and 0 < int(port[:6]) < 2**16):
        raise UserError(f"--webhook-listen: {listen!r} is not HOST:PORT or :PORT")
    return host.strip("[]") or None, int(port)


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
