"""The product's store, with each change in the trace."""

from functools import partial

from berthctl.simulation.store import Store
from tests.simulation.wording import describe_pod


def traced_store(timeline, name):
    def note(actor, old, new, last):
        timeline.note(name, partial(describe_pod, new.view, last), "by", actor)

    store = Store(name, timeline.wall)
    store.observers.append(note)
    return store
