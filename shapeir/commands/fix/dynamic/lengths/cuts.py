"""Where a Slice or a Split cuts a dynamic axis at any size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from shapeir.analysis.axes import quotient
from shapeir.commands.fix.dynamic.frozen import listed_axes
from shapeir.commands.fix.dynamic.lengths.plan import Plan, doubt, is_share, refusal
from shapeir.dims import Dim, ceildiv, minimum, product, symbols_of
from shapeir.graph import Node

_FEW = 2
"""So many positions at the start of an axis are taken to be the same at any size."""

_OPEN = 2**31 - 1


def slice_dims(plan: Plan, node: Node) -> dict[int, Dim]:
    """Plan the bounds of a Slice, and return the sizes of the axes that it cuts."""
    frozen, source = plan.frozen, node.inputs[0]
    dims, demanded = plan.dims(source), plan.demands.results.get(node, {})
    listed = [axis % len(dims) for axis in listed_axes(frozen, node) or ()]
    starts, ends = (_bounds(plan, node, slot) for slot in (1, 2))
    steps = frozen.numbers(node.inputs[4]) if any(node.inputs[4:]) else [1] * len(listed)
    if starts is None or ends is None or steps is None:
        return {}
    new_starts, new_ends, found = [*starts], [*ends], {}
    for index, (axis, start, end, step) in enumerate(zip(listed, starts, ends, steps)):
        dim = dims[axis]
        if axis in demanded and not plan.old.grows(dim):
            found[axis] = product(demanded[axis])
            pair = _of_table(plan, node, dim, (start, end, step), found[axis])
            new_starts[index], new_ends[index] = pair
        elif plan.old.grows(dim) and step < 0:
            for bound in (start, end):
                if isinstance(bound, int) and _FEW < abs(bound) < _OPEN:
                    raise doubt(node, bound, dim)
        elif plan.old.grows(dim):
            for part in filter(plan.old.grows, plan.grown(source).get(axis, ())):
                if step > _FEW + 1 and plan.old.of(part) - step in (-1, 0, 1):  # as for a diagonal
                    raise doubt(node, step, part)
            first, new_starts[index] = _position(plan, node, dim, start)
            last, new_ends[index] = _position(plan, node, dim, end)
            found[axis] = ceildiv(last - first, step)
    for slot, (old, new) in enumerate(((starts, new_starts), (ends, new_ends)), 1):
        if [*old] != new:
            plan.edits.sizes[node, slot] = new
    return found


def refuse_frozen_bounds(plan: Plan, node: Node) -> None:
    """Refuse to cut a fixed axis of a table at a dynamic size, as `mask[past:]` does."""
    frozen, source = plan.frozen, node.inputs[0]
    if frozen.dependence.is_from_data(source) or not plan.grown(source):
        return
    dims, everything = plan.dims(source), product(plan.old.symbols)
    for slot in (1, 2):
        bounds = plan.edits.sizes.get((node, slot)) or _bounds(plan, node, slot) or ()
        for axis, bound in zip(listed_axes(frozen, node) or (), bounds):
            if isinstance(bound, int) and bound > _FEW and not plan.old.grows(dims[axis]):
                for dim in plan.known(bound, everything):
                    raise doubt(node, bound, dim)


def split_dims(plan: Plan, node: Node, axis: int) -> Sequence[Dim] | None:
    """Plan the parts of a Split along a dynamic axis, unless they follow it already."""
    has_operand = any(node.inputs[1:])
    sizes: Any = plan.frozen_numbers(node.inputs[1]) if has_operand else node.attribute("split")
    dim = plan.dims(node.inputs[0])[axis]
    if (
        not sizes
        and not has_operand
        and len(symbols_of(dim)) > 1
        and quotient(dim, len(node.outputs)) is None
    ):
        # The height and the width of a square were joined, and look like equal parts.
        equal = [plan.frozen.dims(name)[axis] for name in node.outputs]
        sizes = equal if all(plan.known(size, dim) for size in equal) else None
    if not sizes:
        return None
    borders = [_inside(plan, node, dim, border) for border in accumulate(sizes[:-1])]
    parts = [end - start for start, end in pairwise([0, *borders, dim])]
    plan.edits.sizes[node, 1] = parts
    return parts


def _bounds(plan: Plan, node: Node, slot: int) -> Sequence[Dim] | None:
    if node.inputs[1:]:
        return plan.value(node.inputs[slot]).integers
    return [*node.attribute("starts" if slot == 1 else "ends")]


def _of_table(
    plan: Plan, node: Node, size: Dim, bounds: tuple[Dim, Dim, int], length: Dim
) -> tuple[Dim, Dim]:
    """Return the bounds that take `length` rows of a table, which stays as it is."""
    start, end, step = bounds
    if not isinstance(start, int) or not isinstance(end, int) or not isinstance(size, int):
        raise refusal(node, f"cuts at places that cannot be made to give {length}")
    if start < 0 and end >= size and step == 1:
        return -length, end
    is_centred = start > _FEW and abs(start + end - size) <= 1
    if start < 0 or step < 0 or is_centred or (start > _FEW and end >= size):
        raise doubt(node, start, length)
    if start > _FEW:
        for other in plan.old.symbols:  # such as the length of a cache
            if plan.old.of(other) == start:
                raise doubt(node, start, other)
    return start, start + (length - 1) * step + 1


def _position(plan: Plan, node: Node, dim: Dim, bound: Dim) -> tuple[Dim, Dim]:
    """Return the position that a bound stands for, and the bound to write."""
    size, old = plan.old.of(dim), plan.old.of(bound)
    if not isinstance(bound, int):
        return (dim + bound if isinstance(old, int) and old < 0 else bound), bound
    if abs(bound) >= _OPEN:
        return (dim if bound > 0 else 0), bound
    if not isinstance(size, int):
        if abs(bound) > _FEW and (known := plan.known(abs(bound), dim)):
            bound = known[0] if bound > 0 else -known[0]
        return (dim + bound if isinstance(old, int) and old < 0 else bound), bound
    if bound > size:
        return minimum(dim, bound), bound
    if bound == size:
        return dim, _OPEN
    if bound >= 0:
        position = _inside(plan, node, dim, bound)
        return position, (position - dim if isinstance(position - dim, int) else position)
    if -bound > size:
        return dim - minimum(dim, -bound), bound
    counts = plan.known(-bound, dim) if -bound > _FEW else []
    is_data = plan.frozen.dependence.is_from_data(node.inputs[0])
    if not counts or (-bound == size and is_data):
        counts = [*counts, -bound]
        counts += [dim // (size // -bound)] if is_share(-bound, size) else []
    count = plan.choose(
        node, f"takes the last {-bound} of {dim}, which may follow the size", counts
    )
    return dim - count, -count


def _inside(plan: Plan, node: Node, dim: Dim, position: int) -> Dim:
    """Return the formula of a position inside an axis."""
    size = plan.old.of(dim)
    after = size - position
    # Pieces that were joined are cut apart at the same places.
    options: list[Dim] = [dim - part for part in plan.known(after, dim)] if position else [0]
    options = [at for at in options if not plan.old.grows(at) or at in plan.known(position, dim)]
    if position > _FEW or plan.known(position, dim) == [dim - after]:
        options += plan.known(position, dim)
    if not options and isinstance(size, int):
        options, rest = [position], size - position
        is_near_end = 3 * position > size
        if is_near_end or (position > _FEW and size % position == 0):
            options.append(dim - rest)
            options += (
                [dim * position // size] if size % position == 0 or is_share(rest, size) else []
            )
            options += [dim // 2] if position == size // 2 else []
            options += [(dim + 1) // 2] if position == (size + 1) // 2 else []
        if position == 1 and size > 2:
            options = [1]
    question = f"cuts {dim} at {position}, which may follow the size or be a coincidence"
    found: Dim = plan.choose(node, question, options or [position])
    return found
