"""Output in kubectl's manner. Others wrote most of it, so control codes are spelled out."""

from collections.abc import Iterable, Sequence

from berth.observability.logs import printable


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [header, *(["-" if c in (None, "") else printable(str(c)) for c in r] for r in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def fields(pairs: Iterable[tuple[str, str]], indent: str = "") -> str:
    """Leaves out those that are empty."""
    filled = [(f"{indent}{printable(name)}:", printable(value)) for name, value in pairs if value]
    width = max((len(name) for name, _ in filled), default=0)
    return "\n".join(f"{name:{width}}  {value}" for name, value in filled)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
