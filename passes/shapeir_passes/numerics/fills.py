"""The huge and the infinite constants that a tensor holds in some places, as a mask does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import copysign, inf, isinf

import numpy as np

from shapeir.plugin import DType, Node
from shapeir_passes.numerics.flow import CASTS, FLOAT16_MAX, MOST_STEPS, Flow, overflows

_MOST_FILLS = 8
_HUGE = FLOAT16_MAX / 2  # from here on, the sum of two may overflow
_LARGEST = {DType.FLOAT16: FLOAT16_MAX, DType.FLOAT: 3.41e38, DType.BFLOAT16: 3.41e38}


@dataclass(frozen=True)
class Gate:
    """A condition that a fill needs: the mask is true (not 0) there, or it is false."""

    node: Node
    mask: str
    is_true: bool


@dataclass(frozen=True)
class Fill:
    """A huge or infinite number, and how it gets into a tensor."""

    number: float
    origin: Node
    gates: tuple[Gate, ...] = ()
    overflow: Node | None = None  # the node that made a finite number infinite
    fills_a_row: bool = True  # whether it covers a whole row, if the gates let it
    is_added: bool = False  # whether other numbers were added to it

    def behind(self, node: Node, mask: str, is_true: bool) -> "Fill":
        return replace(self, gates=(*self.gates, Gate(node, mask, is_true)))


class Fills:
    """Follows tensors back to such constants, and remembers the answers."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._found: dict[str, tuple[Fill, ...]] = {}

    def of(self, tensor: str, steps: int = MOST_STEPS) -> tuple[Fill, ...]:
        if tensor not in self._found:
            node = self._flow.producer(tensor)
            if node is None or not steps:
                return ()
            if node.inputs and not self._flow.dtype(tensor).is_float:
                return ()
            self._found[tensor] = (*dict.fromkeys(self._made_by(node, steps - 1)),)[:_MOST_FILLS]
        return self._found[tensor]

    def _made_by(self, node: Node, steps: int) -> Iterator[Fill]:
        flow = self._flow
        match node.op_type, node.inputs:
            case ("Constant" | "ConstantOfShape" | "initializer", _):
                yield from self._stored(node)
            case (op_type, [x, *_]) if op_type in CASTS:
                yield from (self._rounded(node, fill) for fill in self.of(x, steps))
            case ("Where", [mask, if_true, if_false]):
                sides = {True: self.of(if_true, steps), False: self.of(if_false, steps)}
                for side, fills in sides.items():
                    either_way = {fill.number for fill in sides[not side] if not fill.gates}
                    for fill in fills:
                        is_free = fill.gates and fill.number in either_way
                        yield fill if is_free else fill.behind(node, mask, side)
            case ("Add" | "Sum" | "Sub", operands):
                if len(operands) == 2 and node.op_type != "Sub":
                    yield from self._overflowing_sums(node, steps)
                for slot, x in enumerate(operands):
                    sign = -1 if slot and node.op_type == "Sub" else 1
                    for fill in self.of(x, steps):
                        yield replace(fill, number=sign * fill.number, is_added=True)
            case ("Min", operands):
                yield from (fill for x in operands for fill in self.of(x, steps) if fill.number < 0)
            case ("Neg", [x]):
                yield from (replace(fill, number=-fill.number) for fill in self.of(x, steps))
            case ("Mul", [a, b]):
                yield from self._scaled(node, a, b, steps)
                yield from self._scaled(node, b, a, steps)
            case ("Div", [a, b]):
                yield from self._scaled(node, a, b, steps)
            case ("Log", [mask]):
                yield Fill(-inf, node).behind(node, mask, False)
            case ("Trilu", [x, *_]):
                keeps_a_row = triangle_has_row(flow, node, kept=True)
                for fill in self.of(x, steps):
                    yield replace(fill, fills_a_row=fill.fills_a_row and keeps_a_row)
            case ("Concat", operands):
                parts = [self.of(x, steps) for x in operands]
                for fill in (fill for part in parts for fill in part):
                    yield replace(fill, fills_a_row=fill.fills_a_row and all(parts))
            case (_, [x, *_]) if flow.moves(node):
                yield from self.of(x, steps)

    def _rounded(self, node: Node, fill: Fill) -> Fill:
        """Return a fill as the output of a node holds it."""
        dtype = self._flow.dtype(node.outputs[0])
        is_too_large = abs(fill.number) > _LARGEST.get(dtype, inf) and overflows(fill.number)
        if is_too_large and not isinf(fill.number):
            return replace(fill, number=copysign(inf, fill.number), overflow=node)
        return fill

    def _overflowing_sums(self, node: Node, steps: int) -> Iterator[Fill]:
        """Yield the infinities that arise where two finite masks hide the same position."""
        for first, second in product(*(self.of(x, steps) for x in node.inputs)):
            gates, fills_a_row = (
                first.gates + second.gates,
                first.fills_a_row and second.fills_a_row,
            )
            both = Fill(first.number + second.number, first.origin, gates, None, fills_a_row, True)
            if len(gates) <= _MOST_FILLS and (total := self._rounded(node, both)).overflow:
                yield total

    def _stored(self, node: Node) -> Iterator[Fill]:
        shape = self._flow.inference.value(node.outputs[0]).shape
        data = self._flow.data(node) if shape.has_rank else None
        if data is None:
            return
        numbers = np.atleast_1d(data if data.dtype.kind == "f" else data.astype(np.float32))
        for number in dict.fromkeys((float(numbers.min()), float(numbers.max()))):
            if abs(number) > _HUGE:
                yield Fill(number, node, fills_a_row=bool((numbers == number).all(-1).any()))

    def _scaled(self, node: Node, x: str, factor: str, steps: int) -> Iterator[Fill]:
        for fill in self.of(x, steps):
            number = self._flow.number(factor)
            if number is None:
                if node.op_type == "Mul" and not fill.is_added:
                    yield from self._switched(fill, node, factor)
            elif number:
                scaled = fill.number * number if node.op_type == "Mul" else fill.number / number
                if abs(scaled) > _HUGE:
                    yield self._rounded(node, replace(fill, number=scaled))

    def _switched(self, fill: Fill, node: Node, mask: str) -> Iterator[Fill]:
        """Yield the product with a mask. `mask - 1` is the one common form that is negative."""
        source = self._flow.source(mask)
        is_shifted = (
            source and source.op_type == "Sub" and self._flow.number(source.inputs[-1]) == 1
        )
        signed = replace(fill, number=-fill.number) if is_shifted else fill
        yield signed.behind(node, mask, True)


def triangle_has_row(flow: Flow, trilu: Node, *, kept: bool) -> bool:
    """Return whether a Trilu keeps all of some row, or else whether it clears all of some row."""
    offset = flow.number(trilu.inputs[1]) if any(trilu.inputs[1:]) else 0
    if offset is None:
        return False
    inward = offset if trilu.attribute("upper", 1) else -offset
    shape = flow.graph.shape(trilu.outputs[0])
    is_square = shape.has_rank and shape.rank > 1 and shape[-1] == shape[-2]
    # The row in question is the first for one of the two cases, and the last for the other.
    is_first_row = bool(trilu.attribute("upper", 1)) == kept
    return (inward <= 0) == kept and (is_first_row or is_square)
