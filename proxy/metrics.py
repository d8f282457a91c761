"""The proxy's metrics. Counters belong to the process, and gauges to the leader's core."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import get_args

from prometheus_client import Counter, Histogram
from prometheus_client.core import CounterMetricFamily, Metric

from berth.observability.gauges import gauge
from proxy.core.observer import AnswerResult, AttemptResult, Observer
from proxy.core.scheduler import ProxyScheduler

# The rest are named by targets, without bound. A Target's status has them all.
_RESOURCE_UNITS = {"cpu": 0.001, "memory": 1.0, "pods": 1.0}


class Metrics(Observer):
    def __init__(self, profiles: Collection[str]) -> None:
        self._attempts = Counter(
            "berth_proxy_schedule_attempts_total",
            "Attempts to place a pod. An error is a choice that came to nothing.",
            ["profile", "result"],
        )
        self._attempt_seconds = Histogram(
            "berth_proxy_scheduling_attempt_duration_seconds",
            "From the start of an attempt to its end, the binding included.",
            ["result"],
            buckets=[0.001 * 2**n for n in range(16)],
        )
        self._pod_seconds = Histogram(
            "berth_proxy_pod_scheduling_sli_duration_seconds",
            "From queueing a pod to binding it, over all its attempts.",
            buckets=[0.01 * 2**n for n in range(20)],
        )
        self._answers: dict[str, Tally[str]] = defaultdict(Tally)
        # A series that began at 1 would hide its first event from rate().
        for result in get_args(AttemptResult):
            self._attempt_seconds.labels(result)
            for profile in profiles:
                self._attempts.labels(profile, result)

    def attempted(self, profile: str, result: AttemptResult, seconds: float) -> None:
        self._attempts.labels(profile, result).inc()
        self._attempt_seconds.labels(result).observe(seconds)

    def answered(self, target: str, result: AnswerResult) -> None:
        self._answers[target][result] += 1

    def placed(self, seconds: float) -> None:
        self._pod_seconds.observe(seconds)

    def gauges(self, core: ProxyScheduler) -> Iterator[Metric]:
        yield self._answers_of(core.fleet.by_key)
        targets = core.fleet.targets
        yield gauge(
            "berth_proxy_pending_pods",
            "Pods that are not yet bound, by what they wait for.",
            ["queue"],
            (([queue], pods) for queue, pods in core.offering.pending().items()),
        )
        yield gauge(
            "berth_proxy_target_up",
            "1 if the target's link is open.",
            ["target"],
            (([t.key], t.link is not None) for t in targets),
        )
        yield gauge(
            "berth_proxy_target_ready",
            "1 if the target's condition Ready is true.",
            ["target"],
            (([t.key], not t.problem) for t in targets),
        )
        yield gauge(
            "berth_proxy_target_pods",
            "Pods that are placed in the target, or on their way there.",
            ["target"],
            (([key], core.pods.roster.count(key)) for key in core.fleet.by_key),
        )
        capacities = {t.key: t.capacity for t in targets if t.link and t.capacity is not None}
        for field in ("allocatable", "free"):
            yield gauge(
                f"berth_proxy_target_{field}",
                f"The sum of what is {field} on the target's nodes, in cores, bytes or pods.",
                ["target", "resource"],
                (
                    ([key, resource], getattr(capacity, field).get(resource, 0) * unit)
                    for key, capacity in capacities.items()
                    for resource, unit in _RESOURCE_UNITS.items()
                ),
            )

    def _answers_of(self, targets: Iterable[str]) -> Metric:
        """Forgets the targets that are gone."""
        self._answers = defaultdict(Tally, {target: self._answers[target] for target in targets})
        family = CounterMetricFamily(
            "berth_proxy_target_answers_total",
            "Answers to offers. A timeout is the end of the filter wait, and may be answered late.",
            labels=["target", "result"],
        )
        for target, counts in self._answers.items():
            for result in get_args(AnswerResult):
                family.add_metric([target, result], counts[result])
        return family
