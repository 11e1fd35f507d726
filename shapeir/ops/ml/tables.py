"""Rows of features, and the parallel lists in which these operators keep their parameters."""

from __future__ import annotations

import math
from typing import NamedTuple

import onnx

from shapeir.dims import Dim
from shapeir.inference import Op
from shapeir.tensor import DType, TensorShape
from shapeir.wording import listed

DOMAIN = "ai.onnx.ml"


class Column(NamedTuple):
    """An attribute that is a list or a tensor."""

    dtype: DType
    length: int

    @classmethod
    def of(cls, tensor: onnx.TensorProto) -> Column:
        return cls(DType.of(tensor.data_type), math.prod(tensor.dims))


def _read(op: Op, name: str) -> Column:
    found = op.attribute(name, ()) or op.attribute(f"{name}_as_tensor", ())
    if isinstance(found, onnx.TensorProto):
        return Column.of(found)
    if "string" in name:
        return Column(DType.STRING, len(found))
    return Column(DType.FLOAT if "float" in name else DType.INT64, len(found))


def length(op: Op, name: str) -> int:
    """Return the length of a list, in either of its forms. One that is left out is empty."""
    return _read(op, name).length


def column(op: Op, *names: str, may_be_empty: bool = False) -> Column:
    """Return the one list that the node has, of several that differ in their type."""
    given = [_read(op, name) for name in names if op.has(name)]
    given = [found for found in given if found.length or may_be_empty]
    if len(given) != 1:
        options = listed((f"'{name}'" for name in names), "or")
        op.fail(f"exactly one of {options}, but has {len(given)}", blame=names)
    return given[0]


def require_lengths(op: Op, first: str, *others: str) -> int:
    """Stop the rule unless parallel lists have one length, and return it."""
    expected = length(op, first)
    for name in others:
        if (found := length(op, name)) != expected:
            op.fail(f"'{first}' and '{name}' of one length", expected, found, blame=(first, name))
    return expected


def rows_and_features(op: Op, x: TensorShape, *, any_rank: bool = False) -> tuple[Dim, Dim]:
    """Return the two sizes of a table. A vector is a single row."""
    op.require_rank(x, 1, 2, at_least=1 if any_rank else None)
    if not x.has_rank:
        return op.unknown(), op.unknown()
    return (1, x[0]) if x.rank == 1 else (x[0], x[1])
