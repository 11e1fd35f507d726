"""Which nodes need float32, and why."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property

from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import value_ranges
from shapeir.commands.verify.fills import Masks
from shapeir.commands.verify.floats import Floats
from shapeir.commands.verify.magnitude import EXACT_UP_TO, LARGE, LEAST_NORMAL, MARGIN
from shapeir.dims import symbols_of
from shapeir.graph import Node
from shapeir.graph.tensors import TensorUse
from shapeir.inference import Trait


class Reason(StrEnum):
    """The values complete "these nodes stay in float32 because"."""

    LARGE = "their values are too large for float16, or nearly"
    SMALL = "their values are too small for float16, or nearly"
    EPSILON = "an epsilon would become 0"
    MASK = "they hold a very low value that must not change"
    EXACT = "they compute positions, sizes or angles, which must not be rounded"
    SUM = "they add up along a dynamic axis or in a loop, so the sum has no limit"
    CRASH = "onnxruntime crashes on such a float16 Transpose before a MatMul"
    KERNEL = "onnxruntime cannot run them in float16"
    NOT_RUN = "no run reached them"
    WARNING = "other data could make them overflow, as in the squares of a norm"
    ERROR = "the outputs were too far off with them in float16"
    GIVEN = "the model has them so, and is right as it is"


_VANISHES = 2.0**-22
"""A constant below this changes by more than a tenth in float16."""

_LARGEST_ROUNDED = 16
"""An angle or a coordinate above this is off by 0.01 or more in float16."""

_ADDS = frozenset({"Add", "Sum", "Sub", "Max", "Clip", "Where"})
_SUMS = frozenset({"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"})
_PRODUCTS = frozenset({"MatMul", "Gemm", "Einsum"})
_SQUARES_INSIDE = frozenset({"ReduceL2", "LpNormalization", "MeanVarianceNormalization", "LRN"})

_STEEP_AT_ZERO = {"Div": 1, "Reciprocal": 0, "Log": 0}
"""The operand of which even the smallest element matters."""

_STEPS = ("Floor", "Ceil", "Round", "Mod", "Range", "OneHot", "Sin", "Cos", "Tan")
_COORDINATES = ("Resize", "Upsample", "GridSample", "RoiAlign", "MaxRoiPool")
"""Their operands after the first say where to read."""


def needs_float32(floats: Floats, masks: Masks) -> dict[Node, Reason]:
    """Return the nodes that make or read a tensor which float16 cannot hold, and a few more."""
    needs = _Needs(floats, masks)
    found: dict[Node, Reason] = {}
    for reason, nodes in (
        (Reason.MASK, floats.around(masks.kept)),
        (Reason.LARGE, floats.around(needs.large())),
        (Reason.LARGE, needs.squaring()),
        (Reason.EPSILON, floats.around(needs.guarded())),
        (Reason.SMALL, floats.around(needs.small())),
        (Reason.EXACT, floats.around(needs.counts())),
        (Reason.EXACT, needs.exact()),
        (Reason.SUM, floats.around(needs.open_sums())),
        (Reason.CRASH, needs.crashing_transposes()),
    ):
        for node in nodes:
            found.setdefault(node, reason)
    return found


class _Needs:
    def __init__(self, floats: Floats, masks: Masks) -> None:
        self._floats, self._masks, self._inference = floats, masks, floats.inference
        self._ranges = Analyses.of(floats.inference).get(value_ranges)

    def large(self) -> Iterator[str]:
        floats = self._floats
        return (n for n in floats if floats[n].largest > LARGE and n not in self._masks.harmless)

    def squaring(self) -> Iterator[Node]:
        """Yield the nodes whose result is small, though a sum of squares inside them is not."""
        floats = self._floats
        for node in floats.nodes:
            if node.op_type in _SQUARES_INSIDE:
                tensors = (*floats.operands(node), *floats.results(node))
                if any((MARGIN * floats[name].largest) ** 2 > LARGE for name in tensors):
                    yield node

    def small(self) -> Iterator[str]:
        """Yield the tensors that are small as a whole, and the divisors with a small element."""
        floats = self._floats
        for name in floats:
            if floats[name].typical < 2 * LEAST_NORMAL and not self._is_negligible(name):
                yield name
        divisors = (
            name
            for node in floats.nodes
            if node.op_type in _STEEP_AT_ZERO
            for name in floats.operands(node, [_STEEP_AT_ZERO[node.op_type]])
        )
        yield from floats.before(divisors, self._has_small_elements)

    def guarded(self) -> list[str]:
        """Return the tensors that may be as small as an epsilon which vanishes."""
        floats = self._floats
        tiny = [n for n in floats if floats[n].size == 1 and floats[n].least < _VANISHES]
        epsilons = filter(self._inference.dependence.is_constant, tiny)
        adders = (use.node for name in epsilons for use in floats.uses(name))
        sums = [name for node in adders if node.op_type in _ADDS for name in floats.results(node)]
        return floats.after(sums, self._keeps_extreme)

    def counts(self) -> list[str]:
        """Return the whole numbers that may outgrow float16, and what is made of them alone."""
        floats, dependence = self._floats, self._inference.dependence
        starts = [name for name in floats if floats[name].loses_integers or self._is_count(name)]
        found = {*starts} - self._masks.harmless
        for node in floats.nodes:
            operands = floats.operands(node)
            data = (name for name in operands if dependence.is_from_data(name))
            if (
                not found.isdisjoint(operands)
                and found.issuperset(data)
                and not self._is_layer(node)
            ):
                found.update(filter(self._may_be_large, floats.results(node)))
        return [name for name in floats if name in found]

    def exact(self) -> Iterator[Node]:
        """Yield the nodes whose result jumps if an operand is rounded, and what leads to those."""
        floats, starts = self._floats, []
        for node in floats.nodes:
            if operands := [*filter(self._is_worth_keeping, self._sensitive_operands(node))]:
                starts += operands
                yield node
        makers = (floats.graph.producers[n] for n in floats.before(starts, self._is_worth_keeping))
        yield from (node for node in makers if node.is_operator)

    def open_sums(self) -> list[str]:
        """Return the sums of any number of terms, and what is as large as they are."""
        floats = self._floats
        sums = (node for node in floats.nodes if self._is_open_sum(node) or self._accumulates(node))
        starts = (name for node in sums for name in floats.results(node))
        return floats.after(starts, self._keeps_extreme)

    def crashing_transposes(self) -> Iterator[Node]:
        """onnxruntime 1.32 cannot load a float16 Transpose of axis 0 before a MatMul."""
        for node in self._floats.graph.operators("Transpose"):
            rank = len(self._inference.axis_flow.dims(node.inputs[0]) or ())
            order = node.attribute("perm") or range(rank)[::-1]
            readers = (use.node.op_type for use in self._floats.uses(node.outputs[0]))
            if len(order) > 2 and order[0] and any(kind.endswith("MatMul") for kind in readers):
                yield node

    def _is_open_sum(self, node: Node) -> bool:
        """Return whether a node adds up along a dynamic axis."""
        if node.op_type not in (*_SUMS, *_PRODUCTS, "CumSum"):
            return False
        shapes = [
            self._inference.final_shape(name) for name in (*node.inputs[:2], *node.outputs) if name
        ]
        if not all(shape.has_rank for shape in shapes):
            return False
        if node.op_type == "CumSum":
            axis = self._floats.graph.small_constant(node.inputs[1])
            dims = shapes[0].dims if axis is None else [shapes[0].dims[axis.item()]]
            return bool(symbols_of(*dims))
        *operands, result = shapes
        if not any(symbols_of(*shape) - symbols_of(*result) for shape in operands):
            return False
        return node.op_type in _SUMS or not self._is_average(node)

    def _is_average(self, product: Node) -> bool:
        """Return whether one operand comes from a Softmax, as in attention."""
        floats, producers = self._floats, self._floats.graph.producers
        operands = floats.operands(product)
        plain = floats.before(operands, lambda name: self._is_plain(producers[name]))
        operands += (name for tensor in plain for name in floats.operands(producers[tensor]))
        return any(producers[name].op_type == "Softmax" for name in operands)

    def _accumulates(self, node: Node) -> bool:
        """Return whether a node adds to its own result of an earlier trip."""
        floats = self._floats
        if node.op_type not in _ADDS or not node.body.owner:
            return False
        later = floats.after(floats.results(node), self._keeps_term)
        return not {*later}.isdisjoint(floats.operands(node))

    def _keeps_term(self, use: TensorUse) -> bool:
        node = use.node
        if not node.is_operator:
            return False
        moves = self._inference.traits(node) & (Trait.COPIES | Trait.VIEW | Trait.CASTS)
        return bool(moves) or node.op_type in _ADDS

    def _is_plain(self, node: Node) -> bool:
        """Return whether a node only copies elements, or treats each one alone."""
        plain = Trait.ELEMENTWISE | Trait.COPIES | Trait.VIEW
        return node.is_operator and bool(self._inference.traits(node) & plain)

    def _is_layer(self, node: Node) -> bool:
        """Return whether a node multiplies by a matrix of weights, which makes features."""
        macs = self._inference.rules.macs(node.domain, node.op_type, node.opset or 1)
        return bool(macs) and not self._learned.isdisjoint(self._floats.operands(node))

    def _is_negligible(self, tensor: str) -> bool:
        """Return whether a small constant is an offset, such as a bias, of far larger results."""
        floats = self._floats
        if not self._inference.dependence.is_constant(tensor):
            return False
        for node, slot in floats.uses(tensor):
            is_offset = node.op_type in _ADDS or slot >= 2
            if not is_offset or any(floats[n].typical < 0.01 for n in floats.results(node)):
                return False
        return True

    def _has_small_elements(self, tensor: str) -> bool:
        magnitude = self._floats[tensor]
        return magnitude.low == 0 and magnitude.least < LEAST_NORMAL

    def _keeps_extreme(self, use: TensorUse) -> bool:
        """Return whether a node only transforms a guarded value, and does not yet apply it."""
        node, dependence = use.node, self._inference.dependence
        if not node.is_operator or node.op_type == "Log":
            return False
        others = (name for slot, name in enumerate(node.inputs) if name and slot != use.slot)
        return self._is_plain(node) and all(map(dependence.is_from_sizes, others))

    def _is_count(self, tensor: str) -> bool:
        """Return whether a tensor was cast from integers that may be large. A mask was not."""
        node = self._floats.graph.producers[tensor]
        if not node.is_operator or Trait.CASTS not in self._inference.traits(node):
            return False
        if not self._inference.value(node.inputs[0]).shape.dtype.is_integer:
            return False
        inputs = self._inference.dependence.inputs(tensor)
        is_mask = bool(inputs) and all("mask" in name.lower() for name in inputs)
        return self._may_be_large(tensor) and not (is_mask and self._floats[tensor].largest <= 1)

    def _may_be_large(self, tensor: str) -> bool:
        if self._inference.dependence.is_constant(tensor):
            return self._floats[tensor].largest > EXACT_UP_TO
        return self._ranges.of(tensor).magnitude > EXACT_UP_TO

    def _sensitive_operands(self, node: Node) -> list[str]:
        floats = self._floats
        if node.op_type in _COORDINATES:
            return floats.operands(node, range(1, len(node.inputs)))
        dtypes = (self._inference.value(name).shape.dtype for name in node.outputs if name)
        is_decision = all(dtype and not dtype.is_float for dtype in dtypes)
        return floats.operands(node) if is_decision or node.op_type in _STEPS else []

    def _is_worth_keeping(self, tensor: str) -> bool:
        """Return whether float32 keeps a tensor more exact. After weights it seldom does."""
        if tensor in self._masks.harmless:
            return False
        if tensor not in self._learned:
            return True
        maker = self._floats.graph.producers[tensor]
        return self._is_plain(maker) and self._floats[tensor].largest > _LARGEST_ROUNDED

    @cached_property
    def _learned(self) -> set[str]:
        """The weights that are more than a vector, and all that is made from them."""
        floats = self._floats
        shapes = {name: self._inference.value(name).shape for name in floats}
        weights = (
            name
            for name, shape in shapes.items()
            if floats.graph.tensor(name).is_constant and shape.has_rank
            if sum(dim != 1 for dim in shape) > 1
        )
        return {*floats.after(weights, lambda _: True)}
