"""Finding the nodes whose range is one value, although they read data."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import isclose

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges.operators import Operators
from shapeir.analysis.ranges.sources import of_numbers
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import Trait, Use, Whole
from shapeir.inference.intervals import UNBOUNDED, Interval, hull
from shapeir.inference.rounding import any_of_type
from shapeir.inference.schemas import newest_opsets
from shapeir.tensor import DType

_PROBES = (Interval(-3, -3), Interval(2, 2), Interval(3, 3))
_ZERO = Interval(0, 0)


def single_values(analyses: Analyses) -> Mapping[Node, float]:
    """Return the one value of each such node. A norm that gives only its bias has the value 0.

    Unlike `value_ranges`, this holds for any weights, so it reads none and stops at each layer.
    """
    return _Search(analyses.inference).run()


def combined_sizes(inference: Inference, node: Node, slot: int) -> list[object]:
    """Return the sizes of the axes of an input along which a node combines elements."""
    axes, shape = inference.axes(node), inference.value(node.inputs[slot]).shape
    if axes is None or isinstance(axes.input(slot), Whole):
        return []
    return [
        size
        for axis, size in enumerate(shape)
        if not any(link.use is Use.KEPT for link in axes.targets(slot, axis))
    ]


class _Search:
    """One walk, in which equal nodes with equal ranges are judged once."""

    def __init__(self, inference: Inference) -> None:
        self._inference, self._operators = inference, Operators(inference)
        fills = inference.graph.operators("ConstantOfShape")  # which stand for unknown weights
        self._bounded = {name: UNBOUNDED for node in fills for name in node.outputs}
        self._elementwise: dict[Hashable, Interval | None] = {}
        self._originals: dict[str, str] = {}  # of each tensor that equals an earlier one

    def run(self) -> Mapping[Node, float]:
        inference, bounded, originals = self._inference, self._bounded, self._originals
        is_from_data = inference.dependence.is_from_data
        value, bound = inference.values.get, bounded.get
        judged: dict[Hashable, tuple[Interval | None, bool]] = {}
        found: dict[Node, float] = {}
        for node in inference.graph.operators():
            inputs = node.inputs
            if not inputs or node.bodies or not node.outputs or not is_from_data(node.outputs[0]):
                continue
            if len(inputs) == 2:  # spelt out, as this runs for every node
                a, b = inputs
                is_paired = originals.get(a, a) == originals.get(b, b)
                key: Hashable = (node.operation, is_paired, value(a), value(b), bound(a), bound(b))
            else:
                is_paired = False
                key = (node.operation, *map(value, inputs), *map(bound, inputs))
            if (verdict := judged.get(key)) is None:
                verdict = judged[key] = self._range(node, is_paired), self._changes_nothing(node)
            interval, changes_nothing = verdict
            if changes_nothing:
                originals[node.outputs[0]] = originals.get(inputs[0], inputs[0])
            if interval is None:
                continue
            if interval.number is None:
                bounded[node.outputs[0]] = interval
            elif inference.runs(node):
                found[node] = interval.number
        return found | dict.fromkeys(self._cancelling_products(), 1)

    def _cancelling_products(self) -> Iterator[Node]:
        """Yield each product of a tensor with its own reciprocal."""
        inference, originals = self._inference, self._originals
        for quotient in inference.graph.operators("Reciprocal", "Div"):
            *numerators, divisor = quotient.inputs or [""]
            if any(self._operand(name).number != 1 for name in numerators):
                continue
            for inverse in quotient.outputs:
                if not self._operators.dtype(inverse).is_float:
                    continue  # a division of integers is rounded
                for node, slot in inference.control.uses(inverse):
                    if node.op_type == "Mul" and len(node.inputs) == 2 and inference.runs(node):
                        factor = node.inputs[1 - slot]
                        if originals.get(factor, factor) == originals.get(divisor, divisor):
                            yield node

    def _range(self, node: Node, is_paired: bool) -> Interval | None:
        """Return the range of the first output, if that tells anything."""
        inference, traits = self._inference, self._inference.traits(node)
        is_folded = inference.value(node.outputs[0]).elements is not None
        if not node.inputs or is_folded or Trait.SEARCH in traits:
            return None
        if Trait.ELEMENTWISE in traits:
            operands = tuple(self._operand(name) if name else None for name in node.inputs)
            ends = (node.inputs[0], node.outputs[0])
            key = (node.operation, is_paired, operands, *map(self._operators.dtype, ends))
            if key not in self._elementwise:
                self._elementwise[key] = self._of_elementwise(node, operands, is_paired)
            return self._elementwise[key]
        if Trait.COPIES in traits or Trait.VIEW in traits:
            if self._bounded.keys().isdisjoint(node.inputs):
                return None
            return self._apply(node, [self._bounded.get(name, UNBOUNDED) for name in node.inputs])
        if len(node.inputs) == 1:
            return self._apply(node, [self._operand(node.inputs[0])])
        if not self._works_on_one_element(node):
            return None
        others = [UNBOUNDED] * len(node.inputs)
        if len(others) == 3 and inference.dependence.is_constant(node.inputs[2]):
            others[2] = _ZERO  # a bias
        return self._apply(node, others)

    def _of_elementwise(
        self, node: Node, operands: Sequence[Interval | None], is_paired: bool
    ) -> Interval | None:
        is_test = self._operators.dtype(node.outputs[0]) is DType.BOOL
        if is_test and (is_paired or len(operands) == 1 or not hull(operands).is_finite):
            return None  # it looks for NaN or inf, which ranges take the data not to hold
        if is_paired:
            probed = hull(self._apply(node, [probe, probe]) or UNBOUNDED for probe in _PROBES)
            if probed.number is not None:
                return probed
        return self._apply(node, operands)

    def _operand(self, tensor: str) -> Interval:
        value = self._inference.value(tensor)
        if tensor in self._bounded:
            return self._bounded[tensor]
        numbers = of_numbers(value)
        is_filled = numbers and numbers.number is not None and len(value.elements or ()) > 1
        return numbers if numbers and not is_filled else any_of_type(value.shape.dtype)

    def _apply(self, node: Node, inputs: Sequence[Interval | None]) -> Interval | None:
        """Return the range of the first output if it has a bound, and rests on the inputs."""
        if (node.opset or 0) > newest_opsets().get(node.domain, node.opset or 0):
            return None  # its attributes may mean something else
        ranges = dict(zip(node.inputs, inputs))
        operands = [ranges[name] if name else None for name in self._operators.needs(node)]
        if not operands and not self._works_on_one_element(node):
            return None
        found = self._operators.apply(node, operands)[0]
        return None if found.finite == UNBOUNDED else found

    def _works_on_one_element(self, node: Node) -> bool:
        definitions = self._inference.definitions
        shape = definitions.value(node.inputs[0]).shape
        if not shape.has_rank or 1 not in shape.dims or definitions.only_broadcasts(node):
            return False  # which spares the axes
        return {*combined_sizes(self._inference, node, 0)} == {1}

    def _changes_nothing(self, node: Node) -> bool:
        """Return whether a node gives its first input back, as a mean of one element does."""
        inference = self._inference
        source = inference.value(node.inputs[0]).shape if node.inputs else None
        if source != inference.value(node.outputs[0]).shape:
            return False
        if Trait.VIEW in inference.traits(node):
            return True
        if not self._works_on_one_element(node) or len(self._operators.needs(node)) != 1:
            return False
        probe = _PROBES[0]
        found = self._apply(node, [probe] * len(node.inputs)) or UNBOUNDED
        return all(isclose(end, probe.low, rel_tol=1e-3) for end in (found.low, found.high))
