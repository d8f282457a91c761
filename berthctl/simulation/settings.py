"""Finds each daemon's settings in the files of `--config`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from berth.api.names import CANDIDATE_SCHEDULER, PROXY_SCHEDULER
from berth.errors import UserError
from berth.settings.config import load_configuration
from berthctl.simulation.world import Settings
from candidate import settings as candidate
from proxy import settings as proxy

T = TypeVar("T")
_Load = Callable[[str, str, Path | None, Mapping[str, str]], T]


def load_settings(files: Sequence[Path]) -> Settings:
    """The environment has no say, so that the same files give the same result anywhere."""
    chosen: dict[str, Path] = {}
    for file in files:
        for side in _sides_of(file):
            if chosen.setdefault(side, file) != file:
                raise UserError(f"{chosen[side]} and {file} both configure {side}")
    return Settings(
        _load(proxy.load_settings, chosen.get(PROXY_SCHEDULER)),
        _load(candidate.load_settings, chosen.get(CANDIDATE_SCHEDULER)),
    )


def _sides_of(file: Path) -> list[str]:
    """Those that its profiles name, or else each that can load it."""
    loaders = {PROXY_SCHEDULER: proxy.load_settings, CANDIDATE_SCHEDULER: candidate.load_settings}
    named = {profile.scheduler_name for profile in load_configuration(file).profiles}
    if sides := [side for side in loaders if side in named]:
        return sides
    problems = {}
    for side, load in loaders.items():
        try:
            _load(load, file)
        except UserError as error:
            problems[side] = str(error)
    if len(problems) == len(loaders):
        raise UserError("\n".join(dict.fromkeys(problems.values())))
    return [side for side in loaders if side not in problems]


def _load(load: _Load[T], file: Path | None) -> T:
    return load("simulated", "berth-system", file, {})
