"""The candidate's deciding code on virtual time. Tests give the outcome of each API call."""

import msgspec

from berth.kube.calls import Reply
from berth.kube.objects import Meta, Object, Pod
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION, SHARED_VERSION
from berthctl.simulation.clock import VirtualClock
from candidate.core.scheduler import CandidateScheduler
from candidate.settings import load_settings
from tests.support.builders import pod_json
from tests.support.calls import RecordedCalls


class Bench:
    def __init__(self, nodes, pods=(), config=None, dra=None):
        self.clock, self.api, self.sent = VirtualClock(), RecordedCalls(), []
        self.ended = []
        settings = load_settings("target", "berth-system", config, {})
        self.core = CandidateScheduler(settings, self.clock, self.api, "cluster", "this", dra)
        self.core.anchor.update(Object(Meta(uid="anchor")))
        self.core.grants.update(Object(Meta("source", uid="s"), {"namespaces": ["*"]}))
        for node in nodes:
            self.core.snapshot.set_node(node)
        for pod in pods:
            self.core.ledger.pod_changed(pod)
        self.connect()

    def connect(self, source="source", target="t", **fields):
        version = SHARED_VERSION if fields.get("share") else PROTOCOL_VERSION
        hello = wire.Hello(protocol_version=version, cluster_uid="c", target=target, **fields)
        self.session = self.core.open(
            source, hello, self.sent.append, lambda code, why: self.ended.append(code)
        )

    def send(self, **kind):
        self.core.receive(self.session, wire.ProxyMessage(**kind))

    def heard(self, kind):
        """The messages of this kind since the last call."""
        found = [getattr(m, kind) for m in self.sent if m.WhichOneof("kind") == kind]
        self.sent[:] = [m for m in self.sent if m.WhichOneof("kind") != kind]
        return found

    def offer(self, name="pod", number=1, avoid_nodes=(), terms=None, **fields):
        """Admission lets the pod through unchanged."""
        template = pod_json(**{"schedulerName": "default-scheduler"} | fields)
        attempt = wire.Attempt(pod_uid=name, number=number)
        self.send(
            offer=wire.Offer(
                attempt=attempt,
                namespace="default",
                pod_name=name,
                template=msgspec.json.encode(template),
                template_id=7,
                avoid_nodes=avoid_nodes,
                **terms or {},
            )
        )
        if self.api.calls:
            request, done = self.api.take()
            assert "dryRun=All" in request.query
            done(Reply(201, msgspec.json.encode(request.body)))
        (answer,) = self.heard("answer")
        return answer

    def commit(self, name="pod", number=1):
        self.send(commit=wire.Attempt(pod_uid=name, number=number))


def stored(manifest, version=1, status=None, **meta):
    metadata = manifest["metadata"] | {"uid": "delegate", "resourceVersion": str(version)} | meta
    return msgspec.convert(manifest | {"metadata": metadata, "status": status or {}}, Pod)
