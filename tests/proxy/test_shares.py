"""Which of a source's proxies may serve what."""

import pytest

from berth.api import names
from berth.api.shares import WHOLE, Share
from berth.errors import UserError
from berth.kube.objects import Meta, Object
from proxy.core.shares import Claims, Obstacle
from proxy.shares import read_share, scopes

MAIN, BATCH, OTHER = names.PROXY_SCHEDULER, f"{names.SHARE_PREFIX}batch", f"{names.SHARE_PREFIX}o"


def lease(name, share, holder="x", version="1", epoch="7"):
    marks = {names.EPOCH: epoch} | ({names.SHARE: f"7 {share}"} if share else {})
    return Object(
        Meta(name, resource_version=version, annotations=marks), {"holderIdentity": holder}
    )


CEDED = lease(MAIN, "* but a,b")
CASES = {
    "alone": (MAIN, "*", [], ""),
    "beside a candidate": (MAIN, "*", [lease("berth-candidate", "")], ""),
    "its own last term": (MAIN, "* but a", [lease(MAIN, "*")], ""),
    "disjoint": (BATCH, "a", [CEDED, lease(OTHER, "b")], ""),
    "before the main proxy": (BATCH, "a", [], "has yet to take the Lease"),
    "not ceded": (BATCH, "a,c", [CEDED], "the main proxy has namespace c"),
    "not ceded, and nobody leads": (BATCH, "a", [lease(MAIN, "*", "")], "has namespace a"),
    "an old main proxy": (BATCH, "a", [lease(MAIN, "")], "has namespace a"),
    "after a rollback": (BATCH, "a", [lease(MAIN, "* but a", epoch="8")], "has namespace a"),
    "two shares": (BATCH, "a,b", [CEDED, lease(OTHER, "b")], f"{OTHER} has namespace b"),
    "taken back too soon": (MAIN, "*", [lease(BATCH, "a")], f"{BATCH} has namespace a"),
    "given back": (MAIN, "*", [lease(BATCH, "a", "")], ""),
}


@pytest.mark.parametrize("name", CASES)
def test_obstacle(name):
    own, share, leases, words = CASES[name]
    found = Claims(own, Share.parse(share), 12).obstacle(leases, 0) or Obstacle("")
    assert words in found.reason and bool(found.reason) == bool(words) and not found.lapsed


def test_lease_lapses_only_after_it_was_seen_unchanged_for_its_whole_length():
    claims = Claims(MAIN, WHOLE, 12)
    seen = [(0, "1"), (11, "2"), (22, "2"), (24, "2")]
    lapsed = [claims.obstacle([lease(BATCH, "a", version=v)], now).lapsed for now, v in seen]
    assert lapsed == ["", "", "", BATCH]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((None, None, None), (MAIN, "*")),
        ((None, None, "b, A\r\n"), (MAIN, "* but a,b")),
        ((" Batch", "a", None), (BATCH, "a")),
        (("batch", None, None), "give --share with --namespaces"),
        (("batch", "a", "b"), "give --share with --namespaces"),
        (("batch", "", None), "--namespaces: list 1 to"),
        ((None, None, "a,x=y"), "--except-namespaces: 'x=y' is not a namespace's name"),
        (("a.b", "a", None), "--share: 'a.b' is not"),
        (("batch", ",".join(f"n{n}" for n in range(65)), None), "at most 64"),
    ],
)
def test_options(options, expected):
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read_share(*options)
    else:
        assert tuple(map(str, read_share(*options))) == expected


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        ("*", [("", "f=1")]),
        ("* but a,b", [("", "f=1,metadata.namespace!=a,metadata.namespace!=b")]),
        ("a,b", [("a", "f=1"), ("b", "f=1")]),
    ],
)
def test_each_watches_its_share_alone(share, expected):
    found = scopes(Share.parse(share), str, "f=1")
    assert [(path, selectors["fieldSelector"]) for path, selectors in found] == expected
