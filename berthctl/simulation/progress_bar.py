"""Shows a run's progress on a terminal."""

from rich import progress as bars
from rich.console import Console

from berthctl.simulation.run import Progress

_UPDATES = 200


class ProgressBar(Progress):
    def __init__(self) -> None:
        self.display = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
        )
        self._task = self.display.add_task("Checking", total=None)
        self._done, self._stride = 0, 1

    def begin(self, task: str, total: int) -> None:
        self._done, self._stride = 0, 1 + total // _UPDATES
        self.display.update(self._task, description=task, total=total, completed=0)

    def advance(self) -> None:
        self._done += 1
        if not self._done % self._stride:
            self.display.update(self._task, completed=self._done)
