"""The page's data. It unpacks the overview at once, and a pod's details only when asked."""

import gzip
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from berth.api.scenarios.results import Event, Result, Status
from berth.kube.objects import Json

_PODS_PER_BLOCK = 200
_OPERATIONS_PER_STEP = 6


def blocks_of(runs: Mapping[str, Status]) -> Iterator[tuple[str, bytes]]:
    yield "runs", _packed([_overview(title, status) for title, status in runs.items()])
    for run, status in enumerate(runs.values()):
        pods, events = status.scenario_result.pods, _events_by_pod(status.scenario_result)
        for block, start in enumerate(range(0, len(pods), _PODS_PER_BLOCK)):
            some = enumerate(pods[start : start + _PODS_PER_BLOCK], start)
            details = [{"pod": pod, "events": events.get(index, ())} for index, pod in some]
            yield f"pods-{run}-{block}", _packed(details)


def _overview(title: str, status: Status) -> Json:
    result = status.scenario_result
    pods = result.pods
    return {
        "title": title,
        "phase": status.phase,
        "message": status.message,
        "version": result.simulator_version,
        "notes": result.notes,
        "expectations": result.expectations,
        "steps": result.steps,
        "operations": {major: _operations(events) for major, events in result.timeline.items()},
        "podsPerBlock": _PODS_PER_BLOCK,
        "pods": {
            "name": [f"{pod.namespace}/{pod.name}" for pod in pods],
            "state": ["Deleted" if pod.deleted else pod.state for pod in pods],
            "place": [f"{pod.target}/{pod.node}" if pod.node else "" for pod in pods],
            "wait": [pod.wait for pod in pods],
            "reason": [pod.reason for pod in pods],
            "labels": [" ".join(map("=".join, pod.labels.items())) for pod in pods],
        },
    }


def _operations(events: Iterable[Event]) -> Json:
    done = [e.operation for e in events if e.operation and e.operation.verb != "expect"]
    return {"first": done[:_OPERATIONS_PER_STEP], "count": len(done)}


def _events_by_pod(result: Result) -> dict[int, list[Event]]:
    found: dict[int, list[Event]] = defaultdict(list)
    for events in result.timeline.values():
        for event in events:
            about = event.pod_scheduled or event.pod_unscheduled
            if about := about or event.pod_ended or event.pod_removed:
                found[about.index].append(event)
    return found


def _packed(data: object) -> bytes:
    # With no time in it, the same results give the same page.
    return gzip.compress(msgspec.json.encode(data), compresslevel=3, mtime=0)
