"""The watches that keep originals up to date."""

from functools import partial
from typing import Any

from berth.api.references import Followed
from berth.kube.client import Client
from berth.kube.objects import Object, decode_object
from berth.kube.watch import MetadataTail, Watch
from proxy.core.following.originals import Version
from proxy.core.following.supply import Supply


def original_watches(client: Client, supply: Supply) -> list[Watch[Any]]:
    """They must run before any pod is known, or a change after a read could be missed."""
    return [(_whole if kind.routes else _changes)(client, supply, kind) for kind in Followed]


def _whole(client: Client, supply: Supply, kind: Followed) -> Watch[Any]:
    return Watch(
        client,
        kind.path(),
        partial(Version.parse, kind),
        partial(supply.routes.update, kind),
        lambda uid, _: supply.routes.remove(uid),
    )


def _changes(client: Client, supply: Supply, kind: Followed) -> Watch[Any]:
    def touched(changed: Object | None) -> None:
        if changed:
            supply.originals.touched(kind, changed.metadata)

    return MetadataTail(
        client,
        kind.path(),
        decode_object,
        touched,
        lambda _, last: touched(last),
        relisting=partial(supply.originals.doubt, kind),
        optional=kind is Followed.CLAIM_TEMPLATE,
    )
