"""Making a model static at the sizes that were given."""

from dataclasses import replace

from shapeir.analysis.shapes import Inference
from shapeir.api.report import Report
from shapeir.dims import Symbol, symbols_of
from shapeir.dims.sets import IntegerSet
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import INPUT_SIZE
from shapeir.tensor.containers import VARIES, innermost


def refusal(report: Report) -> Finding | None:
    """Return why the model does not work at the given sizes, if any were given."""
    inference = report.inference
    errors = [finding for finding in report.passes.findings if finding.severity is Severity.ERROR]
    if inference.sizes and inference.fails:
        errors = [*inference.findings, *errors]
        return next(finding for finding in errors if finding.severity is Severity.ERROR)
    return next((finding for finding in errors if finding.code == INPUT_SIZE.name), None)


def pin_implied(report: Report) -> Inference:
    """Fix the dims that the given ones decide, as `past` and `sequence` decide `total`."""
    inference = report.inference
    if not inference.sizes or inference.fails:
        return inference
    open_ = (dim for dim in inference.dims.values() if isinstance(dim, Symbol))
    ties = report.contract.meant.terms.ties
    sizes = {dim.name: inference.facts.simplify(ties.get(dim.name, dim)) for dim in open_}
    implied = {name: IntegerSet(n, n) for name, n in sizes.items() if isinstance(n, int)}
    if not implied:
        return inference
    pinned = inference.replay(replace(inference.sizes, dims={**inference.sizes.dims, **implied}))
    pinned.publish()
    return pinned


def loose_dims(inference: Inference) -> tuple[list[Symbol], list[str]]:
    """Return the symbols that shapes still hold, and the tensors that have no known rank."""
    graph = inference.graph
    nodes = (*graph.declared, *(n for n in graph.operators() if n not in inference.never_run))
    shapes = {
        name: innermost(kind)
        for node in nodes
        for name, kind in zip(node.outputs, node.shapes)
        if kind
    }
    dims = {dim for shape in shapes.values() if shape.has_rank for dim in shape}
    symbols = sorted(symbols_of(*dims) - {VARIES}, key=lambda symbol: (symbol.origin, symbol.name))
    return symbols, [name for name, shape in shapes.items() if not shape.has_rank]
