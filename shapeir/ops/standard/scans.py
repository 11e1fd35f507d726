"""Scan, whose body runs once for each slice of its inputs and keeps the shapes of its states."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain, repeat

from shapeir.dims import Dim, all_of, any_of, eq, ge
from shapeir.findings.operators import DIM_MISMATCH, DTYPE_MISMATCH
from shapeir.graph import Node
from shapeir.inference import Op, Value, rule
from shapeir.inference.bodies import Run, Subgraph
from shapeir.inference.control import Carried, Control, Transfer, Trips, ValueOf, arguments
from shapeir.inference.joins import type_clash
from shapeir.tensor import TensorShape


def _control(node: Node, value: ValueOf) -> Control:
    body, states = node.bodies.get("body"), len(node.inputs) - node.attribute("num_scan_inputs", 0)
    if body is None or not 0 <= states < len(node.inputs):
        return Control.undescribed(node)
    names, scanned, stacked = arguments(body), node.inputs[states:], node.outputs[states:]
    input_axes = _placed(node.attribute("scan_input_axes"), map(value, scanned))
    output_axes = _placed(node.attribute("scan_output_axes"), map(value, stacked))
    if len(input_axes) < len(scanned) or len(output_axes) < len(stacked):
        return Control.undescribed(node)
    directions = chain(node.attribute("scan_input_directions", ()), repeat(0))
    last = value(scanned[-1]).shape
    return Control(
        repeats=True,
        trips=Trips(last[input_axes[-1]]) if last.has_rank else None,
        carried=[
            Carried(body, slot, *tensors)
            for slot, tensors in enumerate(
                zip(node.inputs[:states], names, body.outputs, node.outputs)
            )
        ],
        entries=[
            Transfer(body, operand, name, scanned=axis, is_reversed=bool(way))
            for operand, name, axis, way in zip(scanned, names[states:], input_axes, directions)
        ],
        exits=[
            Transfer(body, result, output, stacked=axis)
            for result, output, axis in zip(body.outputs[states:], stacked, output_axes)
        ],
    )


def _placed(axes: Iterable[int] | None, tensors: Iterable[Value]) -> list[int]:
    """Return the axis of each tensor, counted from the front. Leave out one that has no place."""
    found = []
    for axis, tensor in zip(axes or repeat(0), tensors):
        shape = tensor.shape
        if shape.has_rank and -shape.rank <= axis < shape.rank:
            found.append(axis % shape.rank)
        elif not shape.has_rank and axis >= 0:
            found.append(axis)
    return found


@rule("Scan", since=9, control=_control)
def scan(op: Op, *operands: TensorShape, num_scan_inputs: int) -> Sequence[TensorShape]:
    if not 0 < num_scan_inputs <= len(operands) <= num_scan_inputs + op.output_count:
        need = f"'num_scan_inputs' to fit its inputs and outputs, but it is {num_scan_inputs}"
        op.fail(need, blame="num_scan_inputs")
    states, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    body = Subgraph(op, "body", len(operands), op.output_count)
    input_axes = _axes(op, "input", len(scanned))
    output_axes = _axes(op, "output", op.output_count - len(states))
    trips: Dim | None = None
    rows = []
    for x, axis in zip(scanned, input_axes):
        if x.has_rank:
            axis = op.axis(axis, x)
            trips = x[axis] if trips is None else op.require_equal(trips, x[axis], "lengths")
        rows.append(x.with_dims(*x[:axis], *x[axis + 1 :]) if x.has_rank else x)
    trips = op.unknown() if trips is None else trips
    if trips == 0:
        op.warn("scans an empty axis, which the spec allows and onnxruntime refuses")
    run = body.run(ge(trips, 1), [*states, *rows])
    results = [output.shape for output in run.outputs]
    if not body.adopt(run):
        return [*states, *(TensorShape(None, x.dtype) for x in results[len(states) :])]
    for before, after in zip(states, results):
        _require_kept(op, before, after, trips)
    collected = zip(results[len(states) :], output_axes)
    return [*states, *(_stacked(op, run, x, axis, trips) for x, axis in collected)]


def _axes(op: Op, side: str, count: int) -> Sequence[int]:
    """Return the scanned axis of each input or output."""
    directions = "directions" if op.opset < 9 and side == "input" else f"scan_{side}_directions"
    for name in (f"scan_{side}_axes", directions):
        if (found := len(op.attribute(name, ()))) not in (0, count):
            need = f"one entry of '{name}' for each scan {side}, but has {found} for {count}"
            op.fail(need, blame=name)
    return op.attribute(f"scan_{side}_axes") or [0] * count


def _require_kept(op: Op, before: TensorShape, after: TensorShape, trips: Dim) -> None:
    if clash := type_clash(before, after):
        op.fail(
            "states that keep their type, but {} becomes {}".format(*clash), code=DTYPE_MISMATCH
        )
    if before.has_rank and after.has_rank:
        need = f"states that keep their shape, but {before} becomes {after}"
        is_kept = before.rank == after.rank and all_of(*map(eq, before, after))
        op.require(any_of(is_kept, eq(trips, 0)), need, code=DIM_MISMATCH, affects_dims=False)


def _stacked(op: Op, run: Run, x: TensorShape, axis: int, trips: Dim) -> TensorShape:
    if not x.has_rank:
        return x
    dims = [dim if run.is_invariant(dim) else op.fresh() for dim in x]
    dims.insert(op.axis(axis, x.rank + 1), trips)
    return x.with_dims(*dims)


def _batched_control(node: Node, value: ValueOf) -> Control:
    last = value(node.inputs[-1]).shape
    has_length = last.has_rank and last.rank > 1
    return Control.undescribed(node, Trips(last[0] * last[1]) if has_length else None)


@rule("Scan", until=8, control=_batched_control)
def batched_scan(
    op: Op, lengths: TensorShape | None, *operands: TensorShape, num_scan_inputs: int
) -> Sequence[TensorShape]:
    """Every input and output has a batch axis in front."""
    for x in operands:
        op.require_rank(x, at_least=1)
    sizes = [x[0] for x in operands if x.has_rank] or [op.unknown()]
    batch = reduce(lambda a, b: op.require_equal(a, b, "batch sizes"), sizes)
    op.require_shape(lengths, [batch], "input 'sequence_lens'")
    samples = (x.with_dims(*x[1:]) if x.has_rank else x for x in operands)
    results = scan(op, *samples, num_scan_inputs=num_scan_inputs)
    return [x.with_dims(batch, *x) if x.has_rank else x for x in results]
