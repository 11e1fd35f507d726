"""The result of a check as SARIF 2.1.0."""

import gzip
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shapeir.findings import Code, Finding, Severity
from shapeir.reports.capping import kept_positions
from shapeir.reports.findings import finding_lines, tally
from shapeir.reports.json_format import json_text
from shapeir.reports.locations import location
from shapeir.reports.text import partial_text, question_lines
from shapeir.session.summary import Summary
from shapeir.version import __version__
from shapeir.wording import counted, printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}

# The limits of GitHub's code scanning. It drops further results, and refuses a larger file.
_MOST_RESULTS = 5_000
_MOST_GZIP_BYTES = 10_000_000
_LONGEST_DESCRIPTION = 1_024


def render(summaries: Sequence[Summary]) -> str:
    """Return a document with as many results as code scanning takes, the most severe first."""
    most = _MOST_RESULTS
    while _is_too_large(text := _document(summaries, most)) and most:
        most //= 2
    return text


def _is_too_large(text: str) -> bool:
    data = text.encode()
    return len(data) > _MOST_GZIP_BYTES and len(gzip.compress(data, 6)) > _MOST_GZIP_BYTES


def _document(summaries: Sequence[Summary], most: int) -> str:
    results, left_out = _kept_results(summaries, most)
    codes = {code.name: code for summary in summaries for code in summary.codes}
    rules = [_rule(codes[name]) for name in sorted(codes.keys() & {r["ruleId"] for r in results})]
    notes = [note for summary in summaries for note in _notes(summary)]
    kept = kept_positions([(note["level"] != "error", None) for note in notes], most)
    missing = [tally(left_out)] if left_out else []
    missing += [counted(len(notes) - most, "notification")] if len(notes) > most else []
    notes = [note for at, note in enumerate(notes) if at in kept]
    for subject in missing:
        text = f"left out to fit the limits of code scanning: {subject}; `--format json` lists all"
        notes.append({"level": "warning", "message": _message(text)})
    invocation = {
        "executionSuccessful": all(summary.checked for summary in summaries),
        "toolExecutionNotifications": notes,
    }
    run = {
        "tool": {"driver": {"name": "shapeir", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": results,
    }
    return json_text({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _kept_results(
    summaries: Sequence[Summary], most: int
) -> tuple[list[dict[str, Any]], list[Finding]]:
    """Return at most `most` results in their usual order, and the findings that have none."""
    found = [(finding, summary.path) for summary in summaries for finding in summary.findings]
    kept = kept_positions([(finding.severity.order, path) for finding, path in found], most)
    results = (result for summary in summaries for result in _results(summary))
    return (
        [result for at, result in enumerate(results) if at in kept],
        [finding for at, (finding, _) in enumerate(found) if at not in kept],
    )


def _notes(summary: Summary) -> Iterator[dict[str, Any]]:
    place = {"locations": [_file(summary.path)]}
    if summary.error:
        yield {"level": "error", "message": _message(summary.error), **place}
    if summary.has_unreported_questions:
        message = _message(partial_text(summary), *question_lines(summary))
        yield {"level": "note", "message": message, **place}


def _rule(code: Code) -> dict[str, Any]:
    return {
        "id": code.name,
        "shortDescription": _description(code.summary),
        "fullDescription": _description(code.reason or code.summary),
        "help": _message(code.fix or code.summary),
        "defaultConfiguration": {"level": _LEVELS[code.severity]},
    }


def _results(summary: Summary) -> Iterator[dict[str, Any]]:
    file, name = _file(summary.path), location(summary.path).as_posix()
    seen: Counter[str] = Counter()
    for finding in summary.findings:
        # A model has no lines, so this is what tells one alert from the next, and from run to run.
        key = finding.node
        identity = hashlib.sha256(json.dumps([name, finding.code, key]).encode()).hexdigest()
        seen[identity] += 1
        node = {"logicalLocations": [{"name": key, "kind": "element"}]} if key else {}
        yield {
            "ruleId": finding.code,
            "level": _LEVELS[finding.severity],
            "message": _message(*finding_lines(finding)),
            "locations": [{**file, **node}],
            "partialFingerprints": {"primaryLocationLineHash": f"{identity[:16]}:{seen[identity]}"},
        }


def _file(path: Path) -> Mapping[str, Any]:
    path = location(path)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}


def _description(text: str) -> dict[str, str]:
    escaped = _message(text)["text"]
    if len(escaped) > _LONGEST_DESCRIPTION:  # a brace at the cut may have lost its double
        escaped = escaped[: _LONGEST_DESCRIPTION - 3].rstrip("{}") + "..."
    return {"text": escaped}


def _message(*lines: str) -> dict[str, str]:
    """Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    text = "\n".join(map(printable, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
