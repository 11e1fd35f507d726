"""A contract as text."""

from collections.abc import Iterator, Sequence

from shapeir.contract import Contract, Line
from shapeir.contract.terms import format_sizes
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.wording import counted, listed

_MOST_LINES_IN_SHORT = 12
_MOST_UNDECIDED = 5
_MOST_NAMES = 6


def short_rows(lines: Sequence[Line]) -> Iterator[Row]:
    """Yield the first lines, indented."""
    yield from _line_rows(lines[:_MOST_LINES_IN_SHORT], "  ")
    if rest := lines[_MOST_LINES_IN_SHORT:]:
        yield faint(f"  and {len(rest):,} more, which `shapeir contract` lists")


def contract_rows(contract: Contract) -> Iterator[Row]:
    """Yield a row for each line, then what is assumed and what is undecided."""
    lines = contract.lines
    yield from _line_rows(lines, "")
    if contract.is_empty:
        yield "no size works"
        return
    if not lines:
        yield "the inputs have no dynamic dims"
    notes = [f"assumes that {each}" for each in contract.assumptions] + [*_gaps(contract)]
    if notes:
        yield ""
        yield from map(faint, notes)


def subject(line: Line) -> str:
    """Return the dims that a line is about."""
    names = line.dims
    return ", ".join(names) if len(names) <= _MOST_NAMES else listed(names, most=_MOST_NAMES)


def statement(line: Line) -> str:
    return f"{line.statement} if {line.guard}" if line.guard else line.statement


def remark(line: Line) -> str:
    """Return why a line holds, with a size that fails."""
    if line.node is None:
        return ""
    text = f"{line.reason} at {line.node}"
    if len(line.failing) == 1:
        text += f"; {next(iter(line.failing.values()))} fails"
    elif line.failing:
        text += f"; {format_sizes(line.failing)} fails"
    return f"{text}, try {listed(line.nearest, 'or')}" if line.nearest else text


def _line_rows(lines: Sequence[Line], indent: str) -> Iterator[Row]:
    yield from table((_cells(line) for line in lines if not line.is_formula), indent)
    for line in (each for each in lines if each.is_formula):
        yield indent, heading(statement(line))
        yield indent, faint(f"    {remark(line)}")


def _cells(line: Line) -> tuple[Piece, ...]:
    return heading(subject(line)), statement(line), faint(remark(line))


def _gaps(contract: Contract) -> Iterator[str]:
    needs = [*dict.fromkeys((each.node, each.need) for each in contract.undecided)]
    for node, need in needs[:_MOST_UNDECIDED]:
        yield f"undecided: {node} needs {need}"
    if rest := needs[_MOST_UNDECIDED:]:
        yield f"undecided: {counted(len(rest), 'more condition')}"
    if contract.is_partial:
        yield "this contract is partial: sizes that it accepts may still fail"
