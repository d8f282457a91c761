"""A watch that lags, and that after a gap tells only the difference, as berth.kube.watch does."""

from tests.simulation.timeline import Pipe


class Watch:
    """`changed` gets a Stored. `removed` gets a UID, and the last state unless a gap hid it."""

    def __init__(self, term, store, changed, removed, relisting=None, synced=None):
        self._term, self._store, self._timeline = term, store, term.timeline
        self._changed, self._removed = changed, removed
        self._relisting, self._synced = relisting, synced
        self._seen = {}
        self._pipe = None
        term.watches.append(self)
        self._list()

    def stall(self, seconds):
        if self._pipe:
            self._pipe.stall(seconds)

    def expire(self, seconds):
        """A 410: what was on its way is lost, and a new list is taken after `seconds`."""
        if self._pipe:
            self.stop()
            self._timeline.disturb(seconds, self._list)

    def stop(self):
        if self._pipe:
            self._pipe.lose_all()
            self._pipe = None
            self._store.observers.remove(self._observe)

    def _list(self):
        if not self._term.ended:
            self._pipe = Pipe(self._timeline, self._term, self._deliver)
            self._pipe.send(list(self._store.objects.values()), self._lag())
            self._store.observers.append(self._observe)

    def _observe(self, actor, old, new, last):
        self._pipe.send((new, last), self._lag())

    def _lag(self):
        return self._timeline.between(0.001, self._term.world.faults.watch_lag)

    def _deliver(self, item):
        if isinstance(item, list):
            return self._take_list(item)
        stored, last = item
        meta = stored.view.metadata
        self._timeline.note(self._term.name, "sees", meta.name, "version", meta.resource_version)
        if last:
            del self._seen[meta.uid]
            self._removed(meta.uid, stored)
        else:
            self._seen[meta.uid] = meta.resource_version
            self._changed(stored)

    def _take_list(self, items):
        self._timeline.note(self._term.name, "lists", self._store.name)
        before = self._seen
        self._seen = {s.view.metadata.uid: s.view.metadata.resource_version for s in items}
        if self._relisting:
            self._relisting()
        for uid in before:
            if uid not in self._seen:
                self._removed(uid, None)
        for stored in items:
            if before.get(stored.view.metadata.uid) != stored.view.metadata.resource_version:
                self._changed(stored)
        if synced := self._synced:
            self._synced = None
            synced()
