"""Codes, severities and findings."""

from shapeir.findings.finding import (
    MAX_RELATED,
    Code,
    Culprit,
    Evidence,
    Finding,
    Reproducer,
    Severity,
)

__all__ = ["MAX_RELATED", "Code", "Culprit", "Evidence", "Finding", "Reproducer", "Severity"]
