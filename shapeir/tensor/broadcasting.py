"""Broadcasting, as in numpy."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations

from shapeir.dims import Condition, Dim, any_of, broadcast, eq
from shapeir.dims.memory import remembered
from shapeir.tensor.shape import TensorShape
from shapeir.wording import listed


@remembered
def broadcastable(a: Dim, b: Dim) -> Condition:
    """Return the condition that two sizes are equal, or that one of them is 1."""
    return a == b or a == 1 or b == 1 or any_of(eq(a, b), eq(a, 1), eq(b, 1))


def aligned(shapes: Sequence[Sequence[Dim]]) -> Iterator[tuple[Dim, ...]]:
    """Yield the sizes that meet on each axis of the result, with 1 for an axis left out."""
    rank = max(map(len, shapes), default=0)
    return zip(*((1,) * (rank - len(dims)) + tuple(dims) for dims in shapes))


def broadcast_shapes(first: TensorShape, *others: TensorShape) -> TensorShape:
    """Return the shape that all broadcast to, or raise `ValueError` if they never can."""
    shapes = (first, *others)
    columns = [*aligned([shape.dims for shape in shapes if shape.has_rank])]
    for column in columns:
        if any(broadcastable(a, b) is False for a, b in combinations(set(column), 2)):
            raise ValueError(f"{listed(shapes)} cannot be broadcast together")
    if not all(shape.has_rank for shape in shapes):
        return TensorShape(None, first.dtype, first.layout)
    return first.with_dims(*(reduce(broadcast, column) for column in columns))
