"""`shapeir cost`."""

import sys
from argparse import Namespace
from dataclasses import replace
from math import inf

from shapeir.analysis.contract.ceilings import is_rising
from shapeir.analysis.contract.limits import LARGEST_SIZE, largest, worst_case
from shapeir.api.report import Report
from shapeir.api.spellings import parse_bytes
from shapeir.cli.analysis import options_of, report_on, show_errors, status_for
from shapeir.cli.isolation import stdout_to_stderr
from shapeir.cli.status import Status
from shapeir.errors import OptionError
from shapeir.reports.cost import cost_json, cost_rows
from shapeir.reports.json_format import document
from shapeir.reports.terminal import Row, faint, heading, show
from shapeir.wording import byte_size, listed, suggestion
from shapeir_passes import Budget, Cost
from shapeir_passes.costs.result import Costs

_MEASURE_NOTE = faint("onnxruntime needs more than its tensors: `verify --budget` measures it")


def run(arguments: Namespace) -> Status:
    options, dim = options_of(arguments), arguments.largest
    if dim is not None and options.budget is None:
        raise OptionError("--largest needs a limit to fit in, such as --budget 2GiB")
    limit = 0 if options.budget is None else parse_bytes(options.budget)
    asked = options if dim is None else replace(options, budget=None)
    report = report_on(arguments.model, arguments, asked.with_passes(Cost.name))
    with stdout_to_stderr():  # results are lazy, so a plugin's code may run only now
        costs, status = report.passes.result(Cost), status_for(report.verdict)
        size = _largest(report, costs, limit, dim) if dim is not None else None
        if arguments.format == "json":
            answer = {} if dim is None else {"largest": {dim: size}}
            result = document({**cost_json(costs, report.graph), **answer})
        else:
            rows = [*cost_rows(costs)]
            if dim is not None:
                rows += ["", _answer(report, costs, limit, dim, size)]
            elif options.budget is not None:
                rows += _fit(report, limit)
    show_errors(report)
    if arguments.format == "json":
        sys.stdout.write(result)
    else:
        show(rows if options.budget is None else [*rows, _MEASURE_NOTE])
    return Status.FAILED if dim is not None and size is None else status


def _largest(report: Report, costs: Costs, limit: int, dim: str) -> int | None:
    contract, inference = report.contract.meant, report.inference
    if isinstance(inference.dims.get(dim), int):
        raise OptionError(f"--largest needs '{dim}' left open, but it is pinned")
    if dim not in inference.dims:
        raise OptionError(f"the inputs have no dim '{dim}': {suggestion(dim, inference.dims)}")
    if inference.fails or contract.is_empty:
        return None
    tie = contract.terms.ties.get(dim)
    if isinstance(tie, int):
        raise OptionError(f"--largest needs '{dim}' left open, but the other dims make it {tie}")
    if tie is not None and not is_rising(tie):
        raise OptionError(f"'{dim}' is tied to {tie}: ask for the largest of a dim in that formula")
    least = worst_case(contract, costs.memory, {dim: contract.sizes_of(dim).low})
    if least.open_dims and least.bound == inf:
        raise OptionError(
            f"the largest {dim} depends on {listed(least.open_dims)}: "
            f"give each a size or a range, as in --dim {least.open_dims[0]}=128"
        )
    if costs.left_out or least.bound == inf:
        reasons = "; ".join(caveat.reason for caveat in costs.left_out or costs.caveats_on_memory)
        raise OptionError(f"cannot tell the largest {dim}, as the memory has no bound: {reasons}")
    found = largest(contract, costs.memory, limit, dim)
    if found is not None and found > LARGEST_SIZE // 2:
        raise OptionError(f"there is no largest {dim}: the memory does not grow with it")
    return found


def _fit(report: Report, limit: int) -> list[Row]:
    """Return the verdict that the budget is kept. If it is not, a finding says so."""
    if not report.passes.result(Budget):
        return []
    return ["", (heading(f"the model fits in {byte_size(limit)}"), ", counting tensors only")]


def _answer(report: Report, costs: Costs, limit: int, dim: str, size: int | None) -> Row:
    contract, subject = report.contract.meant, f"{dim} that fits in {byte_size(limit)}"
    if size is None and not report.ok:
        return heading(f"there is no {subject}, as the model fails")
    at = contract.sizes_of(dim).low if size is None else size
    needed = byte_size(int(worst_case(contract, costs.memory, {dim: at}).bound))
    if size is None:
        return heading(f"there is no {subject}"), f": at {dim}={at} the tensors alone need {needed}"
    is_last = contract.sizes_of(dim).high == size
    return (
        heading(f"the largest {subject} is {size}"),
        f", counting tensors only ({needed})",
        "; no larger one is accepted" * is_last,
    )
