"""The axes that line up in one node, of which all must grow if one does."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from shapeir.analysis.axes import indexed_axes
from shapeir.commands.fix.dynamic.lengths.demands import pull
from shapeir.commands.fix.dynamic.lengths.plan import Factors, Plan, Wanted, lacks, refusal
from shapeir.dims import Dim, Symbol, eq, product, symbols_of
from shapeir.dims.expr import size as formula_size
from shapeir.graph import Node
from shapeir.inference import Trait, Use, Whole


class SameLengthError(Exception):
    """Two of the new dims meet, and are one."""

    def __init__(self, *names: str) -> None:
        self.names = names


def line_up(plan: Plan, node: Node) -> list[dict[int, Factors]]:
    """Return the axes of each operand that grow. Those that meet such an axis must do so."""
    frozen = plan.frozen
    grown = [
        {**plan.grown(name), **plan.demands.tables.get((node, slot), {})}
        for slot, name in enumerate(node.inputs)
    ]
    axes = frozen.axes(node) if node.inputs[1:] else None
    groups: dict[Hashable, list[tuple[int, int]]] = {}
    for slot, term in enumerate(axes.inputs if axes else ()):
        for index, axis in enumerate(() if isinstance(term, Whole) else term):
            size = frozen.dims(node.inputs[slot])[index]
            is_sized = size != 1 or index in grown[slot]
            if axis.label is not None and axis.use is not Use.SHIFTED and is_sized:
                groups.setdefault((axis.label, size), []).append((slot, index))
    missing: dict[int, dict[int, Factors]] = {}
    pairs: list[tuple[Dim, Dim]] = []
    for members in groups.values():
        found = [grown[slot][index] for slot, index in members if index in grown[slot]]
        if not found:
            continue
        factors = min(found, key=_preference)
        for slot, index in members:
            if lacks(own := grown[slot].get(index, ()), factors):
                _refuse_weights(plan, node, slot, index, product(factors))
                missing.setdefault(slot, {})[index] = factors
            if own:
                pairs.append((product(factors), product(own)))
            grown[slot][index] = factors
    for slot, wanted in missing.items():
        pull(plan, node, slot, wanted)
    for pair in pairs:
        _require_equal(plan, node, *pair)
    return grown


def _require_equal(plan: Plan, node: Node, a: Dim, b: Dim) -> None:
    if a != b and isinstance(a, Symbol) and isinstance(b, Symbol):
        raise SameLengthError(a.name, b.name)
    if a != b and not plan.old.leaves_room(eq(a, b)):
        raise refusal(node, f"needs {a} to equal {b}, which holds near the old size only")


def _refuse_weights(plan: Plan, node: Node, slot: int, axis: int, dim: Dim) -> None:
    frozen, name = plan.frozen, node.inputs[slot]
    if frozen.dependence.is_from_data(name) or frozen.is_elementwise(node):
        return
    axes, traits = frozen.axes(node), frozen.traits(node)
    is_summed = axes and not axes.targets(slot, axis) and len(node.inputs) < 4
    is_stored = frozen.value(name).shape.dtype.is_float
    if Trait.CHANNELS_FIRST in traits or (
        is_summed and is_stored and not any(indexed_axes(plan.frozen.axes(node)))
    ):
        raise refusal(node, f"has the weights '{name}' for one size of {dim}")


def pull_others(plan: Plan, node: Node, grown: Sequence[Wanted]) -> None:
    """Have the other data grow where an operator does not say which of its axes line up."""
    frozen, axes = plan.frozen, plan.frozen.axes(node)
    by_size = {plan.old.of(product(f)): f for wanted in grown for f in wanted.values()}
    for slot, name in enumerate(node.inputs):
        is_data = name and frozen.dependence.is_from_data(name)
        if is_data and not grown[slot] and not (axes and axes.input(slot) != Whole.DATA):
            dims = enumerate(frozen.dims(name))
            pull(plan, node, slot, {at: by_size[d] for at, d in dims if d in by_size})


def _preference(factors: Factors) -> tuple[int, ...]:
    """Order equal sizes: first the one that follows the most dims, and then the simplest."""
    return -len(symbols_of(*factors)), formula_size(product(factors)), -len(factors)
