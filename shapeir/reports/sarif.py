"""The result of a check as SARIF 2.1.0."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shapeir.api.summary import Summary
from shapeir.findings import Code, Severity
from shapeir.reports.findings import finding_lines
from shapeir.reports.json_format import json_text
from shapeir.reports.locations import location
from shapeir.reports.text import partial_text, question_lines
from shapeir.version import __version__
from shapeir.wording import printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def render(summaries: Sequence[Summary]) -> str:
    codes = {code.name: code for summary in summaries for code in summary.codes}
    rules = [_rule(codes[name]) for name in sorted(codes)]
    invocation = {
        "executionSuccessful": all(summary.checked for summary in summaries),
        "toolExecutionNotifications": [note for summary in summaries for note in _notes(summary)],
    }
    run = {
        "tool": {"driver": {"name": "shapeir", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [result for summary in summaries for result in _results(summary)],
    }
    return json_text({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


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
        "shortDescription": _message(code.summary),
        "fullDescription": _message(code.reason or code.summary),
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


def _message(*lines: str) -> dict[str, str]:
    """Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    text = "\n".join(map(printable, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
