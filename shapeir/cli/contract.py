"""`shapeir contract`."""

import sys
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from shapeir.cli.analysis import (
    guarded_output,
    options_of,
    report_on,
    running_plugins,
    show_errors,
    status_for,
)
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status, complain
from shapeir.commands.diff.from_report import release_of
from shapeir.commands.diff.saved import release_fields
from shapeir.files import write_atomically
from shapeir.reports.contract import contract_rows
from shapeir.reports.json_format import json_text
from shapeir.reports.terminal import LOG_MARK, show
from shapeir.reports.trtexec import trtexec_flags
from shapeir.session.options import Options
from shapeir.session.output import Output
from shapeir.session.report import Report


def run(arguments: Namespace) -> Status:
    options = options_of(arguments)
    output = guarded_output(arguments, {Path(arguments.model): options})
    if arguments.format == "triton":
        return _write_triton(arguments, options, output)
    report = report_on(arguments.model, arguments, options, output)
    with stdout_to_stderr():
        contract = report.contract
    show_errors(report)
    status = status_for(report.verdict)
    if arguments.format == "trtexec":
        _write_flags(report, arguments, output)
    elif output and (report.inference.fails or contract.is_empty):
        complain(f"{output.path} was not written: no size works")
    elif output or arguments.format == "json":
        with running_plugins(arguments, output):
            text = _document(report)
        _write(text, output)
    else:
        show(contract_rows(contract))
    return status


def _write_triton(arguments: Namespace, options: Options, output: Output | None) -> Status:
    from shapeir.triton.writing import config_text

    report = report_on(arguments.model, arguments, replace(options, triton=None), output)
    show_errors(report)
    status = status_for(report.verdict)
    if status is not Status.PASSED or report.contract.is_empty:
        complain("no config was written, as the model does not pass at the given sizes")
        return max(status, Status.FAILED)
    with running_plugins(arguments, output):
        text = config_text(report.passes.analyses, report.contract, report.batch)
    _write(LOG_MARK.sub(r"\\043", text), output)  # protobuf reads this escape as `#`
    return status


def _write_flags(report: Report, arguments: Namespace, output: Output | None) -> None:
    if report.inference.fails or report.contract.is_empty:
        complain("no flags were written: no size works")
        return
    with running_plugins(arguments, output):
        flags, notes = trtexec_flags(report.contract)
    for note in notes:
        complain(f"note: {note}")
    _write(flags, output)


def _write(text: str, output: Output | None) -> None:
    if output:
        write_atomically(output.path, text.encode())
    else:
        sys.stdout.write(text)


def _document(report: Report) -> str:
    lines = [*map(asdict, report.contract.lines)]
    release = release_of(report)
    fields = release_fields(replace(release, works=release.works and not report.contract.is_empty))
    head = {name: fields.pop(name) for name in ("version", "format")}
    return json_text({**head, "lines": lines, **fields})
