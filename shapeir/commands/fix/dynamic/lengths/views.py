"""Where a dynamic axis is after a Reshape, which keeps the order of the elements."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from operator import mul

from shapeir.analysis.axes import quotient
from shapeir.commands.fix.dynamic.lengths.plan import Factors, Plan, Wanted, refusal
from shapeir.dims import Dim, product
from shapeir.graph import Node


def regrouped(
    plan: Plan,
    node: Node,
    source: str,
    grown: Wanted,
    result: str,
    open_axes: Collection[int] = (),
) -> dict[int, Factors]:
    """Return the axes of `result` that grow. The export left the sizes of `open_axes` open."""
    old, dims = plan.old, plan.frozen.dims(result)
    if swapped := _swapped(plan, source, grown, result):
        return swapped
    factors = [
        factor
        for axis, dim in enumerate(plan.frozen.dims(source))
        for factor in grown.get(axis, (dim,))
    ]
    borders: list[Dim] = [*accumulate(dims, mul, initial=1)]
    placed: dict[int, list[tuple[Dim, Dim]]] = {}  # each a factor, and the elements before it
    before: Dim = 1
    for factor in factors:
        end = before * old.of(factor)
        if old.grows(factor):
            axis, start, part = _place(plan, node, factor, before, borders, open_axes)
            placed.setdefault(axis, []).append((part, start))
        before = end
    return {
        axis: _filled(plan, parts, borders[axis], borders[axis + 1])
        for axis, parts in placed.items()
    }


def _swapped(plan: Plan, source: str, grown: Wanted, result: str) -> dict[int, Factors]:
    """Follow the shift of relative attention, which swaps the last two sizes."""
    old, new = plan.frozen.dims(source), plan.frozen.dims(result)
    last = len(old) - 1
    if not {last - 1, last} <= grown.keys() or new != (*old[:-2], old[-1], old[-2]):
        return {}
    if _divides(old[-1], old[-2]) or _divides(old[-2], old[-1]):
        return {}
    return {**grown, last - 1: grown[last], last: grown[last - 1]}


def _divides(part: Dim, whole: Dim) -> bool:
    return quotient(whole, part) is not None


def _place(
    plan: Plan,
    node: Node,
    factor: Dim,
    before: Dim,
    borders: Sequence[Dim],
    open_axes: Collection[int],
) -> tuple[int, Dim, Dim]:
    """Return the axis that grows with a factor, the elements before that part, and the part."""
    size = plan.old.of(factor)
    end, spans = before * size, [*enumerate(pairwise(borders))]
    holders = [axis for axis, (a, b) in spans if _divides(a, before) and _divides(end, b)]
    if holders[1:]:
        holders = [axis for axis in holders if axis in open_axes] or holders
    if holders[1:]:
        raise refusal(node, f"may put {factor}, which was 1, on any of the axes {holders}")
    if holders:
        return holders[0], before, factor
    pieces: dict[int, tuple[Dim, Dim]] = {}  # the elements before each, and its size
    for axis, (a, b) in spans:
        start, stop = (a if _divides(before, a) else before), (b if _divides(b, end) else end)
        is_inside = _divides(a, start) and _divides(stop, b)
        if is_inside and (count := quotient(stop, start)) not in (None, 1):
            pieces[axis] = (start, count or 1)
    if product(count for _, count in pieces.values()) != size:
        raise refusal(node, f"cuts across the axis of {factor}, so no axis of its result is that")
    rests = {axis: quotient(size, count) or 1 for axis, (_, count) in pieces.items()}
    exact = [axis for axis in pieces if _divides(rests[axis], factor)]
    options = [axis for axis in pieces if axis in open_axes] or exact or [*pieces]
    sizes = " x ".join(str(count) for _, count in pieces.values())
    question = f"splits {factor} into {sizes}, and any of these may be the one that grows"
    axis = options[plan.choose(node, question, range(len(options)))]
    part = factor // rests[axis]
    plan.wholes[part * rests[axis]] = factor
    return axis, pieces[axis][0], part


def _filled(plan: Plan, parts: Sequence[tuple[Dim, Dim]], start: Dim, end: Dim) -> Factors:
    """Return the factors of one axis: the parts that grow, and the fixed sizes between them."""
    factors: list[Dim] = []
    for part, before in parts:
        factors += (quotient(before, start) or 1, part)
        start = before * plan.old.of(part)
    factors.append(quotient(end, start) or 1)
    return tuple(factor for factor in factors if factor != 1)
