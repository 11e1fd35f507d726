"""Making a model static at the sizes that were given."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shapeir.analysis.contract import Contract
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.dims import Condition, Origin, Symbol, eq, origin_of, symbol, symbols_in, symbols_of
from shapeir.dims.conditions import Compare, Relation, comparisons
from shapeir.dims.facts import Facts
from shapeir.dims.sets import IntegerSet
from shapeir.dims.substitution import Substitution
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import INPUT_SIZE
from shapeir.session.report import Report
from shapeir.tensor.containers import VARIES, innermost


def refusal(report: Report) -> Finding | None:
    """Return why the model does not work at the given sizes, if any were given."""
    inference = report.inference
    errors = [finding for finding in report.passes.findings if finding.severity is Severity.ERROR]
    if inference.sizes and inference.fails:
        errors = [*inference.findings, *errors]
        return next(finding for finding in errors if finding.severity is Severity.ERROR)
    return next((finding for finding in errors if finding.code == INPUT_SIZE.name), None)


def pin_implied(given: Inference) -> Inference:
    """Return the model with the dims pinned that follow from pinned ones, by a line or a tie."""
    sizes, pins = given.sizes, given.pinned
    if given.fails or not pins or len(pins) == len(given.dims):
        return given
    free = given.replay(replace(_without_sizes(sizes), ties=sizes.ties))
    solved = _solved(_equations(Contract(free)), pins).items()
    implied = {name: IntegerSet(n, n) for name, n in solved if name not in pins}
    return given.replay(replace(sizes, dims={**sizes.dims, **implied})) if implied else given


def only_pins(given: Inference) -> Inference:
    """Return the model at only the given sizes that are one number. A range decides nothing."""
    dims = {name: IntegerSet(n, n) for name, n in given.pinned.items()}
    return given.replay(replace(_without_sizes(given.sizes), dims=dims))


def published(report: Report) -> Inference:
    """Put on the graph the shapes at the given sizes, and at those that follow from them."""
    pinned = pin_implied(report.inference)
    if pinned is not report.inference:
        pinned.publish()
    return pinned


def _without_sizes(sizes: Sizes) -> Sizes:
    return replace(sizes.unpinned(), values=sizes.values, batch=())


def _equations(contract: Contract) -> list[Condition]:
    """Return the conditions in the contract's lines that make sizes equal."""
    if contract.is_empty:
        return []
    meant = contract.meant
    symbols, ties = meant.terms.symbols, meant.terms.ties
    tied = [eq(symbols.get(name) or symbol(name, 0), formula) for name, formula in ties.items()]
    stated = (clause.condition for clause in meant.writer.meant.terms.clauses)
    return [
        condition
        for condition in (*tied, *stated)
        if origin_of(*symbols_in(condition)) is Origin.INPUT
        and any(test.relation is Relation.EQ for test in comparisons(condition))
    ]


def _solved(equations: Sequence[Condition], pins: Mapping[str, int]) -> dict[str, int]:
    """Return each size that an equation gives once all its other dims are pinned."""
    known = dict(pins)
    while True:
        count = len(known)
        substitute = Substitution(lambda dim: known.get(dim.name, symbol(dim.name, 0)))
        for equation in map(substitute.condition, equations):
            if not (isinstance(equation, Compare) and equation.relation is Relation.EQ):
                continue
            (unknown, *others), facts = symbols_in(equation), Facts(())
            is_solved = not others and facts.assume(equation)
            if is_solved and isinstance(size := facts.simplify(unknown), int):
                known.setdefault(unknown.name, size)
        if len(known) == count:
            return known


def loose_dims(inference: Inference) -> tuple[list[Symbol], list[str]]:
    """Return the symbols that shapes still hold, and the tensors that have no known rank."""
    graph = inference.graph
    nodes = (*graph.declared, *(n for n in graph.operators() if inference.runs(n)))
    shapes = {
        name: innermost(kind)
        for node in nodes
        for name, kind in zip(node.outputs, node.shapes)
        if kind
    }
    dims = {dim for shape in shapes.values() if shape.has_rank for dim in shape}
    symbols = sorted(symbols_of(*dims) - {VARIES}, key=lambda symbol: (symbol.origin, symbol.name))
    return symbols, [name for name, shape in shapes.items() if not shape.has_rank]
