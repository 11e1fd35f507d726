"""The result of a check as annotations for GitHub Actions."""

from collections.abc import Iterable, Iterator, Sequence

from shapeir.api.summary import Summary
from shapeir.findings import Severity
from shapeir.reports.findings import finding_lines
from shapeir.reports.locations import location
from shapeir.reports.terminal import inert, plain
from shapeir.reports.text import partial_text, question_lines, verdict_rows

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}
_IN_DATA = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_DATA | str.maketrans({":": "%3A", ",": "%2C"})


def render(summaries: Sequence[Summary]) -> str:
    annotations = (line for summary in summaries for line in _annotations(summary))
    return "".join(annotations) + plain(verdict_rows(summaries))


def _annotations(summary: Summary) -> Iterator[str]:
    file = location(summary.path).as_posix()
    if summary.error:
        yield _command("error", file, "not checked", [summary.error])
    for finding in summary.findings:
        yield _command(_COMMANDS[finding.severity], file, finding.code, finding_lines(finding))
    if summary.has_unreported_questions:
        lines = (partial_text(summary), *question_lines(summary))
        yield _command("notice", file, "partial contract", lines)


def _command(name: str, file: str, title: str, lines: Iterable[str]) -> str:
    file, title = (inert(text).translate(_IN_PROPERTY) for text in (file, f"shapeir {title}"))
    data = "\n".join(map(inert, lines)).translate(_IN_DATA)
    return f"::{name} file={file},title={title}::{data}\n"
