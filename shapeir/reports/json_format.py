"""Results as JSON."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from shapeir.analysis.batch import Batch
from shapeir.findings import Finding
from shapeir.reports.limits import limits_json
from shapeir.reports.terminal import LOG_MARK
from shapeir.session.summary import Summary

VERSION = 1

_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def document(fields: Mapping[str, Any]) -> str:
    """Return one JSON object with a `version`."""
    return json_text({"version": VERSION, **fields})


def json_text(data: object) -> str:
    """Return JSON that every parser reads, and in which no name upsets a terminal or a CI log."""
    # A name that is not UTF-8 holds lone surrogates. They are spelt out, as they are in text.
    text = _ESCAPES.sub(lambda found: "\\" * bool(found[1]) + found[0], json.dumps(data, indent=2))
    return LOG_MARK.sub(r"\\u0023", text).replace("\x7f", "\\u007f") + "\n"


def render(summaries: Sequence[Summary]) -> str:
    is_ok = all(summary.ok for summary in summaries)
    return document({"ok": is_ok, "models": [*map(_model, summaries)]})


def finding_json(finding: Finding) -> dict[str, Any]:
    names = ("code", "severity", "message", "node", "related", "cause", "help", "source")
    fields = {name: getattr(finding, name) for name in (*names, "fixable")}
    fields["culprits"] = [*map(asdict, finding.culprits)]
    if reproducer := finding.reproducer:
        files = [path.as_posix() for path in reproducer.files]
        fields["reproducer"] = asdict(reproducer) | {"files": files}
    return fields


def _batch(batch: Batch) -> dict[str, Any]:
    return {name: getattr(batch, name) for name in ("dim", "independent", "reason", "node", "tied")}


def _model(summary: Summary) -> dict[str, Any]:
    return {
        "path": summary.path.as_posix(),
        "ok": summary.ok,
        "checked": summary.checked,
        "error": summary.error,
        "caveat": summary.verdict.caveat,
        "findings": [*map(finding_json, summary.findings)],
        "ignored": len(summary.verdict.ignored),
        "in_baseline": len(summary.verdict.accepted),
        "contract": [*map(asdict, summary.lines)],
        "limits": limits_json(summary.numbers) if summary.numbers else None,
        "values": {
            name: {"low": values.start, "high": values.stop - 1}
            for name, values in summary.values.items()
        },
        "partial": summary.is_partial,
        "undecided": [*map(asdict, summary.open_questions)],
        "outputs": dict(summary.outputs),
        "batch": _batch(summary.batch) if summary.batch else None,
        "coverage": vars(summary.coverage) if summary.coverage else None,
    }
