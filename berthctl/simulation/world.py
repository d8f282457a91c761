"""A source, its targets and their links, on virtual time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from berth.api import names
from berth.api.scenarios.results import Usage
from berth.api.scenarios.spec import SOURCE_CLUSTER
from berth.kube.objects import Json
from berthctl.scenario.recording import usage_of
from berthctl.simulation.clock import VirtualClock
from berthctl.simulation.cluster import Cluster
from berthctl.simulation.kinds import SOURCES
from berthctl.simulation.links import Connection, Weather
from berthctl.simulation.source import Proxy
from berthctl.simulation.target import Candidate
from candidate.core.scheduler import Settings as CandidateSettings
from proxy.core.scheduler import Settings as ProxySettings
from proxy.core.targets.fleet import Target


@dataclass(frozen=True)
class Settings:
    proxy: ProxySettings
    candidate: CandidateSettings


class World:
    """A Target leads to the cluster of its name, or with `self` to the source."""

    def __init__(self, settings: Settings) -> None:
        self.clock = VirtualClock()
        self.source = Cluster(self.clock, SOURCE_CLUSTER)
        self.proxy = Proxy(self.source, settings.proxy)
        self.proxy.on_target = self._connect
        self.clusters = {SOURCE_CLUSTER: self.source}
        # These two are by the cluster's name, and the next by the Target's key.
        self.candidates: dict[str, Candidate] = {}
        self.weather: dict[str, Weather] = {}
        self.connections: dict[str, Connection] = {}
        # Those of the source that the scenario has made or edited, by name.
        self.declared_namespaces: dict[str, Json] = {}
        self.on_candidate: Callable[[Candidate], None] = lambda _: None
        # Counts the pods that were placed, or have ended.
        self.progress = 0
        self._settings = settings
        self._hurried: dict[Candidate, int] = {}
        self._usage: dict[str, tuple[int, Usage]] = {}

    def cluster(self, name: str) -> Cluster:
        if name not in self.clusters:
            self.clusters[name] = Cluster(self.clock, name)
            self.weather[name] = Weather()
        return self.clusters[name]

    def cluster_of(self, target: Target) -> Cluster:
        return self.source if target.is_self else self.cluster(target.name)

    def deliver_news(self) -> None:
        self.source.api.deliver_news()
        for cluster in self.clusters.values():
            cluster.api.deliver_news()

    def tend_links(self) -> None:
        self.deliver_news()
        for key, connection in self.connections.items():
            connection.source = self.source_name(self.proxy.core.fleet.by_key[key])
            connection.follow_weather()

    def source_name(self, target: Target) -> str:
        """The name that the target's owner knows the source by."""
        if target.is_self:
            return names.CLUSTER_SELF
        api = self.cluster_of(target).api
        known = [each.view.metadata.name for kind in SOURCES for each in api.objects(kind)]
        return SOURCE_CLUSTER if SOURCE_CLUSTER in known or not known else str(known[0])

    def usage(self) -> dict[str, Usage]:
        found = {}
        at_home = [t.name for t in self.proxy.core.fleet.by_key.values() if t.is_self]
        for name, cluster in self.clusters.items():
            api, weather = cluster.api, self.weather.get(name)
            if self._usage.get(name, (-1,))[0] != api.changes:
                nodes, pods = ((each.view for each in api.objects(k)) for k in ("Node", "Pod"))
                self._usage[name] = (api.changes, usage_of(nodes, pods))
            usage = self._usage[name][1]
            if weather or usage.nodes:
                link = weather.state if weather else ""
                shown = name if weather or not at_home else at_home[0]
                found[shown] = Usage(usage.nodes, usage.allocatable, usage.requested, link)
        return found

    def _connect(self, target: Target) -> None:
        if target.key in self.connections:
            return
        cluster = self.cluster_of(target)
        if not (candidate := self.candidates.get(cluster.name)):
            candidate = self.candidates[cluster.name] = Candidate(cluster, self._settings.candidate)
            self.on_candidate(candidate)
        connection = self.connections[target.key] = Connection(
            self.clock,
            self.weather.get(cluster.name) or Weather(),
            self.proxy.core,
            target,
            candidate.core,
            self.source.name,
        )
        connection.on_heard = partial(self._hurry, candidate)

    def _hurry(self, candidate: Candidate) -> None:
        """A candidate spaces out its rechecks by the clock, which stands still during a burst."""
        if self._hurried.get(candidate) != self.progress:
            self._hurried[candidate] = self.progress
            # Only policies read it.
            candidate.core.announce_room(capacity=bool(self.proxy.core.fleet.policies))
