"""Reads a benchmark's nodes and pods from CSV files."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from berth.api.names import DNS_LABEL
from berth.errors import UserError
from berthctl.bench.workloads import BenchNode, BenchPod, Size, Workload

T = TypeVar("T")
MAX_TRACE_BYTES = 64 * 2**20


def read_trace(folder: Path) -> Workload:
    """The layout of the Alibaba GPU trace of 2023. Shares of a GPU count as whole ones."""

    def node(row: _Row) -> BenchNode:
        return BenchNode(row.name("sn"), row.size("gpu"), row.text("model"))

    def pod(row: _Row) -> BenchPod:
        models = tuple(filter(None, map(str.strip, row.text("gpu_spec").split("|"))))
        return BenchPod(row.name("name"), row.size("num_gpu"), models)

    sizes = ("cpu_milli", "memory_mib")
    return Workload(
        _read(_find(folder, "node"), ("sn", *sizes, "gpu", "model"), node),
        _read(_find(folder, "pod"), ("name", *sizes, "num_gpu", "gpu_spec"), pod),
    )


@dataclass
class _Row:
    cells: dict[str, str]
    names_seen: set[str]

    def text(self, column: str) -> str:
        return self.cells[column].strip()

    def name(self, column: str) -> str:
        name = self.text(column).lower()
        if not re.match(DNS_LABEL, name):
            raise ValueError(f"{column}: {name[:80]!r} is not a valid name")
        if name in ("total", "totals", "sum"):
            raise ValueError(f"{column}: this looks like a row of totals; remove or rename it")
        if name in self.names_seen:
            raise ValueError(f"{column}: {name} is given twice")
        self.names_seen.add(name)
        return name

    def size(self, gpu_column: str) -> Size:
        return Size(*map(self._count, ("cpu_milli", "memory_mib", gpu_column)))

    def _count(self, column: str) -> int:
        # No 1.000, which is a thousand in some places.
        if not (whole := re.fullmatch(r"([0-9]{1,12})(\.00?)?", self.text(column))):
            raise ValueError(f"{column}: {self.text(column)[:80]!r} is not a plain whole number")
        return int(whole[1])


def _find(folder: Path, word: str) -> Path:
    found = sorted(folder.glob("*"), key=str)
    found = [f for f in found if word in f.name.lower() and f.suffix.lower() == ".csv"]
    if len(found) != 1:
        listed = "".join(f", {file.name}" for file in found)
        raise UserError(
            f"{folder}: needs one CSV file with {word!r} in its name, has {len(found)}{listed}"
        )
    return found[0]


def _read(file: Path, columns: tuple[str, ...], make: Callable[[_Row], T]) -> list[T]:
    try:
        if file.stat().st_size > MAX_TRACE_BYTES:
            raise UserError(f"{file}: larger than the limit of 64 MiB")
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"{file}: cannot be read as UTF-8 text: {error}") from None
    items: list[T] = []
    names: set[str] = set()
    for number, cells in _rows(file, lines, columns):
        try:
            items.append(make(_Row(cells, names)))
        except ValueError as error:
            raise UserError(f"{file}: line {number}: {error}") from None
    if not items:
        raise UserError(f"{file}: has no rows")
    return items


def _rows(
    file: Path, lines: list[str], columns: tuple[str, ...]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the first line that names all the columns."""
    start, delimiter, header = _header(file, lines, columns)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if not any(map(str.strip, cells)):
                continue
            if any(cells[len(header) :]) or len(cells) <= max(map(header.index, columns[:-1])):
                raise csv.Error(f"has {len(cells)} cells under {len(header)} columns")
            yield (
                start + reader.line_num,
                dict(zip(header, cells + [""] * len(header), strict=False)),
            )
    except csv.Error as error:
        raise UserError(f"{file}: line {start + reader.line_num}: {error}") from None


def _header(file: Path, lines: list[str], columns: tuple[str, ...]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:20], 1):
        for delimiter in ",;\t":
            header = [
                re.sub(r"[ -]", "_", cell.strip(' "').lower()) for cell in line.split(delimiter)
            ]
            if all(header.count(column) == 1 for column in columns):
                return number, delimiter, header
    raise UserError(f"{file}: no header line names each of {', '.join(columns)} once")
