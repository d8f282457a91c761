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


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def span(seconds: float) -> str:
    """In its two largest units, as kubectl gives an age."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours // 24}d{hours % 24}h" if hours >= 24 else f"{hours}h{minutes}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
