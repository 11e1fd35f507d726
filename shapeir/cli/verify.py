"""`shapeir verify`."""

import sys
from argparse import Namespace
from pathlib import Path

from shapeir.cli.analysis import report_on, status_for
from shapeir.cli.releases import faults_of, verdict_on
from shapeir.cli.status import Status
from shapeir.reports.terminal import show
from shapeir.reports.verification import verification_json, verification_rows
from shapeir.verification.real_inputs import read_inputs
from shapeir.verification.runtime import runtime_version
from shapeir.verification.verifier import Verification, verify


def run(arguments: Namespace) -> Status:
    version = runtime_version()
    report = report_on(arguments.model, arguments)
    inference = report.inference
    real = [read_inputs(Path(path), inference.declared) for path in arguments.inputs or ()]
    errors = faults_of(report)
    verification = Verification.none(errors) if errors else verify(inference, real)
    verdict = verdict_on(verification.findings, report)
    if arguments.format == "json":
        sys.stdout.write(verification_json(verification, verdict, version))
    else:
        show(verification_rows(arguments.model, verification, verdict, version))
    return status_for(verdict)
