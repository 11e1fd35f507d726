"""A contract as text."""

from collections.abc import Iterator, Sequence

from shapeir.analysis.contract import Contract, Line
from shapeir.analysis.contract.terms import format_sizes
from shapeir.dims.printing import display_name
from shapeir.reports.terminal import Piece, Row, faint, heading, table
from shapeir.wording import counted, listed

_MOST_LINES_IN_SHORT = 12
_MOST_UNDECIDED = 5
_MOST_NAMES = 6
_LONGEST_ROW = 130
"""Past this many characters, the evidence for a line goes below it."""


def short_rows(lines: Sequence[Line], is_partial: bool) -> Iterator[Row]:
    """Yield the first lines under a title, and an empty row. Without lines, yield nothing."""
    if not lines:
        return
    yield "sizes that work" + ", as far as could be decided" * is_partial
    yield from _line_rows(lines[:_MOST_LINES_IN_SHORT], "  ")
    if rest := lines[_MOST_LINES_IN_SHORT:]:
        yield faint(f"  and {len(rest):,} more, which `shapeir contract` lists")
    yield ""


def contract_rows(contract: Contract) -> Iterator[Row]:
    """Yield a row for each line, then what is assumed and what is undecided."""
    lines = contract.lines
    yield from _line_rows(lines, "")
    if contract.is_empty:
        yield "no size works"
        return
    if all(line.inputs for line in lines):
        yield "the inputs have no dynamic dims"
    notes = [*(f"assumes that {fact}" for fact in contract.assumptions), *_gaps(contract)]
    if notes:
        yield ""
        yield from map(faint, notes)


def subject(line: Line) -> str:
    """Return the dims or the inputs that a line is about."""
    names = [*map(display_name, line.dims), *line.inputs]
    return ", ".join(names) if len(names) <= _MOST_NAMES else listed(names, most=_MOST_NAMES)


def statement(line: Line) -> str:
    return f"{line.statement} if {line.guard}" if line.guard else line.statement


def remark(line: Line) -> str:
    """Return why a line holds, with a size that fails and what else runs."""
    return "; ".join(filter(None, (*_evidence(line), line.note)))


def _evidence(line: Line) -> list[str]:
    """Return the reason for a line, and then the sizes that fail if there are any."""
    if line.node is None:
        return []
    reason = f"{line.reason} at {line.node}"
    if not line.failing:
        return [reason]
    sizes = {display_name(name): size for name, size in line.failing.items()}
    failing = format_sizes(sizes) if len(sizes) > 1 else next(iter(sizes.values()))
    advice = f", try {listed(line.nearest, 'or')}" if line.nearest else ""
    return [reason, f"{failing} fails{advice}"]


def _line_rows(lines: Sequence[Line], indent: str) -> Iterator[Row]:
    """Yield a table of the lines about single dims, and then the formulas."""
    plain = [line for line in lines if not line.is_formula]
    for line, row in zip(plain, table(map(_cells, plain), indent)):
        yield row
        yield from _rows_below(line, indent, with_evidence=not _fits_a_row(line))
    for line in lines:
        if line.is_formula:
            yield indent, heading(statement(line))
            yield from _rows_below(line, indent, with_evidence=True)


def _fits_a_row(line: Line) -> bool:
    return len("".join((subject(line), statement(line), *_evidence(line)))) <= _LONGEST_ROW


def _cells(line: Line) -> tuple[Piece, ...]:
    evidence = "; ".join(_evidence(line)) if _fits_a_row(line) else ""
    return heading(subject(line)), statement(line), faint(evidence)


def _rows_below(line: Line, indent: str, with_evidence: bool) -> Iterator[Row]:
    texts = _evidence(line) if with_evidence else []
    if texts and len(joined := "; ".join(texts)) <= _LONGEST_ROW:
        texts = [joined]
    if line.note:
        texts += (f"note: {part}" for part in line.note.split("; "))
    return ((indent, faint(f"    {text}")) for text in texts)


def _gaps(contract: Contract) -> Iterator[str]:
    needs = contract.undecided_needs
    for node, need in needs[:_MOST_UNDECIDED]:
        yield f"undecided: {node} needs {need}"
    if rest := needs[_MOST_UNDECIDED:]:
        yield f"undecided: {counted(len(rest), 'more condition')}"
    if contract.is_partial:
        yield "this contract is partial: sizes that it accepts may still fail"
