"""`shapeir verify`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shapeir.api.report import Report
from shapeir.api.spellings import parse_bytes
from shapeir.cli.analysis import options_of, report_on, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.releases import faults_of, verdict_on
from shapeir.cli.status import Status
from shapeir.files.termination import cleanup_on_termination
from shapeir.reports.terminal import show
from shapeir.reports.verification import verification_json, verification_rows
from shapeir.verification.peak import judge_peak
from shapeir.verification.real_inputs import Arrays, read_inputs
from shapeir.verification.runtime import runtime_version
from shapeir.verification.verifier import Verification, verify
from shapeir_passes import Cost


def run(arguments: Namespace) -> Status:
    version = runtime_version()
    options = options_of(arguments)
    report = report_on(arguments.model, arguments, options)
    inference = report.inference
    real = [read_inputs(Path(path), inference.declared) for path in arguments.inputs or ()]
    errors = faults_of(report)
    with stdout_to_stderr(), cleanup_on_termination():
        verification = Verification.none(errors) if errors else verify(inference, real)
        if options.budget is not None and not errors:
            verification = _with_peak(verification, report, real, parse_bytes(options.budget))
    verdict = verdict_on(verification.findings, report)
    if arguments.format == "json":
        sys.stdout.write(verification_json(verification, verdict, version))
    else:
        show(verification_rows(arguments.model, verification, verdict, version))
    return status_for(verdict)


def _with_peak(
    verification: Verification, report: Report, real: Sequence[Arrays], budget: int
) -> Verification:
    tensor_bytes = report.passes.result(Cost).memory
    peak, findings = judge_peak(report.inference, tensor_bytes, budget, real)
    return replace(verification, findings=[*verification.findings, *findings], peak=peak)
