"""Results as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from shapeir.api.report import Report
from shapeir.contract import Contract
from shapeir.findings import Finding

VERSION = 1


def document(fields: Mapping[str, Any]) -> str:
    """Return one JSON object with a `version`, in ASCII so that no name can upset a terminal."""
    return json.dumps({"version": VERSION, **fields}, indent=2).replace("\x7f", "\\u007f") + "\n"


def finding_json(finding: Finding) -> dict[str, Any]:
    names = ("code", "severity", "message", "node", "related", "cause", "help", "source")
    return {name: getattr(finding, name) for name in names}


def lines_json(contract: Contract) -> list[dict[str, Any]]:
    return [asdict(line) for line in contract.lines]


def report_json(report: Report) -> dict[str, Any]:
    coverage = report.coverage
    return {
        "path": report.path and str(report.path),
        "ok": report.ok,
        "findings": [*map(finding_json, report.findings)],
        "contract": lines_json(report.contract),
        "coverage": {**vars(coverage), "without_rule": dict(coverage.without_rule)},
    }
