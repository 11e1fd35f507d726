"""The witnesses that follow from no others: those of inputs, constants and fixed patterns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import isinf
from typing import cast

import numpy as np

from shapeir.analysis.ranges.copies import Copies
from shapeir.analysis.ranges.witness import Extent, Witness
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference.intervals import Interval
from shapeir.tensor import DType

_MOST_THRESHOLDS = 2


def of_input(copies: Copies, node: Node, tensor: str, values: Interval) -> Iterator[Witness]:
    """Yield 0, 1, the ends of the range, and the constants that the input is compared with."""
    thresholds = {
        number
        for use, _ in copies.uses(tensor)
        if use.is_operator and copies.dtype(use.outputs[0]) is DType.BOOL
        for number in map(copies.number, use.inputs)
        if number is not None
    }
    nearby = [number + step for number in sorted(thresholds)[-_MOST_THRESHOLDS:] for step in (0, 1)]
    for number in dict.fromkeys((0, values.low, values.high, 1, *nearby)):
        if not isinf(number) and number in values:
            yield Witness(node, tensor, number, given=frozenset([(tensor, number)]))


def of_constant(inference: Inference, node: Node, tensor: str) -> Iterator[Witness]:
    """Yield the least and the greatest element of a constant, and 0 if it has one."""
    data, value = inference.graph.small_constant(tensor), inference.value(tensor)
    if data is None and value.integers and all(isinstance(item, int) for item in value.integers):
        data = np.array(value.integers, float).reshape(cast("Sequence[int]", value.shape.dims))
    if data is None or not data.size or data.dtype.kind in "OSUc" or data.dtype.names:
        return
    data = np.atleast_1d(data if data.dtype.kind in "fiu" else data.astype(np.float32))
    for number in dict.fromkeys((data.min().item(), data.max().item(), 0)):
        places = data == number
        if places.all():
            yield Witness(node, tensor, number)
        elif places.any():
            yield in_places(node, tensor, number, has_row=bool(places.all(-1).any()))


def of_triangle(copies: Copies, trilu: Node, before: Iterable[Witness]) -> Iterator[Witness]:
    """Yield the zeros of a Trilu, and the elements that it keeps."""
    tensor, is_upper = trilu.outputs[0], bool(trilu.attribute("upper", 1))
    offset = copies.number(trilu.inputs[1]) if any(trilu.inputs[1:]) else 0
    shape = copies.graph.shape(tensor)
    is_square = shape.has_rank and shape.rank > 1 and shape[-1] == shape[-2]
    keeps_diagonal = offset is not None and (offset <= 0 if is_upper else offset >= 0)
    # A whole row is kept or cleared at one end. The last row shows that only in a square.
    keeps_row = keeps_diagonal and (is_upper or is_square)
    clears_row = offset is not None and not keeps_diagonal and (not is_upper or is_square)
    yield in_places(trilu, tensor, 0, has_row=clears_row)
    for kept in before:
        if kept.number and kept.extent is Extent.ALL:
            yield in_places(trilu, tensor, kept.number, kept, has_row=keeps_row)


def in_places(
    node: Node, tensor: str, number: float, *operands: Witness, has_row: bool = False
) -> Witness:
    """Return the witness of a number that a node puts into only some places of a tensor."""
    given = frozenset([(tensor, number)]).union(*(operand.given for operand in operands))
    is_assumed = any(operand.is_assumed for operand in operands)
    extent = Extent.ROW if has_row else Extent.SOME
    return Witness(node, tensor, number, extent, given, tensor, is_assumed, operands)


def assumed(node: Node, tensor: str, number: float, extent: Extent) -> Witness:
    """Return the witness of a number that a tensor is taken to reach, as its range allows it."""
    pattern = "" if extent is Extent.ALL else tensor
    return Witness(node, tensor, number, extent, frozenset([(tensor, number)]), pattern, True)
