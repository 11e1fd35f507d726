"""If: decided where the shapes allow, and else joined."""

from collections.abc import Sequence

from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    bounds,
    eq,
    maximum,
    negate,
    origin_of,
    select,
    symbols_in,
    truth,
)
from shapeir.findings.operators import DTYPE_MISMATCH
from shapeir.graph import Node
from shapeir.inference import Contents, Op, Value, rule
from shapeir.inference.bodies import Run, Subgraph
from shapeir.inference.control import Control, ValueOf, returns
from shapeir.inference.joins import join, type_clash
from shapeir.tensor import TensorShape
from shapeir.tensor.containers import innermost
from shapeir.wording import listed

_BRANCHES = ("then_branch", "else_branch")


def _control(node: Node, value: ValueOf) -> Control:
    branches = [node.bodies[name] for name in _BRANCHES if name in node.bodies]
    if len(branches) < len(_BRANCHES):
        return Control.undescribed(node)
    return Control(node.inputs, branches, exits=returns(node, branches))


@rule("If", control=_control)
def if_(op: Op, cond: TensorShape) -> Sequence[Value]:
    then, otherwise = (Subgraph(op, name, 0, op.output_count) for name in _BRANCHES)
    op.require_single(cond, "condition")
    value = op.value("cond")
    test = truth(value.integers[0] if value and value.integers else op.fresh(0, 1))
    for taken, other, case in ((then, otherwise, test), (otherwise, then, negate(test))):
        if op.proves(case):
            unused, results = other.skip(), taken.run_surely()
            _require_one_type(op, results, unused)
            return results
    a, b = then.run(test), otherwise.run(negate(test))
    _require_one_type(op, a.outputs, b.outputs)
    if a.failure and b.failure:
        then.report(a)
        otherwise.report(b)
        return [Value(TensorShape(None, innermost(output.type).dtype)) for output in a.outputs]
    if a.failure or b.failure:
        failing, working = (then, otherwise) if a.failure else (otherwise, then)
        failing.adopt(a if a.failure else b)
        return working.run_surely()
    if any(map(_differ_in_rank, a.outputs, b.outputs)):
        op.decide(test)  # what comes next may work at only one of the ranks
    _require_of_both(then, a, b)
    then.adopt(a)
    otherwise.adopt(b)
    return [_either(op, test, x, y) for x, y in zip(a.outputs, b.outputs)]


def _require_one_type(op: Op, a: Sequence[Value], b: Sequence[Value]) -> None:
    for x, y in zip(a, b):
        if clash := type_clash(x.type, y.type):
            op.fail(
                f"both branches to return the same type, but they give {listed(clash)}",
                code=DTYPE_MISMATCH,
            )


def _differ_in_rank(a: Value, b: Value) -> bool:
    return a.shape.has_rank and b.shape.has_rank and a.shape.rank != b.shape.rank


def _require_of_both(subgraph: Subgraph, a: Run, b: Run) -> None:
    """Require without a guard what each branch needs."""
    for run, other in ((a, b), (b, a)):
        for requirement in run.scope.requirements:
            if other.scope.facts.proves(requirement.holds):
                subgraph.require(requirement)


def _either(op: Op, test: Condition, a: Value, b: Value) -> Value:
    is_formula = origin_of(*symbols_in(test)) is Origin.INPUT

    def pick(x: Dim, y: Dim) -> Dim:
        if op.excludes(test, negate(eq(x, y))):
            return y
        if op.excludes(negate(test), negate(eq(x, y))):
            return x
        if is_formula:
            return select(test, x, y)
        return op.fresh(int(max(0, min(bounds(x)[0], bounds(y)[0]))), maximum(x, y))

    contents: Contents = None
    if a.key == b.key:
        contents = a.contents
    elif a.type == b.type and a.integers is not None and b.integers is not None:
        contents = tuple(select(test, x, y) for x, y in zip(a.integers, b.integers))
    return Value(join(a.type, b.type, pick), contents)
