"""Going back from an axis that must grow to its sources: inputs, size operands and constants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths.plan import (
    Factors,
    Operand,
    Plan,
    Wanted,
    lacks,
    refusal,
)
from shapeir.commands.fix.dynamic.lengths.views import regrouped
from shapeir.dims import Dim, product, total
from shapeir.graph import Node
from shapeir.inference import Trait, Use
from shapeir.inference.axes import Link

_MAKERS = ("Expand", "Tile", "ConstantOfShape", "Resize", "Slice")
"""An operand of these gives the size of an axis, and `operands` can write it anew."""

_Step = tuple[Operand, Wanted]


class InFunctionError(Exception):
    """A dynamic axis enters or leaves a function."""


def pull(plan: Plan, node: Node, slot: int, wanted: Wanted) -> None:
    """Have some axes of an operand grow from the next pass on."""
    pending: list[_Step] = [((node, slot), wanted)]
    while pending:
        operand, wanted = pending.pop()
        tensor = operand[0].inputs[operand[1]]
        grown = {**plan.grown(tensor), **plan.demands.inputs.get(tensor, {})}
        grown |= plan.demands.tables.get(operand, {})
        wanted = {
            axis: factors for axis, factors in wanted.items() if lacks(grown.get(axis, ()), factors)
        }
        if wanted and (key := (operand, *wanted.items())) not in plan.pulled:
            plan.pulled.add(key)
            pending += _step(plan, operand, tensor, wanted)


def question_new_axes(plan: Plan, node: Node) -> None:
    """Give two readings to an axis that a constant brings in, if it has the size of a length."""
    frozen, axes = plan.frozen, plan.frozen.axes(node)
    lengths = {plan.old.of(dim): dim for dim in plan.old.symbols}
    for axis, size in enumerate(plan.dims(node.outputs[0]) if axes else ()):
        links = axes.sources(0, axis) if axes else ()
        sizes = {link: plan.dims(node.inputs[link.input])[link.axis] for link in links}
        fixed = [link for link in links if node.inputs[link.input] not in plan.values]
        fixed = [link for link in fixed if not _is_data(plan, node, link.input)]
        is_new = all(sizes[link] == 1 for link in links if link not in fixed)
        found: list[tuple[Link | None, Dim]] = [(None, size)] if is_new and not fixed else []
        if (is_new and not plan.old.grows(size)) or (axes and {*links} & {*axes.joined}):
            found += [(link, sizes[link]) for link in fixed]
        for link, number in found:
            is_decided = link and link.axis in plan.demands.tables.get((node, link.input), {})
            if number not in lengths or number in (1, 2, 3) or is_decided:
                continue
            question = (
                f"makes an axis of {number} in {[*frozen.dims(node.outputs[0])]}, which may follow "
                f"{lengths[number]} or be a coincidence"
            )
            if not plan.choose(node, question, (False, True)):
                continue
            if link:
                pull(plan, node, link.input, {link.axis: (lengths[number],)})
            else:
                plan.demands.results.setdefault(node, {}).setdefault(axis, (lengths[number],))


def _step(plan: Plan, operand: Operand, tensor: str, wanted: Wanted) -> Sequence[_Step]:
    frozen, demands = plan.frozen, plan.demands
    node = frozen.graph.producers[tensor]
    if node in frozen.graph.inputs:
        demands.inputs[tensor] = {**demands.inputs.get(tensor, {}), **wanted}
        return ()
    if node.is_function_call:
        raise InFunctionError
    if (owner := node.owner) and not node.is_operator:
        ways = [way for way in frozen.inference.control.into(tensor) if way.source in owner.inputs]
        for way in ways:
            moved = ((way.axis_in_source(axis), factors) for axis, factors in wanted.items())
            needed = {axis: factors for axis, factors in moved if axis is not None}
            return [((owner, owner.inputs.index(way.source)), needed)]
    try:
        return [*_sources(plan, node, tensor, wanted)]
    except RepairError:
        if plan.grown(tensor) or not frozen.dependence.is_constant(tensor):
            raise
    demands.tables[operand] = {**demands.tables.get(operand, {}), **wanted}
    return ()


def _sources(plan: Plan, node: Node, tensor: str, wanted: Wanted) -> Iterator[_Step]:
    frozen = plan.frozen
    if frozen.is_view(node) and frozen.axes(node):
        whole = {**plan.grown(tensor), **wanted}
        yield (node, 0), _before_view(plan, node, whole)
        return
    axes = frozen.axes(node) if node.is_operator else None
    by_slot: dict[int, dict[int, Factors]] = {}
    for axis, factors in wanted.items():
        size = frozen.dims(tensor)[axis]
        links = axes.sources(node.outputs.index(tensor), axis) if axes else ()
        found = [*_along(plan, node, links, factors, size)]
        if not found and operator_of(node) in _MAKERS:
            results = plan.demands.results.setdefault(node, {})
            if lacks(results.get(axis, ()), factors):
                results[axis] = factors
        elif not found or _are_weights(plan, node, [link for link, _ in found]):
            reason = f"gives {size} on axis {axis}, where a later node needs {product(factors)}"
            raise refusal(node, reason)
        for link, needed in found:
            by_slot.setdefault(link.input, {})[link.axis] = needed
    yield from (((node, slot), needed) for slot, needed in by_slot.items())


def _before_view(plan: Plan, node: Node, wanted: Wanted) -> Wanted:
    axes = plan.frozen.axes(node)
    links = {axis: axes.sources(0, axis) if axes else () for axis in wanted}
    if all(links.values()):
        return {links[axis][0].axis: factors for axis, factors in wanted.items()}
    return regrouped(plan, node, node.outputs[0], wanted, node.inputs[0])


def _along(
    plan: Plan, node: Node, links: Sequence[Link], factors: Factors, size: Dim
) -> Iterator[tuple[Link, Factors]]:
    """Yield the axes of the inputs that must grow for one axis of an output."""
    frozen, dim = plan.frozen, product(factors)
    sizes = {link: frozen.dims(node.inputs[link.input])[link.axis] for link in links}
    if same := [link for link in links if sizes[link] == size]:
        if operator_of(node) != "Slice" or _is_data(plan, node, 0) or same[0].use is Use.KEPT:
            yield from ((link, factors) for link in same)
        return
    if operator_of(node) in _MAKERS and not (node.op_type == "Slice" and _is_data(plan, node, 0)):
        if node.op_type == "Tile" and plan.known(sizes[links[0]], dim):
            yield links[0], plan.factors(plan.known(sizes[links[0]], dim)[0])
        return
    known = {link: plan.known(old, dim) for link, old in sizes.items() if old != 1}
    is_shifted = all(link.use is Use.SHIFTED and link.step == 1 for link in links)
    if len(links) == 1 and is_shifted and not known.get(links[0]):
        yield links[0], (dim + sizes[links[0]] - size,)
        return
    # The rule of the node, in the next pass, shows whether these give the size.
    parts = {link: found[0] for link, found in known.items() if found}
    if links[1:] and is_shifted and total(parts.get(k, sizes[k]) for k in links) != dim:
        parts = _one_part(plan, sizes, dim)
    yield from ((link, plan.factors(part)) for link, part in parts.items())


def _one_part(plan: Plan, sizes: dict[Link, Dim], dim: Dim) -> dict[Link, Dim]:
    """Return the one piece of a Concat that grows, as in a mask with a 1 put before it."""
    whole = total(sizes.values())
    rests = {link: dim - (whole - size) for link, size in sizes.items() if size != 1}
    known = {link: rest for link, rest in rests.items() if rest in plan.known(sizes[link], dim)}
    return next((found for found in (known, rests) if len(found) == 1), {})


def _is_data(plan: Plan, node: Node, slot: int) -> bool:
    return plan.frozen.dependence.is_from_data(node.inputs[slot])


def _are_weights(plan: Plan, node: Node, links: Sequence[Link]) -> bool:
    """Return whether an axis of a result comes from parameters alone, as a layer's width does."""
    frozen = plan.frozen
    if not frozen.dependence.is_from_data(node.outputs[0]) or frozen.is_elementwise(node):
        return False
    if any(_is_data(plan, node, link.input) or link.use is Use.INDEXED for link in links):
        return False
    slots, tables = [link.input for link in links], plan.demands.tables
    if all(plan.grown(node.inputs[slot]) or (node, slot) in tables for slot in slots):
        return False  # a table over pairs of positions
    return Trait.COPIES not in frozen.traits(node) or not _is_data(plan, node, 0)
