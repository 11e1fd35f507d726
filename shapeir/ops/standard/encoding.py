"""Operators that mark or reorder positions."""

import math

import numpy as np

from shapeir.dims import Dim, ge
from shapeir.findings.operators import INVALID_OPERAND
from shapeir.inference import (
    Axis,
    AxisMap,
    Contents,
    Op,
    Trait,
    Value,
    Whole,
    folds,
    numbered,
    rule,
)
from shapeir.ops import floats
from shapeir.ops.alignment import mixing
from shapeir.ops.elements import as_array, static_dims
from shapeir.ops.ranges import selections
from shapeir.tensor import TensorShape


def _one_hot_axes(op: Op, indices: TensorShape, *, axis: int) -> AxisMap:
    axes, axis = numbered(indices.rank), op.axis(axis, op.result)
    return AxisMap([axes, Whole.SIZES], [[*axes[:axis], Axis(), *axes[axis:]]])


@rule("OneHot", axes=_one_hot_axes, ranges=selections.one_hot)
def one_hot(
    op: Op, indices: TensorShape, depth: TensorShape, values: TensorShape, *, axis: int
) -> TensorShape:
    op.require_rank(indices, at_least=1, name="indices")
    op.require_single(depth, "depth")
    op.require_shape(values, [2], "input 'values'")
    size = _depth(op) if depth.dtype.is_float else op.scalar("depth")
    op.require(ge(size, 1), "a depth of 1 or more", size, code=INVALID_OPERAND)
    axis = op.axis(axis, indices.rank + 1)
    return values.with_dims(*indices[:axis], size, *indices[axis:])


@folds("OneHot")
def marked(op: Op, indices: Value, depth: Value, values: Value, *, axis: int) -> Contents:
    """PyTorch spells the repeats of `repeat_interleave` so."""
    dims, picks = static_dims(op.result), as_array(indices)
    if dims is None or picks is None or values.integers is None:
        return None
    if not all(isinstance(pick, int) and pick >= 0 for pick in picks.flat):
        return None
    is_on = np.moveaxis(picks[..., None] == np.arange(dims[axis]), -1, axis)
    return tuple([values.integers[int(flag)] for flag in is_on.flat])


def _depth(op: Op) -> Dim:
    depth, *_ = op.floats("depth") or (None,)
    if isinstance(depth, float) and math.isfinite(depth):
        return int(depth)
    ratio = floats.as_ratio(depth)
    return floats.floor(ratio) if ratio else op.fresh()


def _reverse_sequence_axes(op: Op, x: TensorShape, *, batch_axis: int, time_axis: int) -> AxisMap:
    return mixing(x, [op.axis(time_axis, x)], [Axis(batch_axis)])


@rule("ReverseSequence", traits=Trait.COPIES, axes=_reverse_sequence_axes)
def reverse_sequence(
    op: Op, x: TensorShape, sequence_lens: TensorShape, *, batch_axis: int, time_axis: int
) -> TensorShape:
    if {batch_axis, time_axis} != {0, 1}:
        need = f"batch and time on axes 0 and 1, but has them on {batch_axis} and {time_axis}"
        op.fail(need, blame=("batch_axis", "time_axis"))
    op.require_rank(x, at_least=2)
    op.require_shape(sequence_lens, [x[batch_axis]], "input 'sequence_lens'")
    return x
