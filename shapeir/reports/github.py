"""The result of a check as annotations for GitHub Actions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shapeir.findings import Severity
from shapeir.reports.capping import kept_positions
from shapeir.reports.findings import finding_lines
from shapeir.reports.locations import location
from shapeir.reports.terminal import inert, plain
from shapeir.reports.text import partial_text, question_lines, verdict_rows
from shapeir.session.summary import Summary
from shapeir.wording import counted

_MOST_OF_A_LEVEL = 10
"""GitHub shows only so many annotations of each level for a step, and drops the rest."""

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}
_IN_DATA = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_DATA | str.maketrans({":": "%3A", ",": "%2C"})


class _Annotation(NamedTuple):
    level: str
    file: str
    title: str
    lines: Sequence[str]
    rank: int  # within its level, the lowest is kept first


def render(summaries: Sequence[Summary]) -> str:
    """Return the annotations that GitHub will show, and the others as plain lines of the log."""
    annotations = [annotation for summary in summaries for annotation in _annotations(summary)]
    shown: set[int] = set()
    counts = []
    for level in _COMMANDS.values():
        positions = [at for at, annotation in enumerate(annotations) if annotation.level == level]
        if len(positions) > _MOST_OF_A_LEVEL:  # the last place goes to the count
            ranks = [(annotations[at].rank, annotations[at].file) for at in positions]
            kept = kept_positions(ranks, _MOST_OF_A_LEVEL - 1)
            counts.append(_count(level, len(positions) - len(kept)))
            positions = [positions[index] for index in kept]
        shown.update(positions)
    lines = (
        _shown(annotation) if at in shown else _logged(annotation)
        for at, annotation in enumerate(annotations)
    )
    return "".join((*lines, *counts)) + plain(verdict_rows(summaries))


def _annotations(summary: Summary) -> Iterator[_Annotation]:
    file, failures = location(summary.path).as_posix(), {*summary.verdict.failures}
    if summary.error:
        yield _Annotation("error", file, "not checked", [summary.error], 0)
    for finding in summary.findings:
        level, rank = _COMMANDS[finding.severity], 0 if finding in failures else 1
        yield _Annotation(level, file, finding.code, finding_lines(finding), rank)
    if summary.has_unreported_questions:
        lines = (partial_text(summary), *question_lines(summary))
        yield _Annotation("notice", file, "partial contract", lines, 1)


def _shown(annotation: _Annotation) -> str:
    properties = {"file": annotation.file, "title": f"shapeir {annotation.title}"}
    return _command(annotation.level, properties, annotation.lines)


def _logged(annotation: _Annotation) -> str:
    level, file, title, (first, *details), _ = annotation
    return plain([f"{level}[{title}] in {file}: {first}", *(f"  {line}" for line in details)])


def _count(level: str, left_out: int) -> str:
    text = (
        f"{counted(left_out, f'more {level}')} in the log of this step: "
        f"GitHub shows only {_MOST_OF_A_LEVEL} annotations of each level"
    )
    return _command(level, {"title": "shapeir"}, [text])


def _command(name: str, properties: dict[str, str], lines: Iterable[str]) -> str:
    pairs = (f"{key}={inert(text).translate(_IN_PROPERTY)}" for key, text in properties.items())
    data = "\n".join(map(inert, lines)).translate(_IN_DATA)
    return f"::{name} {','.join(pairs)}::{data}\n"
