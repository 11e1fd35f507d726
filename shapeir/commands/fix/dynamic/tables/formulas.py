"""Tensors as functions of the sizes. A formula is ONNX operators that numpy can also run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from shapeir.dims import Dim, evaluate

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Sizes:
    """A list of sizes, as int64."""

    dims: tuple[Dim, ...]


@dataclass(frozen=True, eq=False)
class Call:
    op_type: str
    operands: tuple[Formula, ...]
    attributes: Mapping[str, Any]


Formula: TypeAlias = Call | Sizes | Array


def _reshape(data: Array, target: Array) -> Array:
    return data.reshape([size or data.shape[axis] for axis, size in enumerate(target)])


# Opset 11 has each of these for float32 and for int64, which is not so for Min, Max and Clip.
_NUMPY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda data, to: data.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Cos": np.cos,
    "Div": lambda a, b: a // b if a.dtype.kind == "i" else a / b,
    "Exp": np.exp,
    "Expand": lambda data, to: np.broadcast_to(data, np.broadcast_shapes(data.shape, tuple(to))),
    "Gather": np.take,
    "Less": np.less,
    "Mod": np.mod,
    "Mul": np.multiply,
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "Reshape": _reshape,
    "Sin": np.sin,
    "Slice": lambda data, _, ends, axes: data.take(range(data.shape[axes[0]])[: ends[0]], axes[0]),
    "Sub": np.subtract,
    "Transpose": lambda data, perm: data.transpose(perm),
    "Where": np.where,
}


def compute(formula: Formula, sizes: Mapping[str, int]) -> Array:
    if isinstance(formula, Sizes):
        return np.array([evaluate(dim, sizes) for dim in formula.dims], np.int64)
    if not isinstance(formula, Call):
        return formula
    operands = [compute(operand, sizes) for operand in formula.operands]
    return np.asarray(_NUMPY[formula.op_type](*operands, **formula.attributes))


def call(op_type: str, *operands: Formula, **attributes: Any) -> Formula:
    return Call(op_type, operands, attributes)


def cast(formula: Formula, dtype: np.dtype[Any], source: np.dtype[Any] | None = None) -> Formula:
    """Return a formula of type `source`, or else of int64, as `dtype`."""
    if dtype == (np.int64 if source is None else source):
        return formula
    return call("Cast", formula, to=helper.np_dtype_to_tensor_dtype(dtype))


def vector(dims: Sequence[Dim]) -> Formula:
    is_static = all(isinstance(dim, int) for dim in dims)
    return np.array(dims, np.int64) if is_static else Sizes(tuple(dims))


def scalar(dim: Dim) -> Formula:
    return np.array(dim, np.int64) if isinstance(dim, int) else reshape(vector([dim]), [])


def reshape(formula: Formula, dims: Sequence[Dim]) -> Formula:
    return call("Reshape", formula, vector(dims))


def expand(formula: Formula, dims: Sequence[Dim]) -> Formula:
    return call("Expand", formula, vector(dims))


def prefix(formula: Formula, axis: int, length: Dim, rank: int) -> Formula:
    """Return the first slices of an axis that has 2 or more, and fail if there are too few.

    Slice stops at the end, so Expand is the check. onnxruntime would turn a Gather of a Range into
    a bare Slice, and the size in the target of a Reshape into -1.
    """
    found = call("Slice", formula, vector([0]), vector([length]), vector([axis]))
    return expand(found, [length if other == axis else 1 for other in range(rank)])


def transpose(formula: Formula, order: Sequence[int]) -> Formula:
    return formula if [*order] == sorted(order) else call("Transpose", formula, perm=[*order])


def count(length: Dim, start: Dim = 0) -> Formula:
    """Return `length` integers, from `start` upwards."""
    return call("Range", scalar(start), scalar(start + length), scalar(1))


def along(formula: Formula, axis: int, rank: int) -> Formula:
    """Return a list as one axis of a tensor of `rank`."""
    return reshape(formula, [-1 if other == axis else 1 for other in range(rank)])


def clip(formula: Formula, low: int, high: int) -> Formula:
    formula = call("Where", call("Less", formula, scalar(low)), scalar(low), formula)
    return call("Where", call("Less", scalar(high), formula), scalar(high), formula)
