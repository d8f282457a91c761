"""Asks the API server itself whether a delegate exists, where the watch may be behind."""

from collections.abc import Callable
from functools import partial

from berth.clock import Clock, backoff
from berth.kube.calls import REQUEST_TIMEOUT, Reply, Request
from berth.kube.objects import Pod, decode_pod
from candidate.core.delegates.manifest import Identity, identify
from candidate.core.sources.lanes import Lanes

# A create that has not landed this long after it was sent never will.
CREATE_DEADLINE = REQUEST_TIMEOUT + 5.0


def look_up(
    clock: Clock,
    lanes: Lanes,
    identity: Identity,
    done: Callable[[Pod | None], None],
    failures: int = 0,
) -> None:
    """Finds this source pod's delegate, of any attempt. Tries until the answer is definite."""

    def replied(reply: Reply) -> None:
        if reply.ok:
            pod = decode_pod(reply.body)
            found = identify(pod.metadata)
            done(pod if found and found.link == identity.link else None)
        elif reply.code in (400, 404):
            done(None)
        else:
            again = partial(look_up, clock, lanes, identity, done, failures + 1)
            clock.after(backoff(failures + 1), again)

    lanes.submit(identity.link.source, Request("GET", identity.path), replied)
