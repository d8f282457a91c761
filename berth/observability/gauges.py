"""Gauges that are read when Prometheus asks, so that no pod pays for them."""

from collections.abc import Iterable, Sequence

from prometheus_client.core import GaugeMetricFamily


def gauge(
    name: str, meaning: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], float]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family
