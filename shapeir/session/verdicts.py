"""How a command with findings of its own, such as `diff` or `verify`, uses a report."""

from collections.abc import Sequence
from dataclasses import replace

from shapeir.findings import Finding, Severity
from shapeir.session.gate import Verdict
from shapeir.session.report import Report


def faults_of(report: Report) -> list[Finding]:
    """Return the errors that are the model's own, and not checks that could not be made."""
    errors = (finding for finding in report.findings if finding.severity is Severity.ERROR)
    return [error for error in errors if not report.gate.is_unchecked(error)]


def verdict_on(findings: Sequence[Finding], report: Report) -> Verdict:
    """Judge a command's own findings. A config's `select` and baseline are about `check`."""
    return replace(report.gate, select=frozenset(), baseline=None).judge(findings, None)
