"""What a copy may be, and when it is written and deleted."""

import random
from functools import partial

import msgspec
import pytest

from berth.api import names
from berth.api.contents import Secret
from berth.api.kinds import Follow
from berth.api.references import Followed, Ref
from berth.kube.calls import NO_ANSWER, Reply
from berth.kube.objects import Meta, Object, decode_object
from berth.link.v1 import link_pb2 as wire
from candidate.core.copies.keeper import LINGER
from candidate.core.copies.shapes import Surroundings, shape
from candidate.core.copies.writing import Origin, Writing
from candidate.core.delegates.manifest import Identity
from tests.support.builders import node
from tests.support.candidate import Bench, stored
from tests.support.following import annotated, ingress, secret, service

encode = msgspec.json.encode
LOGIN = Ref(Followed.SECRET, "default", "login")
USES_LOGIN = {"imagePullSecrets": [{"name": "login"}]}
MISSING = Reply(404, b"{}")
HOSTS = {"ingressHosts": ["*.example.com"]}
BALANCER = {"serviceTypes": ["LoadBalancer"]}


def shaped(manifest, rules, taken=()):
    around = Surroundings("east", Follow(**rules), {"web"}.__contains__, taken)
    content, remark = shape(Followed(manifest["kind"]), encode(manifest), around)
    return content and msgspec.json.decode(encode(content)), remark


def test_service_takes_no_address_no_node_port_and_no_other_sources_pods():
    grabbing = service(
        type="NodePort",
        clusterIP="127.96.0.10",
        externalIPs=["127.0.0.9"],
        externalTrafficPolicy="Local",
        ports=[{"port": 80, "nodePort": 30080}],
        selector={"app": "web", names.SOURCE: "west"},
    )
    spec = {"selector": {"app": "web", names.SOURCE: "east"}, "ports": [{"port": 80}]}
    assert shaped(grabbing, {})[0]["spec"] == spec
    allowed = spec | {"type": "NodePort", "externalTrafficPolicy": "Local"}
    assert shaped(grabbing, {"serviceTypes": ["NodePort"]})[0]["spec"] == allowed


PRIVATE = annotated(service(type="LoadBalancer"), {"cloud/internal": "true"})
GUARDED = annotated(ingress(), {"nginx/auth-url": "x"})
SHAPES = {
    "token": (secret(type="kubernetes.io/service-account-token"), {}, (), False, "never"),
    "bootstrap token": (secret(type="bootstrap.kubernetes.io/token"), {}, (), False, "never"),
    "malformed": (secret() | {"data": 1}, {}, (), False, "cannot be read"),
    "no selector": (service(selector={}), {}, (), False, "selects no pods"),
    "alias": (service(type="ExternalName"), {}, (), False, "selects no pods"),
    "balancer that would lose an annotation": (PRIVATE, BALANCER, (), True, "is a ClusterIP"),
    "balancer": (PRIVATE, BALANCER | {"annotations": ["cloud/*"]}, (), True, ""),
    "host by default": (ingress(), {}, (), False, "lacks shop.example.com"),
    "allowed host": (ingress(), HOSTS, ["www.example.com", ""], True, ""),
    "every host": (ingress(host=""), HOSTS, (), False, "lacks *"),
    "taken host": (ingress(), HOSTS, ["shop.example.com"], False, "another Ingress"),
    "under a wildcard": (ingress(), HOSTS, ["*.example.com"], False, "another Ingress"),
    "over a host": (ingress(host="*.example.com"), HOSTS, ["a.example.com"], False, "another"),
    "the target's Service": (ingress(services=["private"]), HOSTS, (), False, ""),
    "ingress that would lose an annotation": (GUARDED, HOSTS, (), False, "lacks nginx/auth-url"),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(name):
    manifest, rules, taken, copied, expected = SHAPES[name]
    content, remark = shaped(manifest, rules, taken)
    assert (content is not None, bool(remark)) == (copied, bool(expected))
    assert expected in remark


def marked(source="source", original="c/default/login", **fields):
    marks = {"labels": {names.SOURCE: source}, "annotations": {names.COPY_OF: original}}
    where = {"name": "login", "namespace": "default", "uid": "u", "resourceVersion": "5"}
    return secret(**fields) | {"metadata": where | marks}


PLANS = {
    "current": (marked(), ""),
    "outdated": (marked(password="old"), "PUT"),
    "another type": (marked(type="other"), "DELETE"),
    "the owner's, equal": (secret(), ""),
    "the owner's, different": (secret(password="own"), "different content"),
    "the owner's, made from a copy": (marked(original="c/default/a", password="own"), "different"),
    "another source's": (marked("west"), "from another source"),
    "a namesake's": (marked(original="d/default/login"), "from another source"),
}


@pytest.mark.parametrize("name", PLANS)
def test_only_a_sources_own_copy_is_written_and_by_its_version(name):
    live, expected = PLANS[name]
    writing = Writing(Origin("source", "c"), LOGIN, Secret(data=secret()["data"]), "anchor")
    step = writing.plan(encode(live))
    if expected.isupper():
        named = step.body.get("preconditions") or step.body["metadata"]
        assert (step.method, named["uid"], named["resourceVersion"]) == (expected, "u", "5")
    else:
        assert expected in step.problem and bool(step.problem) == bool(expected)


def send_login(bench, content=None):
    content = encode(secret()) if content is None else content
    bench.send(original=wire.Original(name=LOGIN.to_wire(), content=content))


def committed():
    bench = Bench([node()])
    bench.offer(**USES_LOGIN)
    send_login(bench)
    bench.commit()
    return bench


def answer(bench, method, reply):
    request, done = bench.api.take()
    assert (request.method, request.lane) == (method, "source")
    done(reply)
    return request


def test_create_waits_for_the_copy_and_no_inquiry_hears_of_absence_meanwhile():
    bench = committed()
    answer(bench, "GET", MISSING)
    bench.connect()
    attempt = wire.Attempt(pod_uid="pod", number=1)
    bench.send(inquiry=wire.Inquiry(attempt=attempt, namespace="default", pod_name="pod"))
    bench.clock.advance(60)
    assert not bench.heard("report")
    assert not answer(bench, "POST", Reply(201, encode(marked()))).path.endswith("pods")
    create, _ = bench.api.take()
    assert create.path.endswith("pods") and create.fenced


def test_new_stream_costs_no_call_for_a_copy_that_is_right():
    bench = committed()
    answer(bench, "GET", Reply(200, encode(marked())))
    bench.api.take()
    bench.connect()
    send_login(bench)
    assert not bench.api.calls
    bench.core.copies.keeper.relisting(LOGIN.kind)
    assert bench.api.take()[0].path == LOGIN.path


def test_refused_secret_is_not_quoted_and_no_pod_is_created():
    bench = committed()
    answer(bench, "GET", MISSING)
    answer(bench, "POST", Reply(400, encode({"message": "the webhook dislikes hunter2"})))
    assert "hunter2" not in str(bench.sent)
    (report,) = bench.heard("report")
    assert report.state == wire.DELEGATE_STATE_ABSENT and "HTTP 400" in report.refusal.reason
    assert not bench.api.calls


def test_original_that_no_delegate_uses_is_neither_written_nor_compared():
    bench = Bench([node()])
    send_login(bench)
    bench.offer()
    bench.commit()
    assert bench.api.take()[0].path.endswith("pods")


def test_pod_of_a_proxy_that_sends_no_originals_is_created():
    bench = Bench([node()])
    bench.offer(**USES_LOGIN)
    bench.commit()
    assert bench.api.take()[0].path.endswith("pods")


def test_originals_past_the_limit_refuse_the_pods_that_need_them():
    bench = Bench([node()])
    for number in range(64):
        name = LOGIN._replace(name=f"n{number}").to_wire()
        bench.send(original=wire.Original(name=name, content=bytes(2**20 - 4096)))
    bench.offer(**USES_LOGIN)
    send_login(bench)
    bench.commit()
    assert "limit of 64 MiB" in bench.heard("report")[0].refusal.reason


def test_restarted_candidate_keeps_a_copy_for_its_delegate_with_no_proxy_to_ask():
    first = committed()
    answer(first, "GET", Reply(200, encode(marked())))
    bench = Bench([node()], [stored(first.api.take()[0].body)])
    bench.core.close(bench.session)
    bench.core.copies.keeper.copy_changed(LOGIN.kind, decode_object(encode(marked())).metadata)
    bench.clock.advance(200)
    bench.core.ledger.pod_removed("delegate", None)
    bench.clock.advance(LINGER - 1)
    assert not bench.api.calls
    bench.clock.advance(2)
    assert bench.api.take()[0].method == "DELETE"


class Storm:
    """Links, delegates and people act at random, on calls that are slow or lose their reply."""

    def __init__(self, seed):
        self.random, self.bench = random.Random(seed), Bench([node()])
        self.copies, self.clock = self.bench.core.copies, self.bench.clock
        self.bench.api.submit = self.submit
        self.bench.send(following=wire.Following())
        self.objects, self.version, self.watch_at = {}, 0, 0.0
        self.delegates, self.open, self.faulty = {}, set(), True
        self.originals = {
            LOGIN: secret(),
            Ref(Followed.SERVICE, "default", "web"): service(),
            Ref(Followed.INGRESS, "default", "web"): ingress(),
        }
        grant = {"namespaces": ["*"], "follow": HOSTS}
        self.bench.core.grants.update(Object(Meta("source", uid="s"), grant))

    def submit(self, request, done):
        def serve():
            reply = self.serve(request)
            lost = self.faulty and self.random.random() < 0.15
            reply = Reply(NO_ANSWER) if lost else reply
            self.clock.after(self.random.expovariate(3), partial(done, reply))

        self.clock.after(self.random.expovariate(3), serve)

    def serve(self, request):
        body = msgspec.json.decode(encode(request.body))
        path = request.path + (f"/{body['metadata']['name']}" if request.method == "POST" else "")
        ref = next(ref for ref in self.originals if ref.path == path)
        old = self.objects.get(ref)
        if request.method == "POST":
            return Reply(409) if old else self.put(ref, body)
        if not old or request.method == "GET":
            return Reply(200, encode(old)) if old else MISSING
        named = body.get("preconditions") or body["metadata"]
        if named["resourceVersion"] != old["metadata"]["resourceVersion"]:
            return Reply(409)
        return self.put(ref, body if request.method == "PUT" else None)

    def put(self, ref, new):
        self.version += 1
        old, keeper = self.objects.pop(ref, None), self.copies.keeper
        uid = old["metadata"]["uid"] if old else f"uid-{self.version}"
        tell = partial(keeper.copy_removed, uid)
        if new:
            meta = new["metadata"] | {"uid": uid, "resourceVersion": str(self.version)}
            new = self.objects[ref] = new | {"metadata": meta}
            tell = partial(keeper.copy_changed, ref.kind, msgspec.convert(meta, Meta))
        self.watch_at = max(self.watch_at + 1e-6, self.clock.now() + self.random.expovariate(1))
        self.clock.after(self.watch_at - self.clock.now(), tell)
        return Reply(200, encode(new))

    def send_originals(self):
        for ref, manifest in self.originals.items():
            self.bench.send(original=wire.Original(name=ref.to_wire(), content=encode(manifest)))

    def commit(self, number):
        identity = Identity(self.bench.session.link, str(number), 1, "default", "pod")

        def ready(problem):
            self.open.remove(identity)
            if problem:
                self.copies.keeper.leave(identity)
            else:
                self.delegates[identity] = None

        self.open.add(identity)
        self.copies.prepare(identity, frozenset([LOGIN]), ready)

    def end_delegates(self):
        while self.delegates:
            self.copies.keeper.leave(self.delegates.popitem()[0])

    def act(self, number):
        ref = self.random.choice(list(self.originals))
        match self.random.randrange(8):
            case 0 | 1:
                self.send_originals()
                self.commit(number)
            case 2:
                self.end_delegates()
            case 3:
                self.bench.connect()
                self.bench.send(following=wire.Following())
            case 4:
                self.originals[LOGIN] = secret(password=str(number))
                self.send_originals()
            case 5:
                self.bench.send(original=wire.Original(name=ref.to_wire()))
            case 6:
                self.bench.send(forget_original=ref.to_wire())
            case 7 if ref in self.objects:
                self.put(ref, self.random.choice((None, self.objects[ref] | {"data": {}})))
        self.clock.advance(self.random.choice((0, 0.2, 1, 25)))


def test_copies_settle_and_go_whatever_happens():
    for seed in range(60):
        storm = Storm(seed)
        for number in range(25):
            storm.act(number)
        storm.faulty = False
        storm.clock.advance(storm.random.choice((0, 30)))
        storm.send_originals()
        storm.clock.advance(15)
        for number in range(100, 103):
            storm.commit(number)
            storm.clock.advance(25)
        assert not storm.open and storm.delegates, seed
        assert storm.objects.keys() == storm.originals.keys(), seed
        assert storm.objects[LOGIN]["data"] == storm.originals[LOGIN]["data"], seed

        storm.bench.core.close(storm.bench.session)
        version = storm.version
        storm.clock.advance(100)
        assert storm.version == version, seed
        storm.end_delegates()
        storm.clock.advance(60)
        assert not storm.objects and not list(storm.copies.keeper.slots), seed
