"""Broadcasting, as in numpy."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations

from shapeir.dims import Condition, Dim, any_of, broadcast, eq
from shapeir.dims.memoization import remembered


@remembered
def broadcastable(a: Dim, b: Dim) -> Condition:
    """Return the condition that two sizes are equal, or that one of them is 1."""
    return a == b or a == 1 or b == 1 or any_of(eq(a, b), eq(a, 1), eq(b, 1))


def aligned(shapes: Sequence[Sequence[Dim]]) -> Iterator[tuple[Dim, ...]]:
    """Yield the sizes that meet on each axis of the result, with 1 for an axis left out."""
    rank = max(map(len, shapes), default=0)
    return zip(*[(1,) * (rank - len(dims)) + tuple(dims) for dims in shapes])


def broadcast_dims(shapes: Sequence[Sequence[Dim]]) -> tuple[Dim, ...] | None:
    """Return the dims that all broadcast to, or None if they never can."""
    columns = [*aligned(shapes)]
    pairs = (pair for column in columns for pair in combinations(set(column), 2))
    if any(broadcastable(a, b) is False for a, b in pairs):
        return None
    return tuple(reduce(broadcast, column) for column in columns)
