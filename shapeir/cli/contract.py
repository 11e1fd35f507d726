"""`shapeir contract`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from shapeir.api.options import Options
from shapeir.api.report import Report
from shapeir.cli.analysis import options_of, report_on, show_errors, status_of
from shapeir.cli.releases import release_of
from shapeir.cli.status import Status
from shapeir.errors import OptionError
from shapeir.files import write_atomically
from shapeir.releases.saved import release_fields
from shapeir.reports.contract import contract_rows
from shapeir.reports.json_format import json_text, lines_json
from shapeir.reports.terminal import show
from shapeir.wording import printable


def run(arguments: Namespace) -> Status:
    options = options_of(arguments)
    report = report_on(arguments.model, arguments, options)
    show_errors(report)
    status = status_of(report)
    if arguments.output:
        _save(report, options, Path(arguments.output))
    elif arguments.format == "json":
        sys.stdout.write(_document(report, options))
    else:
        show(contract_rows(report.contract))
    return status


def _save(report: Report, options: Options, path: Path) -> None:
    if report.path and path.exists() and path.samefile(report.path):
        raise OptionError(f"cannot write {path}: that is the model itself")
    if report.inference.fails or report.contract.is_empty:
        print(f"shapeir: {printable(str(path))} was not written: no size works", file=sys.stderr)
    else:
        write_atomically(path, _document(report, options).encode())


def _document(report: Report, options: Options) -> str:
    lines = lines_json(report.contract)
    release = release_of(report, options)
    fields = release_fields(replace(release, works=release.works and not report.contract.is_empty))
    head = {name: fields.pop(name) for name in ("version", "format")}
    return json_text({**head, "lines": lines, **fields})
