"""Lines of text with styles. What a model names stays text, whatever characters it holds."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO, TypeAlias

from shapeir.wording import printable

_WIDEST_COLUMN = 60

LOG_MARK = re.compile(r"#(?=#\w*\[)")
"""The first `#` of `##[`, `##vso[` or `##teamcity[`, which a CI log obeys anywhere in a line."""

_LOG_COMMAND = re.compile(rf"^\s*:(?=:)|{LOG_MARK.pattern}")  # GitHub obeys a leading `::` too


@dataclass(frozen=True)
class Styled:
    text: str
    style: str  # in rich's notation, such as "bold red"


Piece: TypeAlias = str | Styled
Row: TypeAlias = Piece | Sequence[Piece]


def inert(text: str) -> str:
    """Return `text` on one line, with escapes for what a terminal or a CI log would act on."""
    text = printable(text)
    if "::" not in text and "##" not in text:
        return text
    return _LOG_COMMAND.sub(lambda found: f"{found[0][:-1]}\\x{ord(found[0][-1]):02x}", text)


def heading(text: str) -> Styled:
    return Styled(text, "bold")


def faint(text: str) -> Styled:
    return Styled(text, "dim")


def table(
    rows: Iterable[Sequence[Piece]], indent: str = "", right: Sequence[int] = ()
) -> Iterator[Row]:
    """Yield rows with their columns lined up, those numbered in `right` to the right."""
    cells = [[*map(_styled, row)] for row in rows]
    widths: dict[int, int] = {}
    for row in cells:
        for column, cell in enumerate(row):
            is_last = not any(later.text for later in row[column + 1 :]) and column not in right
            if len(cell.text) <= _WIDEST_COLUMN and not is_last:
                widths[column] = max(len(cell.text), widths.get(column, 0))
    for row in cells:
        line: list[Piece] = [indent]
        for column, cell in enumerate(row):
            gap = " " * (widths.get(column, 0) - len(cell.text))
            line += (gap, cell, "  ") if column in right else (cell, gap, "  ")
        yield line


def indented(rows: Iterable[Row]) -> Iterator[Row]:
    return (("  ", *_pieces(row)) if row else row for row in rows)


def plain(rows: Iterable[Row]) -> str:
    """Return the rows as text with no colour."""
    lines = ("".join(piece.text for piece in _pieces(row)).rstrip() for row in rows)
    return "".join(f"{line}\n" for line in lines)


def show(rows: Iterable[Row], stream: TextIO | None = None) -> None:
    """Write the rows, in colour only to a terminal and only if `NO_COLOR` is not set."""
    stream = stream or sys.stdout
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        stream.write(plain(rows))
        return
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style

    segments: list[Segment] = []
    for row in rows:
        segments += (Segment(piece.text, Style.parse(piece.style)) for piece in _pieces(row))
        segments.append(Segment.line())
    Console(file=stream).print(Segments(segments), soft_wrap=True, end="")


def _pieces(row: Row) -> list[Styled]:
    return [*map(_styled, [row] if isinstance(row, str | Styled) else row)]


def _styled(piece: Piece) -> Styled:
    if isinstance(piece, str):
        return Styled(inert(piece), "none")
    return Styled(inert(piece.text), piece.style)
