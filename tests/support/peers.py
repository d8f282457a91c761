"""Scripted peers for the real daemons, and a webhook for the real API servers, on loopback."""

import base64
import json
import queue
import ssl
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc

from berth.api import names
from berth.link import transport
from berth.link.pipes import CONNECT, TUNNEL
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION
from berth.net import pki
from berth.net.pki import Authority
from tests.support.builders import container, resource
from tests.support.sandbox import eventually, target_path

SECRETS = "/api/v1/namespaces/berth-system/secrets"


def link_credentials(sandbox, target):
    data = sandbox.source.get(f"{SECRETS}/{target}")["data"]
    return [base64.b64decode(data[key]) for key in pki.TLS_FILES]


def link_authority(sandbox):
    """The one that signs target-1's sources."""
    data = sandbox.targets[0].get(f"{SECRETS}/berth-candidate-link")["data"]
    return Authority.load(*(base64.b64decode(data[key]) for key in ("ca.crt", "ca.key")))


class HandSource:
    """Speaks the protocol to target-1 as a second cluster that is also called `source`."""

    def __init__(self, sandbox, credentials=None, version=PROTOCOL_VERSION, cluster=None):
        ca, certificate, key = link_credentials(sandbox, "target-1")
        endpoint = sandbox.source.get(target_path("target-1"))["spec"]["endpoint"]
        self._namespace = sandbox.source.namespace
        if credentials == "plaintext":
            self._channel = grpc.insecure_channel(endpoint)
        else:
            certificate, key = credentials or (certificate, key)
            tls = grpc.ssl_channel_credentials(ca, key, certificate)
            self._channel = grpc.secure_channel(endpoint, tls)
        self._outgoing = queue.SimpleQueue()
        connect = self._channel.stream_stream(
            CONNECT.path, wire.ProxyBatch.SerializeToString, wire.CandidateBatch.FromString
        )
        batches = connect(iter(self._outgoing.get, None), timeout=90)
        self.messages = (message for batch in batches for message in batch.messages)
        hello = wire.Hello(
            protocol_version=version, cluster_uid=cluster or str(uuid.uuid4()), target="target-1"
        )
        self.send(hello=hello)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._outgoing.put(None)
        self._channel.close()

    def send(self, **kind):
        self.send_batch([wire.ProxyMessage(**kind)])

    def send_batch(self, messages):
        self._outgoing.put(wire.ProxyBatch(messages=messages))

    def next(self, kind):
        return next(getattr(m, kind) for m in self.messages if m.WhichOneof("kind") == kind)

    def tunnel(self, *frames):
        """All that the candidate answers."""
        call = self._channel.stream_stream(
            TUNNEL.path, wire.TunnelFrame.SerializeToString, wire.TunnelFrame.FromString
        )
        answers = []
        with suppress(grpc.RpcError):
            answers += call(iter(frames), timeout=20)
        return answers

    def offer(self, name, template=None, **fields):
        """By default, of a pod that fills node-1."""
        spec = {
            "containers": [container(requests={"cpu": "8"})],
            "nodeSelector": {"kubernetes.io/hostname": "node-1"},
        }
        offer = wire.Offer(
            **{"namespace": self._namespace} | fields,
            attempt=wire.Attempt(pod_uid=name, number=1),
            pod_name=name,
            template=template or json.dumps({"spec": spec}).encode(),
            template_id=1,
        )
        self.send(offer=offer)
        return self.next("answer")


def credentials_secret(name, credentials, namespace="berth-system"):
    data = dict(zip(pki.TLS_FILES, (pem.decode() for pem in credentials), strict=True))
    secret = resource("v1", "Secret", name, stringData=data)
    secret["metadata"]["namespace"] = namespace
    return secret


@contextmanager
def silent_target(sandbox):
    """The ClusterTarget `silent`, whose candidate connects and then answers nothing."""

    def connect(batches, context):
        welcome = wire.CandidateMessage(welcome=wire.Welcome(ledger="silent", session="silent.1"))
        end = wire.CandidateMessage(inventory_end=wire.InventoryEnd())
        yield wire.CandidateBatch(messages=[welcome, end]).SerializeToString()
        for _ in batches:
            pass

    authority = Authority.create("silent")
    own = authority.issue("silent", hosts=["127.0.0.1"])
    handlers = {"Connect": grpc.stream_stream_rpc_method_handler(connect)}
    server = grpc.server(
        ThreadPoolExecutor(4),
        [grpc.method_handlers_generic_handler(transport.SERVICE, handlers)],
        options=transport.OPTIONS,
    )
    tls = grpc.ssl_server_credentials([(own.key, own.certificate)], own.ca, True)
    port = server.add_secure_port("127.0.0.1:0", tls)
    server.start()
    spec = {"endpoint": f"127.0.0.1:{port}", "credentialsSecret": "silent"}
    source = sandbox.source
    try:
        with (
            source.having(credentials_secret("silent", authority.issue("source", client=True))),
            source.having(resource(names.API_VERSION, "ClusterTarget", "silent", spec=spec)),
        ):
            eventually(lambda: sandbox.link("silent").get("status") == "True")
            yield
    finally:
        server.stop(None)
    eventually(lambda: not source.get("/api/v1/nodes/berth-silent"))


@contextmanager
def webhook(cluster, review, resources=("pods",), patch=None, name=None, operation="CREATE"):
    """Has `review(request)` judge creates in the test's namespace. It returns a denial, or None."""
    probed = set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
            probe = request["name"] == "webhook-probe"
            probed.add(probe)
            denial = None if probe else review(request)
            response = {"uid": request["uid"], "allowed": not denial, "status": {"message": denial}}
            if patch and not probe:
                encoded = base64.b64encode(json.dumps(patch).encode()).decode()
                response |= {"patchType": "JSONPatch", "patch": encoded}
            answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer | {"response": response}).encode())

        def log_message(self, *arguments):
            pass

    own = Authority.create("webhook").issue("webhook", hosts=["127.0.0.1"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with TemporaryDirectory() as path:
        own.write(Path(path))
        context.load_cert_chain(f"{path}/tls.crt", f"{path}/tls.key")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.handle_error = lambda *arguments: None
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    hook = {
        "name": "test.berth.invalid",
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}",
            "caBundle": base64.b64encode(own.ca).decode(),
        },
        "rules": [
            rule | {"resources": ["configmaps"]},
            rule | {"resources": list(resources), "operations": [operation]},
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 30,
    }
    kind = (
        "admissionregistration.k8s.io/v1",
        f"{'Mutating' if patch else 'Validating'}WebhookConfiguration",
    )
    probe = resource("v1", "ConfigMap", "webhook-probe")
    try:
        with cluster.having(resource(*kind, name or cluster.namespace, webhooks=[hook])):
            eventually(lambda: cluster.call("POST", "configmaps", probe, dryRun="All") and probed)
            yield
    finally:
        server.shutdown()
        server.server_close()
