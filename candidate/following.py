"""The watches of copies, and of the warnings about delegates."""

from functools import partial
from typing import Any

import msgspec

from berth.api import names
from berth.api.references import Followed
from berth.kube.calls import resource_path
from berth.kube.client import Client
from berth.kube.objects import Fields, Meta, decode_object
from berth.kube.watch import Tail, Watch
from candidate.core.copies.hosts import Served
from candidate.core.copies.keeper import Keeper
from candidate.core.scheduler import CandidateScheduler


class _Event(Fields, frozen=True):
    metadata: Meta
    involved_object: Meta
    reason: str = ""
    message: str = ""


def following_watches(client: Client, core: CandidateScheduler) -> list[Watch[Any]]:
    """They must start after that of pods, or every copy would seem to be unused."""
    keeper = core.copies.keeper
    return [
        *(_copies(client, keeper, kind) for kind in Followed),
        Watch(
            client,
            Followed.INGRESS.path(),
            Served.parse,
            keeper.hosts.update,
            lambda uid, _: keeper.hosts.remove(uid),
        ),
        Tail(
            client,
            resource_path("events"),
            msgspec.json.Decoder(_Event).decode,
            lambda event: core.ledger.warned(event.involved_object, event.reason, event.message),
            lambda uid, last: None,
            selectors={"fieldSelector": "type=Warning,involvedObject.kind=Pod"},
        ),
    ]


def _copies(client: Client, keeper: Keeper, kind: Followed) -> Watch[Any]:
    return Watch(
        client,
        kind.path(),
        decode_object,
        lambda copy: keeper.copy_changed(kind, copy.metadata),
        lambda uid, _: keeper.copy_removed(uid),
        selectors={"labelSelector": names.SOURCE},
        relisting=partial(keeper.relisting, kind),
        optional=kind is Followed.CLAIM_TEMPLATE,
    )
