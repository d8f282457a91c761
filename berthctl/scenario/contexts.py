"""Finds the real clusters behind a scenario's names for them."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from berth.api import kinds
from berth.api.scenario import SOURCE_CLUSTER
from berth.errors import UserError
from berth.kube.objects import Json
from berthctl.cluster import Cluster, open_cluster
from berthctl.kubeconfig import context_names, read_kubeconfig
from berthctl.link.parts import Mark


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
        self, source: Cluster, names: Iterable[str]
    ) -> AsyncIterator[dict[str, Cluster]]:
        """The source comes first."""
        async with AsyncExitStack() as stack:
            clusters = {SOURCE_CLUSTER: source}
            for name in names:
                if name in self.given:
                    context = self.given[name]
                    cluster = await stack.enter_async_context(
                        open_cluster(self.kubeconfig, context)
                    )
                else:
                    cluster = await stack.enter_async_context(self._by_name(source, name))
                clusters[name] = cluster
            yield clusters

    @asynccontextmanager
    async def _by_name(self, source: Cluster, name: str) -> AsyncIterator[Cluster]:
        """A context of that name counts only if it leads to where the target was linked."""
        advice = f"name its context with --cluster {name}=CONTEXT"
        marks = (Mark.of(t) for t in await targets_of(source) if t["metadata"]["name"] == name)
        if not (linked := {mark.target_uid for mark in marks if mark}):
            raise NoContextError(f"cluster {name}: `berthctl link` made no such target; {advice}")
        try:
            known = context_names(read_kubeconfig(self.kubeconfig))
        except UserError:
            known = []
        if name not in known:
            raise NoContextError(f"cluster {name}: {advice}")
        async with open_cluster(self.kubeconfig, name) as cluster:
            if await cluster.cluster_uid() not in linked:
                raise UserError(f"cluster {name}: the context {name} leads elsewhere; {advice}")
            yield cluster


async def targets_of(source: Cluster) -> list[Json]:
    return [
        target
        for kind in (kinds.CLUSTER_TARGET, kinds.TARGET)
        for target in await source.items_if_served(kind.path())
    ]
