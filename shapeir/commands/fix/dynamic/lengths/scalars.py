"""Numbers in arithmetic that were the size: the count of a mean, or the width of a flat index."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import isclose, log, log2, pi, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.commands.fix.dynamic.frozen import operator_of
from shapeir.commands.fix.dynamic.lengths.plan import Factors, Number, Plan, doubt
from shapeir.dims import Dim, product
from shapeir.graph import Node
from shapeir.inference import Trait, Use, Whole

_PRODUCTS = ("MatMul", "Gemm", "Einsum")
_SUMS = ("ReduceSum", "ReduceMean", "ReduceSumSquare", "ReduceL1", *_PRODUCTS)
_COMMON = 2
"""Numbers up to this are so common that they are no sign of a size."""

MOST_ELEMENTS = 8


@dataclass(frozen=True)
class History:
    """The dynamic axes that went into the elements of a tensor, and that it may no longer have."""

    counts: frozenset[Dim] = frozenset()  # of the terms, if each element is a scaled sum
    reduced: frozenset[Dim] = frozenset()  # since the last layer with weights
    positions: frozenset[Factors] = frozenset()  # the axes on which the elements are indices


_NONE = History()


class Scalars:
    """Rewrites a number where the graph shows it to be a size, and refuses where it may be one."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._frozen = plan, plan.frozen
        self._histories: dict[str, History] = {}

    def history(self, tensor: str) -> History:
        return self._histories.get(tensor, _NONE)

    def follow(self, node: Node) -> None:
        """Record what the outputs of a node are made from."""
        frozen = self._frozen
        before = [self.history(node.inputs[slot]) for slot in frozen.data_slots(node)]
        is_plain = frozen.is_elementwise(node) or frozen.only_moves(node)
        gone = [] if is_plain else [*self._reduced_axes(node)]
        sizes = {product(factors) for factors in gone}
        grown = {*filter(self._plan.old.grows, sizes)}
        counts = frozenset[Dim]().union(*(found.counts for found in before))
        if operator_of(node) in _SUMS and (grown or node.op_type not in _PRODUCTS):
            totals = {product(map(product, gone))}
            counts = counts.union(totals, {total * count for total in totals for count in counts})
        elif not (frozen.only_moves(node) or node.op_type in ("Mul", "Div", "Cast")):
            counts = frozenset()
        has_weights = not is_plain and not grown and len(before) > 1 and not counts
        reduced = grown.union(counts, *(() if has_weights else (h.reduced for h in before)))
        positions = frozenset[Factors]().union(*(h.positions for h in before if is_plain))
        if not frozen.is_elementwise(node) and node.op_type != "Concat" and before:
            positions &= before[0].positions  # what a Gather picks is not its indices
        for name in node.outputs:
            self._histories[name] = History(counts, frozenset(reduced), positions)
        if Trait.POSITIONS in frozen.traits(node):
            found = frozenset(factors for factors in gone if product(factors) in grown)
            self._histories[node.outputs[-1]] = History(frozenset(), frozenset(reduced), found)

    def _reduced_axes(self, node: Node) -> Iterator[Factors]:
        plan, axes = self._plan, self._frozen.axes(node)
        if axes is None or not node.inputs or isinstance(axes.input(0), Whole):
            return
        is_search = Trait.POSITIONS in self._frozen.traits(node)
        for axis, dim in enumerate(plan.dims(node.inputs[0])):
            links = axes.targets(0, axis)
            if not links or (is_search and links[0].use is not Use.KEPT):
                yield plan.grown(node.inputs[0]).get(axis, (dim,))

    def plan_operands(self, node: Node) -> None:
        """Look at the small constants of an elementwise node."""
        plan, frozen = self._plan, self._frozen
        if all(plan.frozen_numbers(name) is not None for name in node.inputs):
            return  # arithmetic on the sizes that stay
        for slot, name in enumerate(node.inputs):
            dims = frozen.dims(name)
            is_fixed = name and name not in plan.values and (node, slot) not in plan.demands.tables
            if not is_fixed or not frozen.dependence.is_constant(name):
                continue
            if not isinstance(count := product(dims), int) or not 0 < count <= MOST_ELEMENTS**2:
                continue
            array = plan.constants.value(name)
            if array is None or array.dtype.kind not in "iuf" or (node.op_type, slot) == ("Pow", 1):
                continue
            if number := self._formula(node, array):
                plan.edits.numbers[node, slot] = number
            elif count <= MOST_ELEMENTS and not scales_attention(plan, node, array):
                self._refuse_sizes(node, array)

    def _formula(self, node: Node, array: NDArray[Any]) -> Number | None:
        old, operator = self._plan.old, operator_of(node)
        histories = [self.history(name) for name in node.inputs]
        options = set[Number]()
        if array.size == 1 and operator in ("Mul", "Div"):
            for count in (count for found in histories for count in found.counts):
                ratios = [(count, 1), (1, count)]
                if old.grows(count) and self._plan.dims(node.inputs[0]):
                    width = self._plan.dims(node.inputs[0])[-1]  # as a Gram matrix has
                    ratios += [(count * width, 1), (1, count * width)]
                if old.of(count) != 2:
                    ratios += [(count - 1, 1), (1, count - 1), (count, count - 1)]
                    ratios += [(count - 1, count)]
                options |= {Number(*ratio) for ratio in ratios if self._is(array, *ratio)}
        if array.size == 1 and operator in ("Div", "Mod") and not options:
            for factors in histories[0].positions:
                tails = (product(factors[start:]) for start in range(len(factors)))
                options |= {Number(d) for d in tails if old.grows(d) and self._is(array, d, 1)}
        if array.size == 1 and operator == "Mul" and any(map(self._counts_rows, node.inputs)):
            options |= {Number(dim) for dim in self._sizes(node) if self._is(array, dim, 1)}
        if array.size > 1 and operator == "Add" and array.dtype.kind == "i":
            rows = np.arange(array.size).reshape(array.shape)  # each starts after the one before
            stride = int(array.flat[1])
            is_even = stride > 1 and (array == rows * stride).all()
            fits = [dim for dim in self._sizes(node) if is_even and old.of(dim) == stride]
            if len(fits) == 1:
                return Number(fits[0], 1, rows)
            options |= {Number(dim) for dim in fits}
        if len(options) > 1 and any(old.grows(dim) for found in options for dim in found):
            raise doubt(
                node,
                f"{array.max():g}",
                max((found.numerator * found.denominator for found in options), key=old.grows),
            )
        return next((found for found in options if any(map(old.grows, found))), None)

    def _counts_rows(self, tensor: str) -> bool:
        """Return whether a tensor is 0, 1 and so on for a dim that was dynamic before."""
        span = self._frozen.value(tensor).span
        return bool(span and (span.low, span.step) == (0, 1) and not isinstance(span.high, int))

    def _is(self, array: NDArray[Any], numerator: Dim, denominator: Dim) -> bool:
        above, below = self._plan.old.of(numerator), self._plan.old.of(denominator)
        if not isinstance(above, int) or not isinstance(below, int) or above == below or not below:
            return False
        return isclose(array.item(), above / below, rel_tol=precision(array))

    def _sizes(self, node: Node) -> set[Dim]:
        """Return the sizes that a number in a node is most likely to come from."""
        plan, found = self._plan, set[Dim](self._plan.old.symbols)
        for name in node.inputs:
            own = [product(factors) for factors in plan.grown(name).values()]
            parts = [part for factors in plan.grown(name).values() for part in factors]
            indexed = [part for factors in self.history(name).positions for part in factors]
            found = found.union(own, parts, indexed, self.history(name).reduced, [product(own)])
        return {dim for dim in found if plan.old.grows(dim)}

    def _refuse_sizes(self, node: Node, array: NDArray[Any]) -> None:
        numbers = {abs(float(number)) for number in array.flat}
        if len(numbers) > 3 and np.ptp(np.diff(array.ravel())) == 0:
            return  # a ramp along a fixed axis, such as the classes
        is_summed = any(
            self._plan.old.grows(n) for name in node.inputs for n in self.history(name).counts
        )
        for dim in sorted(self._sizes(node), key=str):
            if not isinstance(size := self._plan.old.of(dim), int) or size <= _COMMON:
                continue
            forms = [*self._forms(node, dim, size)] if len(numbers) <= 2 else [size]
            if is_summed and node.op_type in ("Mul", "Div"):
                forms += [n for n in numbers if n and _is_multiple(max(n, 1 / n), size)]
            for number in sorted(numbers - {0, 0.5, 1, _COMMON}):
                pairs = ((found, form) for found in (number, 1 / number) for form in forms)
                if any(isclose(*pair, rel_tol=precision(array)) for pair in pairs):
                    raise doubt(node, f"{number:g}", dim)

    def _forms(self, node: Node, dim: Dim, size: int) -> Iterator[float]:
        """Yield the numbers that code commonly computes from a size, apart from their inverses."""
        plan, inference = self._plan, self._frozen.inference
        others = [name for name in node.inputs if name in plan.values]
        is_count = any(dim in self.history(name).counts for name in others)
        are_positions = any(
            not inference.value(name).shape.dtype.is_float
            or not inference.dependence.is_from_data(name)
            or self.history(name).positions
            for name in others
        )
        yield from (size, log(size), size / pi, size / (2 * pi))
        yield from [log2(size)] if log2(size) % 1 else ()
        if is_count:  # a percentage, or the number of pairs
            yield from (size / 100, size * (size - 1) / 2, size * (size + 1) / 2)
        if are_positions or is_count or size > MOST_ELEMENTS:
            yield size - 1
        if are_positions or is_count or (dim in plan.old.symbols and size > 2 * MOST_ELEMENTS):
            yield from (size + 1, size / 2)
            yield from [(size - 1) / 2] if size % 2 == 0 else ()
        if node.op_type not in ("Mul", "Div") or are_positions:
            return
        if is_count or (size not in plan.fixed and (sqrt(size) % 1 or not plan.old.symbols[1:])):
            yield sqrt(size)
        for dims in (plan.dims(name) for name in others):  # the elements of a row, or of all
            counts = (plan.old.of(product(dims[start:])) for start in (0, 1) if dim in dims[start:])
            yield from (count for count in counts if isinstance(count, int))


def scales_attention(plan: Plan, node: Node, array: NDArray[Any]) -> bool:
    """Return whether a number is the root of the fixed width that a product has summed over."""
    if array.size > 1 or node.op_type not in ("Mul", "Div"):
        return False
    if (maker := plan.frozen.graph.producers[node.inputs[0]]).op_type != "MatMul":
        return False
    width = plan.dims(maker.inputs[0])[-1]
    power = 2 if node.op_type == "Div" else -2
    return isinstance(width, int) and isclose(width ** (1 / power), array.item(), rel_tol=1e-6)


def _is_multiple(number: float, size: int) -> bool:
    return number < 1e7 and isclose(number / size, round(number / size), rel_tol=1e-6)


def precision(array: NDArray[Any]) -> float:
    return 1e-3 if array.dtype == np.float16 else 3e-7
