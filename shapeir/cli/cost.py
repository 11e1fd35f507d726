"""`shapeir cost`."""

import sys
from argparse import Namespace
from dataclasses import replace

from shapeir.analysis.contract.limits import worst_case
from shapeir.cli.analysis import options_of, report_on, show_errors, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.errors import OptionError
from shapeir.reports.cost import cost_json, cost_rows
from shapeir.reports.json_format import document
from shapeir.reports.terminal import Row, faint, heading, show
from shapeir.session.report import Report
from shapeir.session.spellings import parse_bytes
from shapeir.wording import byte_size

_MEASURE_NOTE = faint("onnxruntime needs more than its tensors: `verify --budget` measures it")


def run(arguments: Namespace) -> Status:
    options, dim = options_of(arguments), arguments.largest
    if dim is not None and options.budget is None:
        raise OptionError("--largest needs a limit to fit in, such as --budget 2GiB")
    limit = 0 if options.budget is None else parse_bytes(options.budget)
    asked = options if dim is None else replace(options, budget=None)
    report = report_on(arguments.model, arguments, asked.with_passes("cost"))
    with stdout_to_stderr():  # results are lazy, so a plugin's code may run only now
        cost, status = report.cost, status_for(report.verdict)
        size = cost.largest(dim, limit) if dim is not None else None
        if arguments.format == "json":
            answer = {} if dim is None else {"largest": {dim: size}}
            result = document({**cost_json(cost, report.graph), **answer})
        else:
            rows = [*cost_rows(cost)]
            if dim is not None:
                rows += ["", _answer(report, limit, dim, size)]
            elif options.budget is not None:
                rows += _fit(report, limit)
    show_errors(report)
    if arguments.format == "json":
        sys.stdout.write(result)
    else:
        show(rows if options.budget is None else [*rows, _MEASURE_NOTE])
    return Status.FAILED if dim is not None and size is None else status


def _fit(report: Report, limit: int) -> list[Row]:
    """Return the verdict that the budget is kept. If it is not, a finding says so."""
    if not report.passes.result("budget"):
        return []
    return ["", (heading(f"the model fits in {byte_size(limit)}"), ", counting tensors only")]


def _answer(report: Report, limit: int, dim: str, size: int | None) -> Row:
    contract, subject = report.contract.meant, f"{dim} that fits in {byte_size(limit)}"
    if size is None and not report.ok:
        return heading(f"there is no {subject}, as the model fails")
    at = contract.sizes_of(dim).low if size is None else size
    needed = byte_size(int(worst_case(contract, report.cost.costs.memory, {dim: at}).bound))
    if size is None:
        return heading(f"there is no {subject}"), f": at {dim}={at} the tensors alone need {needed}"
    is_last = contract.sizes_of(dim).high == size
    return (
        heading(f"the largest {subject} is {size}"),
        f", counting tensors only ({needed})",
        "; no larger one is accepted" * is_last,
    )
