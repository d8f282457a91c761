"""The chaos run's counts can fail."""

import pytest

from tests.chaos.witness import SOURCE_UID, Record


def pod(phase, change="MODIFIED", **meta):
    return "see_pod", change, {"metadata": {"uid": "p"} | meta, "status": {"phase": phase}}


def delegate(phase, uid="d", change="MODIFIED", node="n", message=""):
    metadata = {"uid": uid, "labels": {SOURCE_UID: "p"}}
    status = {"phase": phase, "message": message}
    return (
        "see_delegate",
        change,
        {"metadata": metadata, "spec": {"nodeName": node}, "status": status},
    )


RUNNING = [pod("Running"), delegate("Running")]
REJECTED = delegate("Failed", "first", "DELETED", message="Pod was rejected: full")
CASES = {
    "healthy": (RUNNING, None),
    "rejected first": ([delegate("Pending", "first"), REJECTED, *RUNNING], None),
    "withdrawn first": ([delegate("Pending", "first", "DELETED", ""), *RUNNING], None),
    "twice": ([delegate("Succeeded", "first", "DELETED"), *RUNNING], "pods run twice"),
    "revived": ([pod("Succeeded"), *RUNNING], "pods that left a terminal phase"),
    "failed": ([pod("Failed")], "pods failed by a crash alone"),
    "orphan": ([*RUNNING, pod("Running", "DELETED")], "orphans"),
    "finalizer": ([*RUNNING, pod("Running", finalizers=["f"])], "stuck finalizers"),
    "deleting": ([*RUNNING, pod("Running", deletionTimestamp="t")], "stuck deletions"),
    "unplaced": ([pod("Pending")], "pods unplaced or not mirrored"),
    "stale": ([*RUNNING, delegate("Succeeded")], "pods unplaced or not mirrored"),
}


@pytest.mark.parametrize("name", CASES)
def test_counts(name):
    events, expected = CASES[name]
    record = Record()
    for method, change, seen in events:
        getattr(record, method)(change, seen)
    found = [kind for kind, count in record.counts(set()).items() if count]
    assert found == ([expected] if expected else [])
