"""Which attempts are in doubt after deleted delegates were let go."""

import pytest

from berth.kube.objects import Meta, Object
from candidate.core.delegates.anchor import MAX_MARKS, Anchor
from candidate.core.delegates.manifest import Identity, LinkId


def attempt(uid, number=1, source="east"):
    return Identity(LinkId(source, "route"), uid, number, "default", "pod")


@pytest.mark.parametrize(("further", "overflows"), [(MAX_MARKS - 2, False), (MAX_MARKS, True)])
def test_only_an_overflow_puts_other_pods_in_doubt(further, overflows):
    anchor, marks = Anchor(), {}
    eras = {source: anchor.era(source) for source in ("east", "west")}
    first, foreign = attempt("first"), attempt("foreign", source="west")
    more = [attempt(str(number)) for number in range(further)]
    for leaving in ([first], [foreign], more):
        request = anchor.record(leaving[0].link.source, leaving, 1.0)
        marks = {k: v for k, v in (marks | request.body["metadata"]["annotations"]).items() if v}
        anchor.update(Object(Meta(annotations=marks)))

    def in_doubt(identity):
        return anchor.may_have_let_go(identity, eras[identity.link.source])

    assert len(marks) == (2 if overflows else MAX_MARKS)
    assert all(map(in_doubt, [first, foreign, *more]))
    assert in_doubt(attempt("other")) == in_doubt(attempt("first", 2)) == overflows
    assert not in_doubt(attempt("first", source="west"))
