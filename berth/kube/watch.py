"""List and watch: paged, resumed from the last version seen, and listed anew after a 410."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import urlencode

import msgspec

from berth.kube.calls import JSON, Reply, Request
from berth.kube.client import ApiError, Client
from berth.kube.objects import Meta
from berth.kube.retry import persistently

PAGE_SIZE = 500
# A connection that died silently is noticed after this long.
_WATCH_SECONDS = 60
_METADATA, _META_GROUP = f"{JSON};as=PartialObjectMetadata", "g=meta.k8s.io;v=v1"


class HasMeta(Protocol):
    @property
    def metadata(self) -> Meta: ...


T = TypeVar("T", bound=HasMeta)
U = TypeVar("U")


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion", default="")
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None
    code: int = 0


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Head(msgspec.Struct):
    metadata: Meta


_decode_head = msgspec.json.Decoder(_Head).decode
_decode_page = msgspec.json.Decoder(_Page).decode
_decode_event = msgspec.json.Decoder(_Event).decode


class Watch(Generic[T]):
    """Tells its reader of each change to a collection, keyed by UID.

    `removed` gets the object's last state, or None if it went during a gap. `relisting` is called
    when such a gap ends, before its changes. A list other than the first is applied whole, with
    no await in between. An `optional` collection counts as empty while it is not served.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        decode: Callable[[msgspec.Raw], T],
        changed: Callable[[T], object],
        removed: Callable[[str, T | None], object],
        *,
        selectors: dict[str, str] | None = None,
        relisting: Callable[[], object] = lambda: None,
        optional: bool = False,
    ) -> None:
        self._optional = optional
        self.synced = asyncio.Event()
        self._client = client
        self._path = path
        self._decode = decode
        self._changed = changed
        self._removed = removed
        self._selectors = selectors or {}
        self._relisting = relisting
        self._seen: dict[str, str] = {}
        self._version = ""

    async def run(self) -> None:
        self._client.catch_ups.add(self._catch_up)
        try:
            while True:
                await persistently(f"watching {self._path}", ApiError)(self._follow)
        finally:
            self._client.catch_ups.discard(self._catch_up)

    async def _catch_up(self) -> None:
        """A watch cannot be asked how far it is, so this compares it with a list of metadata."""
        await self.synced.wait()
        if not self._version and self._optional:
            return
        listed: list[_Head] = []
        version = await self._pages(_decode_head, listed.extend, f"{_METADATA}List;{_META_GROUP}")
        newest = max((item.metadata.version for item in listed), default=0)
        present = {item.metadata.uid for item in listed}
        gone = [u for u, v in self._seen.items() if u not in present and int(v) <= int(version)]
        while int(self._version or 0) < newest or any(uid in self._seen for uid in gone):  # noqa: ASYNC110
            await asyncio.sleep(0.005)

    async def _follow(self) -> None:
        if not self._version:
            try:
                await self._list()
            except ApiError as error:
                if not (self._optional and error.reply.code == 404):
                    raise
                self.synced.set()
                await asyncio.sleep(_WATCH_SECONDS)
                return
        request = self._request(
            watch="true", allowWatchBookmarks="true", resourceVersion=self._version
        )
        try:
            async for lines in self._client.stream(request, _WATCH_SECONDS):
                for line in lines:
                    self._apply(_decode_event(line), request)
        except ApiError as error:
            # The second case is a server that was restored to an earlier state.
            if error.reply.code != 410 and "Too large resource version" not in str(error):
                raise
            self._version = ""

    def _apply(self, event: _Event, request: Request) -> None:
        if event.type == "ERROR":
            raise ApiError(request, Reply(_decode_page(event.object).code, bytes(event.object)))
        if event.type == "BOOKMARK":
            self._version = _decode_page(event.object).metadata.version
            return
        item = self._decode(event.object)
        meta = item.metadata
        self._version = meta.resource_version
        if event.type == "DELETED":
            self._seen.pop(meta.uid, None)
            self._removed(meta.uid, item)
        else:
            self._seen[meta.uid] = meta.resource_version
            self._changed(item)

    async def _pages(
        self,
        decode: Callable[[msgspec.Raw], U],
        take: Callable[[Iterable[U]], None],
        accept: str = "*/*",
    ) -> str:
        """Gives the whole collection to `take`, page by page. Returns its version."""

        async def digest(page: _Page) -> None:
            # The next request leaves first, so that the server works meanwhile.
            await asyncio.sleep(0)
            take(map(decode, page.items or ()))

        page = _Page(_ListMeta())
        while not page.metadata.version or page.metadata.next_page:
            request = self._request(limit=str(PAGE_SIZE), **{"continue": page.metadata.next_page})
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(digest(page))
                reply = await self._client.send(replace(request, accept=accept))
            if not reply.ok:
                raise ApiError(request, reply)
            page = _decode_page(reply.body)
        await digest(page)
        return page.metadata.version

    async def _list(self) -> None:
        if self._seen or self.synced.is_set():
            await self._list_again()
        else:
            self._relisting()
            self._version = await self._pages(self._decode, self._take)
        self.synced.set()

    async def _list_again(self) -> None:
        items: list[T] = []
        self._version = await self._pages(self._decode, items.extend)
        self._relisting()
        for uid in self._seen.keys() - {item.metadata.uid for item in items}:
            del self._seen[uid]
            self._removed(uid, None)
        for start in range(0, len(items), PAGE_SIZE):
            self._take(items[start : start + PAGE_SIZE])
            if not self.synced.is_set():
                # The lease must be renewed meanwhile.
                await asyncio.sleep(0)

    def _take(self, items: Iterable[T]) -> None:
        for item in items:
            meta = item.metadata
            if self._seen.get(meta.uid) != meta.resource_version:
                self._seen[meta.uid] = meta.resource_version
                self._changed(item)

    def _request(self, **query: str) -> Request:
        return Request("GET", self._path, query=urlencode(self._selectors | query))


class Tail(Watch[T]):
    """Only the changes from now on, so that a collection's size costs nothing.

    `relisting` is all that tells of the changes in a gap.
    """

    async def _catch_up(self) -> None:
        """It has nothing to compare."""

    async def _list(self) -> None:
        request = self._request(limit="1")
        reply = await self._client.send(request)
        if not reply.ok:
            raise ApiError(request, reply)
        self._seen.clear()
        self._version = _decode_page(reply.body).metadata.version
        self._relisting()
        self.synced.set()


class MetadataTail(Tail[T]):
    """The server leaves out all but each object's metadata."""

    def _request(self, **query: str) -> Request:
        form = _METADATA if "watch" in query else f"{_METADATA}List"
        return replace(super()._request(**query), accept=f"{form};{_META_GROUP}")


async def start_watch(tasks: asyncio.TaskGroup, *watches: Watch[Any]) -> None:
    """Runs them in `tasks`, side by side, and returns once their first lists are applied."""
    for watch in watches:
        tasks.create_task(watch.run())
    for watch in watches:
        await watch.synced.wait()


async def list_all(
    client: Client, path: str, decode: Callable[[msgspec.Raw], T], **selectors: str
) -> list[T]:
    """One list, page by page, or ApiError."""
    items: list[T] = []
    await Watch(client, path, decode, items.append, lambda *_: None, selectors=selectors)._list()
    return items
