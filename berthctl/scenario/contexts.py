"""Finds the real clusters behind a scenario's names for them."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from kubernetes.aio.config.kube_config import ConfigNode

from berth.api import kinds
from berth.api.scenarios.spec import SOURCE_CLUSTER
from berth.errors import UserError
from berth.kube.objects import Json
from berthctl.access.cluster import Cluster, open_context
from berthctl.access.kubeconfig import context_names, read_kubeconfig
from berthctl.link.parts import Mark

# The name and the cluster's UID of each target that `berthctl link` made.
Links = list[tuple[str, str]]

_LISTED = 10


class NoContextError(UserError):
    pass


@dataclass(frozen=True)
class Contexts:
    kubeconfig: Path | None
    # By the scenario's name for the cluster.
    given: Mapping[str, str]

    @classmethod
    def parse(cls, kubeconfig: Path | None, pairs: Iterable[str]) -> "Contexts":
        given = {}
        for pair in pairs:
            name, _, context = (part.strip() for part in pair.partition("="))
            if not name or not context:
                raise UserError(f"--cluster: {pair[:80]!r} is not NAME=CONTEXT")
            if name.lower() == SOURCE_CLUSTER:
                raise UserError("--cluster: name the source with --context")
            given[name.lower()] = context
        return cls(kubeconfig, given)

    @asynccontextmanager
    async def open(
        self,
        source: Cluster,
        names: Collection[str],
        on_missing: Callable[[NoContextError], None] | None = None,
    ) -> AsyncIterator[dict[str, Cluster]]:
        """The source comes first. With `on_missing`, a name that has no context is left out."""
        links = await _links(source) if names else []
        config = cache(partial(read_kubeconfig, self.kubeconfig))
        async with AsyncExitStack() as stack:
            clusters = {SOURCE_CLUSTER: source}
            # One by one, since each may ask the user to sign in.
            for name in names:
                try:
                    context = self.given.get(name) or _namesake(name, links, config)
                except NoContextError as error:
                    if not on_missing:
                        raise
                    on_missing(error)
                    continue
                clusters[name] = await stack.enter_async_context(open_context(config(), context))
                self._check(name, context, await clusters[name].cluster_uid(), links)
            yield clusters

    def _check(self, name: str, context: str, uid: str, links: Links) -> None:
        """A context counts by its name only if it leads to where that target was linked."""
        known_as = {target for target, linked in links if linked == uid}
        if name in known_as:
            return
        if name not in self.given:
            raise UserError(f"cluster {name}: the context {name} leads elsewhere; {_advice(name)}")
        # Wishes, policies and results all go by the target's own name.
        if known_as:
            raise UserError(
                f"cluster {name}: the context {context} leads to the target {min(known_as)}; "
                "call it by that name"
            )


def _namesake(name: str, links: Links, config: Callable[[], ConfigNode]) -> str:
    """The context that is named as this target is."""
    if name not in (targets := {target for target, _ in links}):
        made = ", ".join(sorted(targets)[:_LISTED]) or "none"
        raise NoContextError(
            f"cluster {name}: `berthctl link` made no such target (it made {made}). "
            f"Use a target's name or, for any other cluster, {_advice(name)}"
        )
    with suppress(UserError):
        if name in context_names(config()):
            return name
    raise NoContextError(f"cluster {name}: {_advice(name)}")


def _advice(name: str) -> str:
    return f"name its context with --cluster {name}=CONTEXT"


async def _links(source: Cluster) -> Links:
    marks = ((target["metadata"]["name"], Mark.of(target)) for target in await targets_of(source))
    return [(name, mark.target_uid) for name, mark in marks if mark]


async def targets_of(source: Cluster) -> list[Json]:
    return [
        target
        for kind in (kinds.CLUSTER_TARGET, kinds.TARGET)
        for target in await source.items_if_served(kind.path())
    ]
