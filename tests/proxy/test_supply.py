"""Which link hears what of the source's objects, on virtual time."""

import json
import random

import pytest

from berth.api import names
from berth.api.references import Followed, Ref
from berth.kube.calls import Reply
from berth.kube.objects import Meta, Object
from berth.link.v1 import link_pb2 as wire
from berthctl.simulation.clock import VirtualClock
from proxy.core.following.originals import Version
from proxy.core.following.routes import Routes
from proxy.core.lifecycle import turns
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Link
from proxy.settings import load_settings
from tests.support.builders import source_pod, stored_pod_json
from tests.support.calls import RecordedCalls
from tests.support.following import annotated, ingress, secret, service

POD = {"imagePullSecrets": [{"name": "login"}], "labels": {"app": "web"}}
PASSWORD = secret()["data"]["password"].encode()
ATTEMPT = wire.Attempt(pod_uid="uid-pod", number=1)


def as_stored(manifest):
    where = {"namespace": "default", "uid": manifest["kind"] + manifest["metadata"]["name"]}
    return json.dumps(manifest | {"metadata": manifest["metadata"] | where}).encode()


class World:
    def __init__(self, follows=True):
        self.clock, self.api, self.sent = VirtualClock(), RecordedCalls(), {}
        settings = load_settings("source", "berth-system", None, {})
        self.core = ProxyScheduler(settings, self.clock, self.api)
        self.supply = self.core.pods.supply
        spec = {"endpoint": "127.0.0.1:1", "credentialsSecret": "s"}
        self.winner, self.loser = (self.core.fleet.update(Object(Meta(n), spec)) for n in "ab")
        for target in (self.winner, self.loser):
            self.core.fleet.set_node(target, "")
            self.connect(target, follows=follows)

    def connect(self, target, inventory=(), follows=True, ledger="first"):
        self.sent[target] = []
        link = Link(wire.Welcome(follows=follows, ledger=ledger), self.sent[target].append)
        self.core.link_opened(target, link, list(inventory))

    def place(self, original):
        self.core.pods.pod_changed(source_pod(**POD))
        self.api.take()[1](Reply(200, as_stored(original)))
        self.clock.advance()
        for target, score in ((self.loser, 10), (self.winner, 90)):
            held = wire.Reservation(node="n", score=score)
            answer = wire.Answer(attempt=ATTEMPT, reservation=held)
            self.core.receive(target, wire.CandidateMessage(answer=answer))
        record, done = self.api.take()
        assert "original" not in self.kinds(self.winner)
        meta = {
            "resourceVersion": "2",
            "annotations": {names.CHOICE: record.body["metadata"]["annotations"][names.CHOICE]},
        }
        done(Reply(200, json.dumps(stored_pod_json(meta=meta, **POD)).encode()))

    def kinds(self, target):
        return [message.WhichOneof("kind") for message in self.sent[target]]

    def originals(self):
        sent = [m.original for m in self.sent[self.winner] if m.HasField("original")]
        self.sent[self.winner].clear()
        return [(f"{o.name.kind}/{o.name.name}", bool(o.content)) for o in sent]

    def add_route(self, manifest):
        kind = Followed(manifest["kind"])
        self.supply.routes.update(kind, Version.parse(kind, as_stored(manifest)))


def test_secret_goes_to_the_winner_alone_after_the_record_and_before_the_commit():
    world = World()
    world.place(secret())
    assert world.kinds(world.winner) == ["following", "offer", "original", "commit"]
    assert world.kinds(world.loser) == ["following", "offer", "release"]
    telling = [m for sent in world.sent.values() for m in sent if PASSWORD in m.SerializeToString()]
    assert telling == [world.sent[world.winner][2]]


def test_offer_is_the_same_whatever_the_secret_holds():
    first, second = World(), World()
    first.place(secret())
    second.place(secret(password="other"))
    assert first.sent[first.loser] == second.sent[second.loser]


def test_older_candidate_gets_the_pod_alone():
    world = World(follows=False)
    world.place(secret())
    assert world.kinds(world.winner) == ["offer", "commit"]


@pytest.mark.parametrize(
    "original",
    [
        secret(type="kubernetes.io/service-account-token"),
        annotated(secret(), {names.FOLLOW: "false"}),
        annotated(secret(), {"berth.dev/Follow": "flase"}),
        annotated(secret(), {"berth.dev/folow": "false"}),
        secret() | {"metadata": secret()["metadata"] | {"labels": {names.FOLLOW: "false"}}},
    ],
)
def test_what_may_not_leave_is_sent_as_absent(original):
    world = World()
    world.place(original)
    assert world.originals() == [("Secret/login", False)]


def test_only_the_cluster_that_has_the_delegate_is_sent_its_secret_again():
    world = World()
    world.place(secret())
    report = wire.Report(attempt=ATTEMPT, state=wire.DELEGATE_STATE_PRESENT, status=b"{}")
    for target, ledger, sent in (
        (world.loser, "first", False),
        (world.winner, "another", False),
        (world.winner, "first", True),
    ):
        world.core.link_failed(target, "cut")
        world.connect(target, [report], ledger=ledger)
        assert ("original" in world.kinds(target)) == sent


def test_routes_come_and_go_with_their_selectors():
    world = World()
    world.place(secret())
    world.originals()
    world.add_route(ingress())
    world.add_route(service("other", app="other"))
    assert not world.originals()
    world.add_route(service())
    assert world.originals() == [("Ingress/web", True), ("Service/web", True)]
    world.add_route(service(ports=[{"port": 81}]))
    assert world.originals() == [("Service/web", True)]
    world.add_route(service(app="other"))
    assert world.kinds(world.winner) == ["forget_original"] * 2


def test_originals_precede_following_though_the_pod_awaits_its_turn(monkeypatch):
    world = World()
    world.place(secret())
    world.add_route(service())
    world.core.link_failed(world.winner, "cut")
    monkeypatch.setattr(turns, "PODS_PER_TURN", 0)
    report = wire.Report(attempt=ATTEMPT, state=wire.DELEGATE_STATE_PRESENT, status=b"{}")
    world.connect(world.winner, [report])
    assert world.kinds(world.winner) == ["original", "original", "following"]


def test_services_are_found_by_labels_through_any_edits():
    dice, routes, selectors = random.Random(1), Routes(lambda ref: None), {}

    def labels():
        return {key: dice.choice("xy") for key in dice.sample("abc", dice.randint(0, 3))}

    for _ in range(500):
        name = dice.choice("pqrstu")
        if dice.random() < 0.3:
            routes.remove(f"Service{name}")
            selectors[name] = {}
        else:
            manifest = service(name)
            selectors[name] = manifest["spec"]["selector"] = labels()
            routes.update(Followed.SERVICE, Version.parse(Followed.SERVICE, as_stored(manifest)))
        pod = labels()
        expected = {
            n for n, wanted in selectors.items() if wanted and wanted.items() <= pod.items()
        }
        assert {ref.name for ref in routes.leading_to("default", pod)} == expected


def test_pod_says_why_its_original_cannot_be_read():
    world = World()
    world.core.pods.pod_changed(source_pod(**POD))
    world.api.take()[1](Reply(403, b"forbidden"))
    world.clock.advance(0.5)
    assert (
        'reading its Secret "login": forbidden'
        in world.api.calls[-1][0].body["status"]["conditions"][0]["message"]
    )
    assert "offer" not in world.kinds(world.winner)


def test_only_the_winner_may_warn_and_only_so_often():
    world = World()
    world.place(secret())
    login = Ref(Followed.SECRET, "default", "login").to_wire()
    for target in (world.loser, world.winner):
        for number in range(100):
            for about in ({"attempt": ATTEMPT}, {"original": login}):
                notice = wire.Notice(reason="Failed", message=str(number // 2), **about)
                world.core.receive(target, wire.CandidateMessage(notice=notice))
    world.clock.advance(40)
    events = [request.body for request, _ in world.api.calls if request.path.endswith("events")]
    assert sorted((e["involvedObject"]["kind"], e["message"]) for e in events) == sorted(
        (kind, f"a: {number}") for kind in ("Pod", "Secret") for number in range(16)
    )
