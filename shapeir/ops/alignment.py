"""Terms of axis maps that several families of operators share."""

from collections.abc import Iterable, Sequence

from shapeir.inference import Axis, AxisMap, Whole, numbered
from shapeir.inference.axes import Term
from shapeir.tensor import TensorShape


def broadcast_term(operand: TensorShape | None, axes: Sequence[Axis]) -> Term:
    """Return the term of an operand that is broadcast to `axes`, lined up from the last."""
    return axes[len(axes) - operand.rank :] if operand else Whole.DATA


def scale_term(scale: TensorShape | None, axis: Axis) -> Term:
    """Return the term of a scale or a zero point: one number, or one for each slice of `axis`."""
    return [axis] if scale and scale.rank == 1 and scale[0] != 1 else Whole.DATA


def mixing(x: TensorShape, mixed: Iterable[int], *others: Term) -> AxisMap:
    """Return the map of an operator that keeps every axis of `x` in place, and mixes some."""
    axes = numbered(x.rank, mixed)
    return AxisMap([axes, *others], [axes])
