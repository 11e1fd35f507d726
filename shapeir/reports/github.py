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

_LONGEST_MESSAGE = 4096
"""GitHub cuts off the rest of a message. It counts in UTF-16."""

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
    """Return the annotations that GitHub will show, and the others as plain lines of the log.

    The most severe come first, because GitHub shows only 50 for all the steps of a job.
    """
    annotations = [annotation for summary in summaries for annotation in _annotations(summary)]
    lines: list[str] = []
    for level in _COMMANDS.values():
        lines += _level_lines([each for each in annotations if each.level == level])
    return "".join(lines) + plain(verdict_rows(summaries))


def _level_lines(annotations: Sequence[_Annotation]) -> Iterator[str]:
    if len(annotations) <= _MOST_OF_A_LEVEL:
        yield from map(_shown, annotations)
        return
    ranks = [(annotation.rank, annotation.file) for annotation in annotations]
    kept = kept_positions(ranks, _MOST_OF_A_LEVEL - 1)  # the last place goes to the count
    for position, annotation in enumerate(annotations):
        yield _shown(annotation) if position in kept else _logged(annotation)
    yield _count(annotations[0].level, len(annotations) - len(kept))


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
    lines = [*map(inert, annotation.lines)]
    if _length("\n".join(lines)) <= _LONGEST_MESSAGE:
        return _command(annotation.level, properties, lines)
    # Each line keeps its start, so that a long name cannot push out the help. The log has it all.
    room = _LONGEST_MESSAGE // len(lines) - 1
    shortened = [_shortened(line, room) for line in lines]
    return _command(annotation.level, properties, shortened) + _logged(annotation)


def _length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _shortened(line: str, room: int) -> str:
    if _length(line) <= room:
        return line
    return line.encode("utf-16-le")[: 2 * (room - 1)].decode("utf-16-le", "ignore") + "…"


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
    data = "\n".join(lines).translate(_IN_DATA)
    return f"::{name} {','.join(pairs)}::{data}\n"
