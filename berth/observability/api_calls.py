"""Counts this process's calls to its API server. Watches are left out."""

from functools import cache

from prometheus_client import Counter, Histogram

_CALLS = Counter(
    "berth_rest_client_requests_total",
    "Calls to the API server. The code is <error> if no answer came.",
    ["method", "code"],
)
_SECONDS = Histogram(
    "berth_rest_client_request_duration_seconds",
    "How long calls to the API server took.",
    buckets=(0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15),
)


_calls = cache(_CALLS.labels)


def count_call(method: str, code: int, seconds: float) -> None:
    _calls(method, code if code > 0 else "<error>").inc()
    _SECONDS.observe(seconds)
