"""Finds the real clusters behind a scenario's names for them."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from berth.api import kinds
from berth.api.scenarios.spec import SOURCE_CLUSTER
from berth.errors import UserError
from berth.kube.objects import Json
from berthctl.access.cluster import Cluster, open_cluster
from berthctl.access.kubeconfig import context_names, read_kubeconfig
from berthctl.link.parts import Mark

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
                    await _check_name(source, name, cluster)
                else:
                    cluster = await stack.enter_async_context(self._by_name(source, name))
                clusters[name] = cluster
            yield clusters

    @asynccontextmanager
    async def _by_name(self, source: Cluster, name: str) -> AsyncIterator[Cluster]:
        """A context of that name counts only if it leads to where the target was linked."""
        advice = f"name its context with --cluster {name}=CONTEXT"
        links = await _links(source)
        if not (linked := {uid for target, uid in links if target == name}):
            made = ", ".join(sorted({target for target, _ in links})[:_LISTED]) or "none"
            raise NoContextError(
                f"cluster {name}: `berthctl link` made no such target (it made {made}). "
                f"Use a target's name or, for any other cluster, {advice}"
            )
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


async def _check_name(source: Cluster, name: str, cluster: Cluster) -> None:
    """Wishes, policies and results all go by the target's own name."""
    own = await cluster.cluster_uid()
    known_as = {target for target, uid in await _links(source) if uid == own}
    if known_as and name not in known_as:
        raise UserError(
            f"cluster {name}: the context {cluster.context} leads to the target {min(known_as)}; "
            "call it by that name"
        )


async def _links(source: Cluster) -> list[tuple[str, str]]:
    """The name and the cluster's UID of each target that `berthctl link` made."""
    marks = ((target["metadata"]["name"], Mark.of(target)) for target in await targets_of(source))
    return [(name, mark.target_uid) for name, mark in marks if mark]


async def targets_of(source: Cluster) -> list[Json]:
    return [
        target
        for kind in (kinds.CLUSTER_TARGET, kinds.TARGET)
        for target in await source.items_if_served(kind.path())
    ]
