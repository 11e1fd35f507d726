"""Codes about the check itself."""

from shapeir.findings.finding import Code, Severity

PASS_NOT_RUN = Code(
    "pass-not-run",
    "A pass that runs by default did not run, although you did not skip it.",
    Severity.WARNING,
    reason="`--passes` with a default pass runs only the passes that it names, and `--skip` also "
    "stops the passes that require a skipped one. Faults that those passes would find are not "
    "reported.",
    fix="If that is meant, name them in `--skip`. A pass that runs by default needs no `--passes`.",
    unchecked=True,
)
