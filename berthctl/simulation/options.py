"""What `berthctl simulate` does with its options."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from berth.api.scenarios.results import Status
from berth.api.scenarios.spec import Scenario
from berth.errors import UserError
from berthctl.scenario import comparing, printing
from berthctl.scenario.reading import read_scenario
from berthctl.scenario.recording import as_document
from berthctl.simulation.attempts import Detail
from berthctl.simulation.run import Progress, simulate
from berthctl.simulation.settings import load_settings
from berthctl.simulation.trace import scenario_of_trace
from berthctl.simulation.world import Settings


class Options(NamedTuple):
    file: Path | None
    output: str | None
    config: list[Path]
    compare: tuple[Path, Path] | None
    trace: Path | None
    targets: int
    detail: Detail
    report: Path | None


class _Trial(NamedTuple):
    title: str
    origin: Path
    scenario: Scenario
    settings: Settings


def run_command(options: Options) -> bool:
    """False if a run failed."""
    if options.report and not options.report.parent.is_dir():
        raise UserError(f"{options.report}: its folder does not exist")
    # Most objects last to the end, and looking them over for cycles would double the time.
    gc.set_threshold(2_000_000, 20, 50)
    trials = _trials(options)
    runs = {trial.title: _run(trial, options) for trial in trials}
    if options.output == "json":
        _print_json(trials, runs)
    elif options.compare:
        comparing.print_comparison(runs)
    else:
        printing.print_summary(*next(iter(runs.items())), pods=options.output == "wide")
    if options.report:
        from berthctl.scenario.report import write_report

        write_report(options.report, runs)
    gc.freeze()
    failed = {title: status for title, status in runs.items() if status.phase == "Failed"}
    for title, status in failed.items() if options.output == "json" else ():
        print(printing.outcome(title, status), file=sys.stderr)
    return not failed


def _trials(options: Options) -> list[_Trial]:
    origin, pair, shared = options.file or options.trace, options.compare, options.config
    if (options.file and options.trace) or not (origin or pair):
        raise UserError("give either a scenario's FILE or --trace")
    if pair and pair[0] == pair[1]:
        raise UserError(f"--compare: {pair[0]} is given twice")
    if not origin:
        settings = load_settings(shared)
        return [_Trial(str(file), file, read_scenario(file), settings) for file in pair or ()]
    if options.trace:
        scenario = scenario_of_trace(origin, options.targets)
    else:
        scenario = read_scenario(origin)
    if not pair:
        return [_Trial(scenario.name, origin, scenario, load_settings(shared))]
    return [_Trial(str(own), origin, scenario, load_settings([*shared, own])) for own in pair]


def _run(trial: _Trial, options: Options) -> Status:
    detail = options.detail if options.output == "json" or options.report else "none"
    trusted = options.trace is not None
    try:
        with _progress() as progress:
            return simulate(trial.scenario.spec, trial.settings, detail, progress, trusted=trusted)
    except UserError as error:
        raise UserError(f"{trial.origin}: {error}") from None


def _print_json(trials: list[_Trial], runs: dict[str, Status]) -> None:
    documents = {trial.title: as_document(trial.scenario, runs[trial.title]) for trial in trials}
    shown = documents[trials[0].title]
    if len(runs) > 1:
        figures, pods = comparing.differences(*(run.scenario_result for run in runs.values()))
        shown = {"runs": documents, "differences": [d._asdict() for d in figures + pods]}
    sys.stdout.buffer.write(msgspec.json.encode(shown))
    sys.stdout.buffer.write(b"\n")


@contextmanager
def _progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress()
        return
    from berthctl.simulation.progress_bar import ProgressBar

    bar = ProgressBar()
    with bar.display:
        yield bar
