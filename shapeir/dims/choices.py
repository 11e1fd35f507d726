"""Dims that pick one of two others: min, max, broadcast and the conditional."""

from functools import reduce

from shapeir.dims.conditions import (
    Condition,
    Junction,
    Relation,
    all_of,
    any_of,
    condition_of,
    ge,
    junction,
    ne,
    negate,
)
from shapeir.dims.expr import Apply, Dim, Function, apply, bounds, order, size
from shapeir.dims.memoization import remembered
from shapeir.dims.proofs import prove_le


def minimum(first: Dim, *others: Dim) -> Dim:
    """Return the least of the dims."""
    return reduce(lambda a, b: _extreme(Function.MIN, a, b), others, first)


def maximum(first: Dim, *others: Dim) -> Dim:
    """Return the greatest of the dims."""
    return reduce(lambda a, b: _extreme(Function.MAX, a, b), others, first)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    """Return `dim` moved into `low..high`, or `high` where that is empty."""
    return minimum(maximum(dim, low), high)


@remembered
def _extreme(function: Function, a: Dim, b: Dim) -> Dim:
    def beats(x: Dim, y: Dim) -> bool:
        return prove_le(x, y) if function is Function.MIN else prove_le(y, x)

    if beats(a, b):
        return a
    if beats(b, a):
        return b
    for nested, other in ((a, b), (b, a)):
        if isinstance(nested, Apply) and nested.function is function:
            for kept, dropped in (nested.arguments, nested.arguments[::-1]):
                if beats(other, dropped):
                    return _extreme(function, kept, other)
    return apply(function, *sorted((a, b), key=order))


@remembered
def broadcast(a: Dim, b: Dim) -> Dim:
    """Return the size that `a` and `b` broadcast to, given that they can: 0 with 1 gives 0."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    never_one = [dim for dim in (a, b) if ne(dim, 1) is True]
    if never_one:
        return min(never_one, key=size)
    for outer, inner in ((a, b), (b, a)):
        if _stretches_over(outer, inner):
            return outer
    return apply(Function.BROADCAST, *sorted((a, b), key=order))


@remembered
def _stretches_over(outer: Dim, inner: Dim) -> bool:
    """Return whether `outer` can be 1 only where `inner` is."""
    if isinstance(outer, Apply) and outer.function is Function.BROADCAST:
        return any(part == inner or _stretches_over(part, inner) for part in outer.arguments)
    return bounds(inner)[0] >= 1 and prove_le(inner, outer)


def select(condition: Condition, then: Dim, otherwise: Dim) -> Dim:
    """Return `then if condition else otherwise`."""
    if condition is True or then == otherwise:
        return then
    if condition is False:
        return otherwise
    if isinstance(condition, Junction):
        first, rest = condition.parts[0], junction(condition.needs_all, condition.parts[1:])
        later = select(rest, then, otherwise)
        return (
            select(first, later, otherwise) if condition.needs_all else select(first, then, later)
        )
    test, gap = condition.difference, then - otherwise
    if condition.relation is Relation.NE:
        return select(negate(condition), otherwise, then)
    if condition.relation is Relation.EQ:
        if gap in (test, -test):
            return otherwise
        return apply(Function.IF_ZERO, test, then, otherwise)
    if gap in (test, test + 1):
        return maximum(then, otherwise)
    if -gap in (test, test + 1):
        return minimum(then, otherwise)
    if test.terms[0][1] < 0:
        return select(ge(-1, test), otherwise, then)
    return apply(Function.IF_NONNEGATIVE, test, then, otherwise)


def indicator(condition: Condition) -> Dim:
    """Return 1 where `condition` holds and 0 elsewhere."""
    return select(condition, 1, 0)


def truth(dim: Dim) -> Condition:
    """Return the condition that `dim` is not 0, which undoes `indicator`."""
    if isinstance(dim, Apply) and dim.function >= Function.IF_ZERO:
        test = condition_of(dim)
        then, otherwise = map(truth, dim.arguments[1:])
        if then is True or otherwise is True:
            return any_of(test, otherwise) if then is True else any_of(negate(test), then)
        return any_of(all_of(test, then), all_of(negate(test), otherwise))
    return ne(dim, 0)
