"""Safeguards of the real code, each with a way to take it out, to show that the checks can fail."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

from berth.api import names
from berth.kube.calls import Request
from candidate.core.delegates import creating, delegate, direct_binds, lookup
from proxy.core.gangs import gang, plans
from proxy.core.lifecycle import requests


class Safeguard(NamedTuple):
    # Gives a context manager within which the safeguard is gone.
    remove: Callable
    # The kind of violation that it is there to prevent.
    prevents: str


def _altering(owner, name, alter):
    """Passes a function's results through `alter`."""
    original = getattr(owner, name)
    return lambda: patch.object(owner, name, lambda *a, **k: alter(original(*a, **k)))


def _without_history(manifest):
    manifest["metadata"]["finalizers"].remove(names.HISTORY_FINALIZER)
    return manifest


def _dropping_from_record(field):
    def alter(result):
        del result[1].body["metadata"][field]
        return result

    return _altering(requests, "record", alter)


def _unconditional(request):
    preconditions = request.body["preconditions"] | {"resourceVersion": None}
    return replace(request, body=request.body | {"preconditions": preconditions})


def _unfenced(changed):
    return replace(changed, fenced=False) if isinstance(changed, Request) else changed


SAFEGUARDS = {
    "direct-hold": Safeguard(
        lambda: patch.object(direct_binds, "HOLD_SECONDS", 0), "overcommitted"
    ),
    "direct-undo": Safeguard(_altering(requests, "make_ordinary", lambda _: None), "not ordinary"),
    "gang-barrier": Safeguard(
        lambda: patch.object(gang.Gang, "ready", lambda self, member, proceed: proceed(True)),
        "gang started in part",
    ),
    "gang-home": Safeguard(lambda: patch.object(plans, "_home", lambda member: ""), "gang split"),
    "lease-fence": Safeguard(_altering(creating, "replace", _unfenced), "ran twice"),
    "absence-wait": Safeguard(lambda: patch.object(lookup, "CREATE_DEADLINE", 0), "ran twice"),
    "history-finalizer": Safeguard(
        _altering(creating, "delegate_manifest", _without_history), "ran twice"
    ),
    "record-precondition": Safeguard(_dropping_from_record("resourceVersion"), "not mirrored"),
    "placing-finalizer": Safeguard(
        _dropping_from_record("finalizers"), "ran beside its predecessor"
    ),
    "withdrawal-precondition": Safeguard(
        _altering(delegate, "delete", _unconditional), "wrongly deleted"
    ),
}
