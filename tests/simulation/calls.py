"""A core's Api: calls that are refused, lost, slow, or applied late."""

from functools import partial
from typing import NamedTuple

from berth.kube.calls import NO_ANSWER, NOT_SENT, REQUEST_TIMEOUT, Reply
from berthctl.simulation.store import refusal
from tests.simulation.wording import describe_request

_UNSENT = Reply(NOT_SENT, b"not sent")
_SILENCE = Reply(NO_ANSWER, b"no answer")
_BROKEN = refusal(500, "etcdserver: request timed out")
_NEVER_APPLIED = {
    "call refused with 429": refusal(429, "too many requests"),
    "call refused with 403": refusal(403, "exceeded quota"),
    "call failed with 500": _BROKEN,
    "call lost": _SILENCE,
}
CALL_FAULTS = (*_NEVER_APPLIED, "reply lost", "reply slow", "call late", "call late, reply lost")


class Berth(NamedTuple):
    """The actor of a daemon's write. All other actors are plain names."""

    term: object
    decided_at: float

    def __str__(self):
        return self.term.name


class Calls:
    def __init__(self, term, cluster):
        self.pending = 0
        self._term, self._cluster = term, cluster
        self._timeline, self._faults = term.timeline, term.world.faults

    def submit(self, request, done):
        term = self._term
        self.pending += 1
        answer = partial(self._answer, request, done)
        if term.now() >= term.valid_until or term.isolated:
            answer(_UNSENT)
        elif request.path.endswith("/events"):
            answer(Reply(201, b"{}"))
        else:
            # The local check is passed. A pause can still come before the call leaves.
            serve = partial(self._cluster.serve, Berth(term, term.now()), request)
            leave = partial(self._leave, request, serve, answer)
            term.after(self._timeline.between(0.001, 0.02), leave)
            if request.method != "GET" and "dryRun" not in request.query:
                self._cluster.expect(request)
                self._faults.tempt(term, 4 if request.method == "POST" else 1)
                if request.path.endswith("/pods"):
                    self._faults.tempt_to_oversleep(term)

    def _leave(self, request, serve, answer):
        timeline, term = self._timeline, self._term
        # How much longer the call may take to land.
        slack = REQUEST_TIMEOUT
        if request.fenced:
            slack += min(0, term.valid_until - timeline.now)
        if slack <= 0:
            return answer(_UNSENT)
        if not (fault := self._faults.for_call()):
            return answer(serve())
        timeline.fault(fault, term.name, partial(describe_request, request))
        term.trouble(REQUEST_TIMEOUT)
        delay = timeline.between(0.005, REQUEST_TIMEOUT)
        timeline.calm_at = max(timeline.calm_at, timeline.now + delay)
        unknown = timeline.random.choice((_SILENCE, _BROKEN))
        lands_in = slack * timeline.random.choice((1, timeline.random.random()))
        match fault:
            case "reply lost":
                serve()
                answer(unknown, delay)
            case "reply slow":
                answer(serve(), delay)
            case "call late":
                timeline.disturb(lands_in, lambda: answer(serve()))
            case "call late, reply lost":
                timeline.disturb(lands_in, serve)
                answer(unknown, delay)
            case _:
                answer(_NEVER_APPLIED[fault], delay)

    def _answer(self, request, done, reply, delay=None):
        def deliver():
            self.pending -= 1
            if not request.path.endswith("/events"):
                described = partial(describe_request, request)
                self._timeline.note(self._term.name, "gets", reply.code, "for", described)
            done(reply)

        self._term.after(delay or self._timeline.between(0.001, 0.02), deliver)
