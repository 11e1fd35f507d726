"""Following an input without padding, from its ids or its mask to positions that count tokens."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from shapeir.dims import Dim, all_of, eq, ge
from shapeir.inference import Op, Value
from shapeir.inference.values import Border, Unpadded


def unpadded(value: Value | None) -> Unpadded | None:
    return value.contents if value and isinstance(value.contents, Unpadded) else None


def combined(op: Op, function: Callable[..., object], *operands: Value) -> Unpadded | None:
    """Return the contents of an elementwise result, of which an operand comes from an input."""
    first = next(filter(None, map(unpadded, operands)), None)
    if first is None or op.result.dtype.is_float:
        return None
    parts = [*filter(None, map(_as_unpadded, operands))]
    if len(parts) < len(operands):
        return None
    borders = [part.border for part in parts if part.border]
    if len({replace(border, fill=None) for border in borders}) > 1:
        return None
    if borders and not all(part.border or part.is_uniform for part in parts):
        return None

    def compute(elements: Sequence[Dim | None]) -> Dim | None:
        found = None if None in elements else function(*elements)
        return found if isinstance(found, Dim) else None

    last = compute([part.last for part in parts])
    # A number that ids are compared with is taken for the id of padding, which they do not hold.
    if op.op_type == "Equal" and {type(part.last) for part in parts} == {int, type(None)}:
        last = 0 if all(part.is_uniform for part in parts) else None
    if last is None:
        return None
    is_uniform, border = all(part.is_uniform for part in parts), None
    if borders:
        fill = compute([part.border.fill if part.border else part.last for part in parts])
        border = None if is_uniform and fill == last else replace(borders[0], fill=fill)
    return Unpadded(last, is_uniform, border, first.has_fixed_length)


def _as_unpadded(value: Value) -> Unpadded | None:
    if found := unpadded(value):
        return found
    if value.integers:
        return Unpadded(value.integers[-1], len({*value.integers}) == 1)
    span = value.span
    if span and (span.low == span.high or (span.attained and span.step)):
        return Unpadded(span.high, span.low == span.high)
    return None


def counted(op: Op, x: Value, axis: int, exclusive: bool) -> Unpadded | None:
    """Return the running total of flags that are the same for every token."""
    flags, sizes = unpadded(x), x.shape.dims
    if not flags or flags.last is None or not flags.is_uniform:
        return None
    if border := flags.border:
        is_same_shape = len(sizes) == len(border.outer)
        if border.fill != 0 or not is_same_shape:
            return None
        if not op.proves(all_of(*map(eq, sizes, border.outer))):
            return None
        sizes, border = border.inner, replace(border, fill=None)
    last = flags.last * (sizes[axis] - int(exclusive))
    return replace(flags, last=last, is_uniform=False, border=border)


def bordered(op: Op, x: Value, amounts: Sequence[Dim], fill: Dim) -> Unpadded | None:
    """Return the contents after the model itself has added `amounts` of `fill` around them."""
    inside = unpadded(x)
    if not inside or inside.border or len(amounts) != 2 * x.shape.rank:
        return None
    if not op.proves(all_of(*(ge(amount, 0) for amount in amounts))):
        return None
    if inside.is_uniform and inside.last == fill:
        return inside
    before = tuple(amounts[: x.shape.rank])
    return replace(inside, border=Border(op.result.dims, x.shape.dims, before, fill))
