"""A few seconds of `make simulate`, and proof that it replays and that it can fail."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation.calls import CALL_FAULTS
from tests.simulation.safeguards import SAFEGUARDS
from tests.simulation.world import simulate

# Where each search begins. A change to the cores moves the seeds that catch a missing safeguard,
# which only makes its search longer: `--without SAFEGUARD` lists new ones.
FIRST_SEEDS = {
    "direct-hold": 352,
    "direct-undo": 16,
    "gang-barrier": 86,
    "gang-home": 42,
    "lease-fence": 67,
    "absence-wait": 113,
    "history-finalizer": 28,
    "record-precondition": 95,
    "placing-finalizer": 43,
    "withdrawal-precondition": 33,
}


def test_promises_hold_under_faults():
    outcomes = [simulate(seed) for seed in range(1, 151)]
    assert not {outcome.seed: outcome.violation for outcome in outcomes if outcome.kind}
    faults = sum((outcome.faults for outcome in outcomes), Counter())
    ends = [f"{side} {how}" for side in ("proxy", "candidate") for how in ("crashes", "pauses")]
    for kind in (*CALL_FAULTS, *ends, "partition", "pod deleted", "delegate deleted"):
        assert faults[kind] >= 10, kind
    assert min(faults["(gang member started)"], faults["(pod bound directly)"]) >= 10


def test_a_seed_gives_the_same_trace_in_another_process():
    hashing = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation.run", "--count", "8", "--trace"],
        env=os.environ | {"PYTHONHASHSEED": hashing},
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    outcomes = [simulate(seed, tracing=True) for seed in range(1, 9)]
    lines = [line for outcome in outcomes for line in outcome.trace]
    assert len(lines) > 1000
    assert replay.stdout.splitlines()[: len(lines)] == lines
    # Tracing does not change what happens.
    assert [simulate(o.seed)[:-1] for o in outcomes] == [o[:-1] for o in outcomes]


@pytest.mark.parametrize("name", SAFEGUARDS)
def test_missing_safeguard_is_caught(name):
    safeguard, first = SAFEGUARDS[name], FIRST_SEEDS.get(name, 1)
    with safeguard.remove():
        seeds = range(first, first + 3000)
        caught = next((seed for seed in seeds if simulate(seed).kind == safeguard.prevents), None)
    assert caught
    assert not simulate(caught).violation
