"""Figures from repeated runs, as a table or as JSON."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import Generic, TypeVar

import msgspec
from rich.table import Column, Table

R = TypeVar("R")
Summary = Callable[[list[float]], float]


def print_json(document: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(document)).decode())


def cell(figures: Iterable[float | None], digits: int, over: Summary = median) -> str:
    known = [figure for figure in figures if figure is not None]
    return f"{over(known):,.{digits}f}" if known else "-"


class Figures(Generic[R]):
    def __init__(self, title: str, columns: Mapping[str, Sequence[R]]) -> None:
        """`columns` has, by heading, the result of each run."""
        self.columns = columns.values()
        headings = (Column(heading, justify="right") for heading in columns)
        self.table = Table(Column(title, no_wrap=True), *headings)

    def row(
        self,
        label: str,
        figure: Callable[[R], float | None],
        digits: int = 0,
        over: Summary = median,
    ) -> None:
        self.table.add_row(label, *(cell(map(figure, runs), digits, over) for runs in self.columns))
