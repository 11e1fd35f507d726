"""How a command with findings of its own, such as `diff` or `verify`, uses a report."""

from collections.abc import Sequence
from dataclasses import replace

from shapeir.findings import Finding, Severity
from shapeir.session.gate import FINDING_LISTS, Verdict
from shapeir.session.report import Report


def faults_of(report: Report) -> list[Finding]:
    """Return the errors that are the model's own, and not checks that could not be made."""
    errors = (finding for finding in report.findings if finding.severity is Severity.ERROR)
    return [error for error in errors if not report.gate.is_unchecked(error)]


def verdict_on(findings: Sequence[Finding], report: Report) -> Verdict:
    """Judge a command's own findings. A config's `select` and baseline are about `check`."""
    return replace(report.gate, select=frozenset(), baseline=None).judge(findings, None)


def joined(own: Verdict, check: Verdict) -> Verdict:
    """Add the check's verdict to a command's own, without the findings that this repeats."""
    repeated = {(f.code, f.node, f.severity) for f in (*own.findings, *own.ignored)}
    rest = check.only(lambda f: (f.code, f.node, f.severity) not in repeated)
    lists = {
        name: sorted([*getattr(own, name), *getattr(rest, name)], key=lambda f: f.severity.order)
        for name in FINDING_LISTS
    }
    caveat = None if lists["failures"] else own.caveat or check.caveat
    return Verdict(**lists, unused_entries=check.unused_entries, caveat=caveat)
