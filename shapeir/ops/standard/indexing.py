"""Operators that read or write by index."""

from collections.abc import Sequence

from shapeir.dims import Dim, all_of, any_of, divisible, eq, ge, le, lt, product
from shapeir.dims.expr import probes
from shapeir.findings.operators import DIM_MISMATCH, INDEX_RANGE
from shapeir.inference import (
    Axis,
    AxisMap,
    Columns,
    Contents,
    Op,
    Span,
    Trait,
    Use,
    Value,
    folds,
    numbered,
    rule,
)
from shapeir.inference.values import UNPADDED_NEED
from shapeir.ops.elements import as_array, flat, static_dims
from shapeir.ops.ranges import selections
from shapeir.ops.unpadded import unpadded
from shapeir.tensor import TensorShape


def require_indices(op: Op, span: Span | None, count: Dim, size: Dim) -> None:
    """Require `count` indices that lie in `span` to select from an axis of `size`.

    A bound that data decides is left alone. One that may not be attained can only prove that the
    indices fit. Where it does not, the requirement stays undecided.
    """
    if span is None:
        return
    need = "indices within the axis, but gets {} for a size of {}"
    for index, margin in ((span.high, size - 1 - span.high), (span.low, size + span.low)):
        is_counter = op.is_counter(index)
        if not is_counter and max(probes(margin)) >= 0:  # it fits for some data: spare the proof
            continue
        fits = ge(margin, 0)
        if fits is True or not (fits is False or is_counter):
            continue
        holds = any_of(fits, eq(count, 0))
        if not span.attained and not op.proves(holds):
            holds = any_of(holds, lt(op.unknown(), size))
        op.require(holds, need, index, size, code=INDEX_RANGE, affects_dims=False)


def require_picks(op: Op, indices: Value | None, count: Dim, size: Dim) -> None:
    """Like `require_indices`, and also for positions that count the tokens of an input."""
    fed = unpadded(indices)
    if fed is None:
        require_indices(op, indices.span if indices else None, count, size)
    elif fed.last is not None and not fed.is_uniform and op.is_counter(size - fed.last):
        holds = any_of(lt(fed.last, size), eq(count, 0))
        if holds is False and fed.has_fixed_length:  # every input with enough padding still runs
            reach = f"gets position {fed.last} for a table of {size}"
            op.warn(f"fails on an input without padding, where it {reach}", INDEX_RANGE)
        else:
            need = f"{UNPADDED_NEED}, but gets {{}} for a size of {{}}"
            op.require(holds, need, fed.last, size, code=INDEX_RANGE, affects_dims=False)


def _picks(rank: int) -> list[Axis]:
    """Return axes for a tensor of indices, whose labels differ from those of the data."""
    return [Axis(("pick", index)) for index in range(rank)]


def _gather_axes(op: Op, data: TensorShape, indices: TensorShape, *, axis: int) -> AxisMap:
    axis = op.axis(axis, data)
    source, picks = numbered(data.rank), _picks(indices.rank)
    source[axis] = Axis(axis, Use.INDEXED, by=1)
    return AxisMap([source, picks], [[*source[:axis], *picks, *source[axis + 1 :]]])


@rule("Gather", traits=Trait.COPIES | Trait.ALONG_AXES, axes=_gather_axes)
def gather(op: Op, data: TensorShape, indices: TensorShape, *, axis: int) -> TensorShape:
    axis = op.axis(axis, data)
    require_picks(op, op.value("indices"), indices.elements(), data[axis])
    return data.with_dims(*data[:axis], *indices, *data[axis + 1 :])


@folds("Gather")
def gathered(op: Op, data: Value, indices: Value, *, axis: int) -> Contents:
    picks = [pick for pick in indices.integers or () if isinstance(pick, int)]
    if data.elements is None or indices.integers is None or len(picks) < len(indices.integers):
        return None
    if data.shape.rank == 1:
        return tuple(map(data.elements.__getitem__, picks))
    array = None if static_dims(op.result) is None else as_array(data)
    return None if array is None else flat(array.take(picks, axis))


def _element_axes(op: Op, data: TensorShape, indices: TensorShape, *, axis: int) -> AxisMap:
    """On the other axes, the indices may cover only the first part of the data."""
    axis = op.axis(axis, data)
    source = [
        Axis(index, Use.KEPT if op.proves(eq(size, taken)) else Use.SHIFTED)
        for index, (size, taken) in enumerate(zip(data, indices))
    ]
    picks = [*source[:axis], *_picks(1), *source[axis + 1 :]]
    source[axis] = Axis(axis, Use.INDEXED, by=1)
    if op.op_type == "GatherElements":
        return AxisMap([source, picks], [picks])
    return AxisMap([source, picks, picks], [numbered(data.rank)])


@rule("GatherElements", traits=Trait.COPIES, axes=_element_axes)
def gather_elements(op: Op, data: TensorShape, indices: TensorShape, *, axis: int) -> TensorShape:
    _require_elementwise(op, data, indices, axis)
    return indices.with_dtype(data.dtype)


@rule("Scatter", "ScatterElements", axes=_element_axes, ranges=selections.scattered)
def scatter_elements(
    op: Op, data: TensorShape, indices: TensorShape, updates: TensorShape, *, axis: int
) -> TensorShape:
    _require_elementwise(op, data, indices, axis)
    if indices.has_rank:
        op.require_shape(updates, indices.dims, "input 'updates'")
    return data


def _require_elementwise(op: Op, data: TensorShape, indices: TensorShape, axis: int) -> None:
    if not (data.has_rank and indices.has_rank):
        return
    op.require_rank(indices, data.rank, name="indices")
    axis = op.axis(axis, data)
    for index, (taken, size) in enumerate(zip(indices, data)):
        if index != axis:
            need = "no more indices than data on the other axes, but gets {} for {}"
            op.require(le(taken, size), need, taken, size, code=DIM_MISMATCH)
    require_picks(op, op.value("indices"), indices.elements(), data[axis])


def _indexed_by_tuples(rank: int, first: int, depth: int) -> list[Axis]:
    axes = numbered(rank)
    for column in range(depth):
        axes[first + column] = Axis(first + column, Use.INDEXED, by=1, column=column)
    return axes


def _gather_nd_axes(
    op: Op, data: TensorShape, indices: TensorShape, *, batch_dims: int = 0
) -> AxisMap | None:
    depth = op.simplify(indices[-1])
    if not isinstance(depth, int) or not batch_dims < indices.rank:
        return None
    if not op.proves(all_of(*map(eq, data[:batch_dims], indices[:batch_dims]))):
        return None
    source = _indexed_by_tuples(data.rank, batch_dims, depth)
    picks = [*source[:batch_dims], *_picks(indices.rank - 1 - batch_dims)]
    return AxisMap([source, [*picks, Axis()]], [[*picks, *source[batch_dims + depth :]]])


@rule("GatherND", traits=Trait.COPIES, axes=_gather_nd_axes)
def gather_nd(
    op: Op, data: TensorShape, indices: TensorShape, *, batch_dims: int = 0
) -> TensorShape:
    op.require_at_least(0, batch_dims=batch_dims)
    op.require_rank(indices, at_least=max(batch_dims, 1), name="indices")
    op.require_rank(data, at_least=max(batch_dims, 1), name="data")
    depth = _depth(op, data, indices, batch_dims)
    if depth is None:
        return TensorShape(None, data.dtype)
    tuples, batch = indices[:-1], data[:batch_dims]
    result = data.with_dims(*tuples, *data[batch_dims + depth :])
    _require_tuples(op, data[batch_dims:], depth, result.elements())
    if tuples[:batch_dims] != batch:  # onnxruntime only deals the tuples out evenly
        count, batches = product(tuples), product(batch)
        is_even = any_of(
            eq(result.elements(), 0), all_of(ge(batches, 1), divisible(count, batches))
        )
        need = "the same number of index tuples for each batch, but gets {} for {}"
        differ = len(tuples) < batch_dims or all_of(*map(eq, tuples, batch)) is False
        if op.require(is_even, need, count, batches, code=DIM_MISMATCH) and differ:
            op.warn(f"has indices {indices} for {data}, and the spec asks for equal batch sizes")
    return result


def _scatter_nd_axes(op: Op, data: TensorShape, indices: TensorShape) -> AxisMap | None:
    if not isinstance(depth := op.simplify(indices[-1]), int):
        return None
    target, picks = _indexed_by_tuples(data.rank, 0, depth), _picks(indices.rank - 1)
    return AxisMap([target, [*picks, Axis()], [*picks, *target[depth:]]], [numbered(data.rank)])


@rule("ScatterND", axes=_scatter_nd_axes, ranges=selections.scattered)
def scatter_nd(
    op: Op, data: TensorShape, indices: TensorShape, updates: TensorShape
) -> TensorShape:
    op.require_rank(indices, at_least=1, name="indices")
    op.require_rank(data, at_least=1, name="data")
    depth = _depth(op, data, indices, 0) if data.has_rank and indices.has_rank else None
    if depth is not None:
        _require_tuples(op, data.dims, depth, indices.elements())
        op.require_shape(updates, (*indices[:-1], *data[depth:]), "input 'updates'")
    return data


def _depth(op: Op, data: TensorShape, indices: TensorShape, first_axis: int) -> int | None:
    """Require index tuples no longer than the rank, and return their length if it is a number."""
    depth, most = indices[-1], data.rank - first_axis
    if not op.require(le(depth, most), f"index tuples no longer than {most}", depth):
        return None
    return depth if isinstance(depth := op.simplify(depth), int) else None


def _require_tuples(op: Op, sizes: Sequence[Dim], depth: int, count: Dim) -> None:
    for span, size in zip(_columns(op.value("indices"), depth), sizes):
        require_indices(op, span, count, size)


def _columns(indices: Value | None, depth: int) -> tuple[Span | None, ...]:
    if indices and isinstance(indices.contents, Columns):
        return indices.contents.spans
    if indices and indices.elements:
        columns = (indices.elements[index::depth] for index in range(depth))
        return tuple(Value(indices.type, column).span for column in columns)
    return (indices.span,) if indices and depth == 1 else ()
