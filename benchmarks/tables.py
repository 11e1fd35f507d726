"""Figures as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield a heading, then each line of a table as soon as its row has been measured."""
    yield f"\n### {title}\n"
    rule = ["---", *["---:"] * (len(header) - 1)]
    for cells in chain([header, rule], rows):
        yield f"| {' | '.join(cells)} |"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def ratio(value: float) -> str:
    return f"{value:,.{0 if value >= 10 else 1 if value >= 2 else 2}f}x"


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"


def share(part: int, whole: int) -> str:
    """Return a percentage, rounded down so that 100% means all."""
    return f"{1000 * part // whole / 10:.1f}%"
