"""What the checks ask about the values of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, isnan

from shapeir.plugin import (
    Context,
    Culprit,
    DType,
    Interval,
    Node,
    Trait,
    Witness,
    Witnesses,
    value_ranges,
)

FLOAT16_MAX = 65504.0
BIAS_SLOTS = {
    ("", "Attention"): 3,
    ("com.microsoft", "Attention"): 5,
    ("com.microsoft", "MultiHeadAttention"): 5,
}
"""The input of each fused attention that is added to its scores."""

_DOMAINS = ("", "com.microsoft")
_IGNORE_MINUS_INF = ("Softmax", "LogSoftmax", "ReduceMax", "ReduceLogSumExp", "MaxPool")


def overflows(number: float) -> bool:
    """Return whether a number is infinite once it is rounded to float16."""
    return abs(number) >= 65520


def vanishes(number: float) -> bool:
    """Return whether a number is 0 once it is rounded to float16."""
    return abs(number) <= 2.0**-25


class Model:
    """The graph with its ranges and witnesses."""

    def __init__(self, context: Context) -> None:
        self._analyses = context.analyses
        self.graph, self.inference = context.graph, context.inference
        self.witnesses = Witnesses(context.analyses)
        self.copies = self.witnesses.copies
        self._harmful: set[tuple[str, Interval, bool]] = set()

    def nodes(self, *op_types: str) -> list[Node]:
        """Return the operators of these types that may run, or all that may."""
        return [node for node in self.graph.operators(*op_types) if self._runs(node)]

    def _runs(self, node: Node) -> bool:
        is_whole = node.inputs and node.outputs and node.shapes and not node.bodies
        return bool(is_whole) and node.domain in _DOMAINS and self.inference.runs(node)

    @cached_property
    def narrowings(self) -> list[Node]:
        """The casts from another type to float16."""
        return [node for node in self.nodes() if self.narrows(node)]

    def is_cast(self, node: Node) -> bool:
        return Trait.CASTS in self.inference.traits(node)

    def narrows(self, node: Node) -> bool:
        is_cast = self.is_cast(node)
        return is_cast and self.is_float16(node.outputs[0]) and not self.is_float16(node.inputs[0])

    @cached_property
    def has_float16(self) -> bool:
        """Whether an input, a weight or the result of a cast is float16."""
        kinds = (*self.graph.declared.values(), *self.graph.stored.values())
        if any(getattr(kind, "dtype", None) is DType.FLOAT16 for kind in kinds):
            return True
        casts = {node.operation: node for node in self.graph.operators("Cast")}
        return any(node.attribute("to") == DType.FLOAT16 for node in casts.values())

    @cached_property
    def stated_inputs(self) -> dict[str, None]:
        """The inputs whose whole range is in use: it was given, or is that of a small integer."""
        dtypes = {node.outputs[0]: self.copies.dtype(node.outputs[0]) for node in self.graph.inputs}
        small = (name for name, dtype in dtypes.items() if dtype.is_integer and dtype.bits <= 16)
        return dict.fromkeys((*self.inference.sizes.value_ranges, *small))

    def witnesses_in_full_range(self, tensor: str) -> Sequence[Witness]:
        """Return the numbers that a tensor reaches, if float16 inputs hold all that they can."""
        inputs = self.inference.dependence.inputs(tensor)
        witnesses = self._in_full_range if any(map(self.is_float16, inputs)) else self.witnesses
        return witnesses.of(tensor)

    @cached_property
    def _in_full_range(self) -> Witnesses:
        sizes = self.inference.sizes
        inputs = filter(self.is_float16, (node.outputs[0] for node in self.graph.inputs))
        ranges = {**dict.fromkeys(inputs, (-FLOAT16_MAX, FLOAT16_MAX)), **sizes.value_ranges}
        return Witnesses(self._analyses.at(replace(sizes, value_ranges=ranges)))

    def blame(self, node: Node, tensor: str) -> list[Culprit]:
        """Return the node that holds the values of a tensor, and the operand that takes them."""
        slots = [slot for slot, name in enumerate(node.inputs) if name == tensor]
        operands = (Culprit(node.key, operand=slot) for slot in slots)
        return [Culprit(self.copies.maker(tensor).key), *operands]

    def is_float16(self, tensor: str) -> bool:
        return self.copies.dtype(tensor) is DType.FLOAT16

    def range(self, tensor: str) -> Interval:
        return self._analyses.get(value_ranges).of(tensor)

    def reach(self, tensor: str) -> float:
        """Return the greatest magnitude that a tensor may hold."""
        values = self.range(tensor)
        return max(abs(values.least), abs(values.most))

    def is_harmful(self, witness: Witness, as_divisor: bool = False) -> bool:
        """Return whether an inf or a NaN gets to an output, before anything replaces it.

        With `as_divisor`, it is also harmful if a division by it gives 0.
        """
        if not self.witnesses.runs(witness.node.body, witness):
            return False
        first = (witness.tensor, Interval.of(witness.number), as_divisor)
        pending, came_from = [first], {first: first}
        while pending:
            state = pending.pop()
            tensor, values, _ = state
            readers = [*self.copies.readers(tensor)]
            if state in self._harmful or any(
                not node.is_operator or (as_divisor and _divides(node, slot))
                for node, slot in readers
            ):
                while state not in self._harmful:  # so that the next layer need not look again
                    self._harmful.add(state)
                    state = came_from[state]
                return True
            for node, slot in readers:
                for output, found in self._spread(node, slot, values, witness):
                    if (after := (output, found, as_divisor)) not in came_from:
                        came_from[after] = state
                        pending.append(after)
        return False

    def _spread(
        self, node: Node, slot: int, values: Interval, witness: Witness
    ) -> Iterator[tuple[str, Interval]]:
        """Yield each output of a node that is not finite if an input is not."""
        is_mask = node.op_type in _IGNORE_MINUS_INF
        is_mask |= BIAS_SLOTS.get((node.domain, node.op_type)) == slot
        if node.bodies or (is_mask and values == Interval.of(-inf)):
            return
        if node.op_type == "Where" and slot and not self._picks(node, slot, witness):
            return
        for output, found in zip(
            node.outputs, self.witnesses.image(node, [node.inputs[slot]], values)
        ):
            if output and not found.is_finite:
                yield output, found.within(inf, -inf)

    def _picks(self, where: Node, slot: int, witness: Witness) -> bool:
        """Return whether a Where takes one of its sides where a witness holds."""
        condition, tensor = where.inputs[0], where.inputs[slot]
        if not self.witnesses.may_guard(condition, tensor):
            if self.inference.dependence.is_from_data(condition):
                return True
        elif isnan(witness.number) and any(
            step.tensor == tensor for found in self.witnesses.of(condition) for step in found.path()
        ):
            return False  # it tests the result itself
        return self.witnesses.decides(condition, witness) == (slot == 1)


def _divides(node: Node, slot: int) -> bool:
    return (node.op_type, slot) in (("Div", 1), ("Reciprocal", 0), ("Pow", 0))
