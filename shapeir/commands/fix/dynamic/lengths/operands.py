"""The operands and attributes that froze a size, and what they become."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import lcm

from shapeir.analysis.axes import quotient
from shapeir.commands.fix.dynamic.frozen import listed_axes, operator_of
from shapeir.commands.fix.dynamic.lengths.plan import (
    DoubtError,
    Plan,
    Wanted,
    doubt,
    is_share,
    refusal,
)
from shapeir.commands.fix.dynamic.lengths.views import regrouped
from shapeir.dims import Dim, Expr, maximum, product
from shapeir.dims.expr import Apply, Function, atoms_of
from shapeir.graph import Node
from shapeir.inference import Trait

_USUAL_PADDING = 2

_MOST_BINS = 8
"""An adaptive pool seldom gives more than so many positions on an axis."""


def plan_reshape(plan: Plan, node: Node) -> Wanted | None:
    """Plan the target of a Reshape, and return the axes that grow. None leaves it to the rule."""
    source, result = node.inputs[0], node.outputs[0]
    target = plan.value(node.inputs[1]).integers if node.inputs[1:] else node.attribute("shape")
    if target is None:
        return None
    computed = {axis: dim for axis, dim in enumerate(target) if plan.old.grows(dim)}
    open_axes = [
        axis
        for axis, dim in enumerate(target)
        if axis in computed or (dim == -1 and isinstance(plan.frozen.dims(result)[axis], int))
    ]
    old = plan.dims(source)
    given = [old[axis] if dim == 0 and old[axis:] else dim for axis, dim in enumerate(target)]
    if computed and product(given) == product(old):
        grown: Wanted = {}
    else:
        grown = regrouped(plan, node, source, plan.grown(source), result, open_axes)
    grown = {
        **{axis: plan.factors(dim) for axis, dim in enumerate(given) if plan.old.grows(dim)},
        **{axis: factors for axis, factors in grown.items() if axis not in computed},
    }
    new = plan.grown_dims(result, grown)
    entries = [dim if size in (-1, want) else want for dim, size, want in zip(target, given, new)]
    if any(entries[axis] != target[axis] for axis in grown):
        plan.edits.sizes[node, 1] = entries
    return grown


def plan_sizes(plan: Plan, node: Node) -> None:
    """Plan the operand that gives the sizes of a result, if the node has one."""
    demanded = {axis: product(f) for axis, f in plan.demands.results.get(node, {}).items()}
    match operator_of(node):
        case "Expand":
            source = plan.dims(node.inputs[0])
            shift = len(plan.frozen.dims(node.outputs[0])) - len(source)
            kept = {axis + shift: source[axis] for axis in plan.grown(node.inputs[0])}
            _set_entries(plan, node, 1, demanded | kept)
        case "ConstantOfShape":
            _set_entries(plan, node, 0, demanded)
        case "Tile":
            _tile(plan, node, demanded)
        case "Resize" if resized_axes(plan, node):
            listed = resized_axes(plan, node)
            source, result = plan.dims(node.inputs[0]), plan.frozen.dims(node.outputs[0])
            same = (axis for axis in listed if plan.old.of(source[axis]) == result[axis])
            kept = {axis: source[axis] for axis in same if axis in plan.grown(node.inputs[0])}
            is_idle = result == plan.frozen.dims(node.inputs[0])  # it may be to a fixed size
            _set_entries(plan, node, 3, demanded if is_idle else kept | demanded, listed)
        case "MaxPool" | "AveragePool":
            _pool(plan, node)


def resized_axes(plan: Plan, node: Node) -> Sequence[int]:
    """Return the axes for which a Resize is given sizes."""
    if not any(node.inputs[3:]) or plan.frozen.dims(node.inputs[3]) == (0,):
        return ()
    rank = len(plan.frozen.dims(node.outputs[0]))
    return [axis % rank for axis in node.attribute("axes") or range(rank)]


def default_sizes(plan: Plan, node: Node) -> Wanted:
    """Return the sizes of a Resize that no later node asks for: those of an earlier tensor."""
    entries = plan.edits.sizes.get((node, 3)) or plan.value(node.inputs[3]).integers or ()
    found = {}
    for axis, size in zip(resized_axes(plan, node), entries):
        dim = plan.dims(node.inputs[0])[axis]
        if not isinstance(size, int) or not plan.old.grows(dim):
            continue
        old = plan.old.of(dim)
        options = plan.known(size, dim)
        is_scaled = size > 1 and (quotient(4 * size, old) or quotient(old, size))
        if size == old or (is_scaled and not options):
            raise doubt(node, size, dim)
        if options:
            question = f"resizes to {size}, which several earlier tensors had"
            found[axis] = (plan.choose(node, question, options),)
            plan.demands.guessed.add((node, axis))
    return found


def guard_resize(plan: Plan, node: Node) -> None:
    """Keep a guessed size to where it is also the multiple of the input that it may have been."""
    source, result = plan.dims(node.inputs[0]), plan.dims(node.outputs[0])
    dims = [*source]
    for axis, (dim, size) in enumerate(zip(source, result)):
        ratio = quotient(plan.old.of(size), plan.old.of(dim))
        if (node, axis) in plan.demands.guessed and ratio:
            dims[axis] += maximum(size - ratio * dim, ratio * dim - size)
    if dims != [*source]:
        plan.edits.guards[node] = dims


def _set_entries(
    plan: Plan, node: Node, slot: int, sizes: dict[int, Dim], listed: Sequence[int] = ()
) -> None:
    entries = plan.value(node.inputs[slot]).integers
    result = plan.frozen.dims(node.outputs[0])
    if entries is None:
        return
    axes = listed or range(len(result) - len(entries), len(result))
    new = [
        sizes.get(axis, entry) if entry == result[axis] and isinstance(entry, int) else entry
        for axis, entry in zip(axes, entries)
    ]
    if new != [*entries]:
        plan.edits.sizes[node, slot] = new


def _tile(plan: Plan, node: Node, demanded: dict[int, Dim]) -> None:
    given, source = plan.value(node.inputs[1]).integers, plan.dims(node.inputs[0])
    repeats = [*(given or ())]
    for axis, count in enumerate(repeats):
        if axis in demanded:
            repeats[axis] = quotient(demanded[axis], source[axis]) or count
        elif axis in plan.grown(node.inputs[0]) and count not in (1, 2):
            for dim in filter(plan.old.grows, source):
                if count == plan.old.of(dim):
                    raise doubt(node, count, dim)
    if given and repeats != [*given]:
        plan.edits.sizes[node, 1] = repeats


def _pool(plan: Plan, node: Node) -> None:
    """Find the pools that were adaptive, and that the export has given a fixed kernel."""
    source, result = plan.frozen.dims(node.inputs[0]), plan.frozen.dims(node.outputs[0])
    kernel = node.attribute("kernel_shape")
    strides = node.attribute("strides") or [1] * len(kernel)
    if any(node.attribute("pads", ())):
        return
    grown = [axis for axis in plan.grown(node.inputs[0]) if axis >= 2]
    is_square = len(kernel) > 1 and len({*kernel}) == 1  # as in AvgPool2d(7), which is meant so
    whole = [axis for axis, width in enumerate(kernel, 2) if width == source[axis]]
    rest = [axis for axis in range(2, len(source)) if axis not in whole]
    is_reduction = all(kernel[axis - 2] == strides[axis - 2] == 1 for axis in rest)
    if {*grown} & {*whole} and is_reduction and not is_square and not any(node.outputs[1:]):
        plan.edits.reductions[node] = whole
        return
    is_uneven = len({kernel[axis - 2] for axis in grown}) > 1
    for axis in grown:
        width, count = kernel[axis - 2], result[axis]
        is_tiling = count == 1 or strides[axis - 2] == width
        if is_tiling and isinstance(count, int) and count * width == source[axis]:
            is_wide = width > 2 or "pads" not in node.attributes  # torch omits them if adaptive
            if count == 1 or (count <= _MOST_BINS and (is_wide or is_uneven)):
                dim = plan.dims(node.inputs[0])[axis]
                reason = f"has a kernel of {width}, which an adaptive pool would take from {dim}"
                raise refusal(node, reason, DoubtError)


def padding(plan: Plan, node: Node) -> Sequence[int] | None:
    """Return the amounts of a Pad, unless the graph computes them from a new dim."""
    return plan.frozen_numbers(node.inputs[1]) if node.inputs[1:] else node.attribute("pads")


def padding_by_axis(plan: Plan, node: Node) -> dict[int, tuple[int, int]]:
    """Return the fixed amounts before and after each axis."""
    pads, rank = padding(plan, node) or (), len(plan.dims(node.inputs[0]))
    listed = listed_axes(plan.frozen, node) if any(node.inputs[3:]) else range(rank)
    return dict(zip((axis % rank for axis in listed or ()), zip(pads, pads[len(pads) // 2 :])))


def guard_padding(plan: Plan, node: Node) -> None:
    """Keep a Pad that may have been computed from the size to the sizes that need as much.

    Padding up to a multiple, or up to another tensor, depends on the remainder by the strides.
    """
    source, grown, pads = node.inputs[0], plan.grown(node.inputs[0]), padding(plan, node)
    if not grown or not pads:
        return
    dims, amounts = [*plan.dims(source)], padding_by_axis(plan, node)
    ends = [amounts[axis] for axis in grown if axis in amounts]
    if any(pads) and all(after <= before for before, after in ends):
        readers = plan.frozen.graph.readers(node.outputs[0])
        if not all(Trait.CHANNELS_FIRST in plan.frozen.traits(r) for r in readers):
            for axis in (axis for axis in grown if axis in amounts):
                before, after = amounts[axis]  # which may fill up to a fixed length
                if before > after + _USUAL_PADDING or is_share(before, plan.old.of(dims[axis])):
                    raise doubt(node, before, dims[axis])
        return
    for axis in grown:
        dim = dims[axis]
        assert isinstance(dim, Expr)
        for unknown in dim.symbols.intersection(plan.old.symbols):
            related = (d for d in plan.all_known() if isinstance(d, Expr) and unknown in d.symbols)
            period = lcm(*(divisor for other in related for divisor in _divisors(other)))
            dims[axis] += (unknown - plan.old.of(unknown)) % period
    if dims != [*plan.dims(source)]:
        plan.edits.guards[node] = dims
    elif not any(pads) or any(after > max(before, _USUAL_PADDING) for before, after in ends):
        raise doubt(node, max(after for _, after in ends or [(0, 0)]), dims[min(grown)])


def guard_window(plan: Plan, node: Node) -> None:
    """Do the same for uneven pads before a stride, which "same" padding gives at some sizes."""
    pads, strides = node.attribute("pads"), node.attribute("strides")
    if not pads or not strides or node.op_type == "ConvTranspose":
        return
    old, halves = plan.dims(node.inputs[0]), (pads[: len(strides)], pads[len(strides) :])
    if any(after > before for before, after in zip(*halves)):
        dims = [*old[:2]]
        dims += [dim + (dim - plan.old.of(dim)) % step for dim, step in zip(old[2:], strides)]
        if dims != [*old]:
            plan.edits.guards[node] = dims


def _divisors(dim: Dim) -> Iterator[int]:
    for atom in atoms_of(dim) if isinstance(dim, Expr) else ():
        if isinstance(atom, Apply):
            inner = [1, *(found for part in atom.arguments for found in _divisors(part))]
            divisor = atom.arguments[1] if atom.function is Function.FLOORDIV else 1
            yield lcm(*inner) * (divisor if isinstance(divisor, int) else 1)


def refuse_frozen_operands(plan: Plan, node: Node) -> None:
    """Refuse another operator that is given a number which was the size, as TopK may be."""
    frozen = plan.frozen
    grown = [product(f) for name in node.inputs for f in plan.grown(name).values()]
    names = frozen.inference.definitions.input_names(node)
    numbers = [*node.attribute("output_shape", ())]
    if numbers and grown:
        raise doubt(node, numbers[0], grown[0])
    for name, tensor in zip(names, node.inputs):
        if tensor and name not in ("axis", "axes") and tensor not in plan.values:
            numbers += frozen.numbers(tensor) or ()
    if node.op_type == "TopK":
        numbers.append(node.attribute("k", 0))
        dims = plan.dims(node.inputs[0])
        grown = [*filter(plan.old.grows, [dims[node.attribute("axis", -1)]])]
    for dim in grown:
        size = plan.old.of(dim)
        for number in numbers:
            if number == size != 1 or (
                node.op_type in ("TopK", "Trilu") and is_share(abs(number), size)
            ):
                raise doubt(node, number, dim)
