"""How much one source may have the candidate keep or do, so that it cannot crowd out another."""

from collections import defaultdict
from collections.abc import Hashable

from berth.api.names import MAX_NAME
from berth.link.v1 import link_pb2 as wire

MAX_STREAMS = 128
MAX_OPEN_OFFERS = 8192
MAX_INQUIRIES = 65_536
MAX_TEMPLATE_BYTES = 2**20
# The bytes of different templates that await their dry run, and that are reserved or wait for room.
MAX_JUDGED_BYTES = 8 * 2**20
MAX_KEPT_BYTES = 16 * 2**20
# The bytes of the originals that it has sent, and of the amendments that are under way.
MAX_ORIGINAL_BYTES = 64 * 2**20
MAX_AMENDMENT_BYTES = 4 * 2**20
# With more calls than this waiting for the API server, its offers go elsewhere.
MAX_PENDING_CALLS = 2048
_MAX_AVOIDED = 64


def oversized(message: wire.Offer | wire.Inquiry) -> bool:
    """No honest proxy sends such names."""
    texts = [message.attempt.pod_uid, message.namespace, message.pod_name]
    if isinstance(message, wire.Offer):
        if len(message.avoid_nodes) > _MAX_AVOIDED:
            return True
        texts += [message.handover_to, *message.avoid_nodes]
    return max(map(len, texts)) > MAX_NAME


class Allowance:
    """Counts the size of each thing once, however often it is taken."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._used: dict[str, int] = defaultdict(int)
        self._taken: dict[Hashable, int] = {}

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._taken

    def take(self, source: str, thing: Hashable, size: int = 1) -> bool:
        if not (times := self._taken.get(thing, 0)):
            if self._used[source] + size > self._most:
                return False
            self._used[source] += size
        self._taken[thing] = times + 1
        return True

    def give_back(self, source: str, thing: Hashable, size: int = 1) -> None:
        if times := self._taken.pop(thing) - 1:
            self._taken[thing] = times
        else:
            self._used[source] -= size
