"""The result of a check as Markdown, for a job summary or a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from shapeir.findings import Finding
from shapeir.reports.contract import remark, statement, subject
from shapeir.reports.findings import finding_lines, grouped, place
from shapeir.reports.text import (
    batch_text,
    coverage_text,
    outcome,
    output_cells,
    partial_text,
    particulars,
    totals,
)
from shapeir.session.summary import Summary
from shapeir.wording import printable

_MOST_ROWS = 50
"""For each table. GitHub refuses a comment of more than 65,536 characters."""

_MOST_BYTES = 1_000_000
"""GitHub refuses a step's summary of more than 1 MiB. This leaves room for the totals."""

_MARKUP = re.compile(r"[\\`*\[\]|~$#]|_(?![^\W_])|(?<![^\W_])_")
_LINKED = re.compile(r"@|\\#|:(?=//|[\w+\\-]+:)|www(?=\.)", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render(summaries: Sequence[Summary]) -> str:
    """Return a section for each model that fits. Those that did not pass get room first."""
    sections, room = {}, _MOST_BYTES
    for at, summary in sorted(enumerate(summaries), key=lambda pair: pair[1].ok):
        section = "\n\n".join(_blocks(summary)).encode("ascii", "xmlcharrefreplace").decode()
        if len(section) + 2 <= room:
            sections[at] = section
            room -= len(section) + 2
    blocks = [f"## shapeir: {totals(summaries)}", *(sections[at] for at in sorted(sections))]
    if rest := [summary for at, summary in enumerate(summaries) if at not in sections]:
        blocks.append(f"Left out for lack of room, and listed by `--format json`: {totals(rest)}")
    return "\n\n".join(blocks) + "\n"


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"### {_text(summary.path.as_posix())}"
    yield f"**{outcome(summary)}**{_text(particulars(summary))}"
    yield from _table(
        ("Severity", "Code", "Node", "Finding"), map(_cells, grouped(summary.findings))
    )
    sizes = (
        [*map(_text, (subject(line), statement(line), remark(line)))] for line in summary.lines
    )
    title = "Sizes that work" + ", as far as could be decided" * summary.is_partial
    yield from _table(("Dims", title, "Why"), sizes)
    if summary.is_partial:
        yield _text(partial_text(summary))
        questions = ([_text(open_.node), _text(open_.message)] for open_ in summary.open_questions)
        yield from _table(("Node", "Not decided"), questions)
    outputs = ([*map(_text, cells)] for cells in output_cells(summary.outputs))
    yield from _table(("Output", "Type"), outputs)
    if text := batch_text(summary.batch):
        yield _text(text)
    if summary.coverage:
        yield _text(coverage_text(summary.coverage))


def _cells(group: Sequence[Finding]) -> Sequence[str]:
    first = group[0]
    lines = map(_text, finding_lines(first, with_node=False))
    return first.severity, _text(first.code), _text(place(group) or ""), "<br>".join(lines)


def _table(titles: Sequence[str], cells: Iterable[Sequence[str]]) -> Iterator[str]:
    if rows := [*cells]:
        shown = (titles, ["---"] * len(titles), *rows[:_MOST_ROWS])
        yield "\n".join(f"| {' | '.join(row)} |" for row in shown)
    if rest := rows[_MOST_ROWS:]:
        yield f"and {len(rest):,} more, which `--format json` lists"


def _text(text: str) -> str:
    """Return Markdown that shows `text` as it is. A word joiner stops links, mentions and emoji."""
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text).translate(_ENTITIES))
    return _LINKED.sub(lambda found: f"{found[0]}\u2060", escaped)
