"""The candidate's metrics. Counters belong to the process, and gauges to the leader's core."""

from collections import Counter as Tally
from collections.abc import Iterator
from typing import get_args

from prometheus_client import Counter, Histogram
from prometheus_client.core import Metric

from berth.observability.gauges import gauge
from candidate.core.observer import AnswerResult, CreateResult, Observer
from candidate.core.scheduler import CandidateScheduler


class Metrics(Observer):
    def __init__(self) -> None:
        answers = Counter(
            "berth_candidate_schedule_attempts_total", "Offers, by their answer.", ["result"]
        )
        creates = Counter(
            "berth_candidate_delegate_creates_total", "Commits, by their outcome.", ["result"]
        )
        self._answers = {result: answers.labels(result) for result in get_args(AnswerResult)}
        self._creates = {result: creates.labels(result) for result in get_args(CreateResult)}
        self._answer_seconds = Histogram(
            "berth_candidate_scheduling_attempt_duration_seconds",
            "From an offer to its answer, any dry run included.",
            buckets=[0.00025 * 2**n for n in range(17)],
        )
        self._expired = Counter(
            "berth_candidate_reservations_expired_total",
            "Reservations that had no verdict within the pre-bind wait.",
        )

    def answered(self, result: AnswerResult, seconds: float) -> None:
        self._answers[result].inc()
        self._answer_seconds.observe(seconds)

    def created(self, result: CreateResult) -> None:
        self._creates[result].inc()

    def expired(self) -> None:
        self._expired.inc()


def gauges(core: CandidateScheduler) -> Iterator[Metric]:
    links, reservations = core.links_by_source(), core.reservations_by_source()
    delegates: Tally[str] = Tally()
    for (source, _), count in core.ledger.census().items():
        delegates[source] += count
    # Not the names on delegates, which anyone who may create a pod can choose.
    sources = sorted(core.grants.names())
    for name, meaning, counts in (
        ("source_links", "Open streams from the source.", links),
        ("reservations", "Offers for which room is held.", reservations),
        ("delegates", "Delegates that exist, finished or not.", delegates),
    ):
        rows = (([source], counts[source]) for source in sources)
        yield gauge(f"berth_candidate_{name}", meaning, ["source"], rows)
    nodes = int(core.snapshot.present.sum())
    yield gauge("berth_candidate_nodes", "Nodes in the snapshot.", [], [([], nodes)])
