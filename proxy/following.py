"""The watches that keep originals up to date."""

from functools import partial
from typing import Any

from berth.api.references import Followed
from berth.api.shares import Share
from berth.kube.client import Client
from berth.kube.objects import Object, decode_object
from berth.kube.watch import MetadataTail, Watch
from proxy.core.following.originals import Version
from proxy.core.following.supply import Supply
from proxy.shares import scopes


def original_watches(client: Client, supply: Supply, share: Share) -> list[Watch[Any]]:
    """They must run before any pod is known, or a change after a read could be missed."""
    return [
        (_whole if kind.routes else _changes)(client, supply, kind, *scope)
        for kind in Followed
        for scope in scopes(share, kind.path)
    ]


def _whole(
    client: Client, supply: Supply, kind: Followed, path: str, selectors: dict[str, str]
) -> Watch[Any]:
    return Watch(
        client,
        path,
        partial(Version.parse, kind),
        partial(supply.routes.update, kind),
        lambda uid, _: supply.routes.remove(uid),
        selectors=selectors,
    )


def _changes(
    client: Client, supply: Supply, kind: Followed, path: str, selectors: dict[str, str]
) -> Watch[Any]:
    def touched(changed: Object | None) -> None:
        if changed:
            supply.originals.touched(kind, changed.metadata)

    return MetadataTail(
        client,
        path,
        decode_object,
        touched,
        lambda _, last: touched(last),
        selectors=selectors,
        relisting=partial(supply.originals.doubt, kind),
        optional=kind is Followed.CLAIM_TEMPLATE,
    )
