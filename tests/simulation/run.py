"""Runs seeded fault schedules against the real deciding code, and reports broken promises."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial

from berthctl import terminal
from tests.simulation.safeguards import SAFEGUARDS
from tests.simulation.world import simulate

_BATCH = 100
_SHOWN_PER_KIND = 5


def run_batch(seeds, without=None, tracing=False):
    """The outcomes, and the CPU seconds that they took."""
    began = time.process_time()
    with SAFEGUARDS[without].remove() if without else nullcontext():
        outcomes = [simulate(seed, tracing) for seed in seeds]
    return outcomes, time.process_time() - began


def _positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.run", description=__doc__)
    parser.add_argument("--seed", type=_positive, help="run this one schedule")
    parser.add_argument("--first", type=_positive, default=1, help="the first seed")
    parser.add_argument("--count", type=_positive, default=1000, help="how many schedules")
    parser.add_argument("--jobs", type=_positive, default=os.cpu_count(), help="how many processes")
    parser.add_argument("--without", choices=SAFEGUARDS, help="take this safeguard out first")
    parser.add_argument("--trace", action="store_true", help="print what happens")
    return parser.parse_args()


def main():
    options = _arguments()
    # Each schedule leaves cycles, and collecting them need not go through all that is imported.
    gc.freeze()
    first, count = (options.seed, 1) if options.seed else (options.first, options.count)
    seeds = range(first, first + count)
    batches = [seeds[start : start + _BATCH] for start in range(0, count, _BATCH)]
    work = partial(run_batch, without=options.without, tracing=options.trace)
    progress = terminal.progress_printer()
    faults, violations = Counter(), Counter()
    done = events = cpu = 0
    with ExitStack() as stack:
        spread = map
        if min(options.jobs, len(batches)) > 1:
            spread = stack.enter_context(ProcessPoolExecutor(options.jobs)).map
        for outcomes, seconds in spread(work, batches):
            for outcome in outcomes:
                events += outcome.events
                faults += outcome.faults
                if options.trace:
                    print(*outcome.trace, sep="\n")
                if outcome.kind:
                    violations[outcome.kind] += 1
                    if violations[outcome.kind] <= _SHOWN_PER_KIND:
                        print(f"seed {outcome.seed}: {outcome.violation}", flush=True)
            done, cpu = done + len(outcomes), cpu + seconds
            if done % 1000 == 0:
                progress(f"{done:,} of {count:,} schedules, {violations.total():,} violations")

    for kind, number in sorted(faults.items()):
        print(f"{number:>11,}  {kind}")
    print(f"{count:,} schedules, {events:,} events, {faults.total():,} faults.")
    print(f"{violations.total():,} violations. {dict(violations) or ''}".strip())
    print(f"{1000 * cpu / count:.1f} ms of CPU per schedule.", file=sys.stderr)
    if violations and not options.trace:
        without = f" --without {options.without}" if options.without else ""
        print(f"Replay one with: python -m tests.simulation.run --trace{without} --seed SEED")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
