"""Finding what can be folded in the main graph, or in one call of a function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple, TypeAlias, cast

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.folding.steps import (
    FoldEdit,
    Literal,
    Reuse,
    SetConstant,
    SetTarget,
    TakeBranch,
    own_nodes,
)
from shapeir.commands.fix.folding.targets import TARGETS
from shapeir.dims import Dim, Origin, origin_of, symbols_of
from shapeir.graph import Body, Node
from shapeir.inference.values import Element, Value, map_elements
from shapeir.tensor import DType
from shapeir.tensor.containers import VARIES

_INTEGERS = frozenset(
    {DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.INT64}
    | {DType.UINT8, DType.UINT16, DType.UINT32, DType.UINT64}
)


class _First(NamedTuple):
    """The first of some equal tensors."""

    place: int
    slot: int
    key: Hashable


_Computed: TypeAlias = ChainMap[Hashable, _First]
"""For each key, the first tensor in scope that has it."""


class FoldPlanner:
    """Walks the nodes in order, and gives one key to tensors that an exact sweep proves equal."""

    def __init__(self, inference: Inference, root: Body, spared: Container[Node]) -> None:
        self._inference, self._root, self._spared = inference, root, spared
        self._places = {node: place for place, node in enumerate(own_nodes(root))}
        self._unchecked = {*inference.unchecked}
        self._keys: dict[str, Hashable] = {"": ""}  # of the tensors that no data flows into
        self._value_keys: dict[Value, Hashable] = {}
        self._targets: dict[Hashable, tuple[int, ...] | None] = {}
        self._numbers: dict[Hashable, int] = {}  # which keep the keys of long chains flat

    def steps(self) -> list[FoldEdit]:
        return [*self._walk(self._root, ChainMap())]

    def _walk(self, body: Body, computed: _Computed) -> Iterator[FoldEdit]:
        for node in body.initializers:
            if not node.declared:
                self._note_stored(node.outputs[0])
        returned = {*body.outputs}
        for node in body.nodes:
            if not self._inference.runs(node) or node in self._spared:
                continue
            if node.bodies and not node.is_function_call:
                for inner in node.bodies.values():
                    yield from self._walk(inner, computed.new_child())
            kind = "" if node.domain or node.is_function_call else node.op_type
            if kind == "Constant":
                for tensor in node.outputs:
                    self._note_stored(tensor)
            elif node.bodies and (branch := self._decided_branch(node)):
                yield TakeBranch(self._places[node], branch)
            elif kind != "Identity" or returned.isdisjoint(node.outputs):  # an output needs a node
                steps = [*self._outputs(node, kind, computed)]
                yield from steps or (self._target(node) if kind in TARGETS else ())

    def _note_stored(self, tensor: str) -> None:
        value = self._inference.value(tensor)
        self._keys[tensor] = tensor if value.elements is None else self._value_key(value) or value

    def _outputs(self, node: Node, kind: str, computed: _Computed) -> Iterator[FoldEdit]:
        place, work = self._places[node], self._work(node, kind)
        for slot, tensor in enumerate(node.outputs):
            if not self._inference.graph.readers(tensor):
                continue
            value = self._inference.value(tensor)
            if value.shape.dtype is DType.FLOAT16:
                continue  # whether onnxruntime rounds it depends on its readers
            key = self._value_key(value)
            if isinstance(key, Literal):
                self._keys[tensor] = key
                if not self._must_be_computed(tensor):
                    yield SetConstant(place, slot, key)
            elif key or work:
                keys = [*filter(None, (key, work and (work, slot)))]
                own = _First(place, slot, keys[0])
                first = next((computed[key] for key in keys if key in computed), own)
                computed.update(dict.fromkeys(keys, first))
                self._keys[tensor] = first.key
                if first is not own:
                    yield Reuse(place, slot, (first.place, first.slot))

    def _must_be_computed(self, tensor: str) -> bool:
        """Return whether it is a target that runs if computed, but stops the load as a constant."""
        elements = self._inference.value(tensor).integers or ()
        return {0, -1} <= {*map(self._inference.facts.simplify, elements)} and any(
            reader.op_type == "Reshape" and reader.attribute("allowzero")
            for reader in self._inference.graph.readers(tensor)
        )

    def _work(self, node: Node, kind: str) -> int | None:
        """Return a number that nodes share if they do the same to the same sizes and constants."""
        if not kind or node.bodies or node in self._unchecked:  # which may be random
            return None
        measured = self._inference.definitions.measured_slots(node)
        dependence = self._inference.dependence
        operands = [x if at in measured else self._keys.get(x) for at, x in enumerate(node.inputs)]
        if None in operands or any(map(dependence.is_random, node.outputs)):
            return None
        if all(map(dependence.is_constant, node.outputs)):
            return None
        return self._numbers.setdefault((node.operation, *operands), len(self._numbers) + 1)

    def _value_key(self, value: Value) -> Hashable:
        """Return a `Literal` for a constant, a key for formulas, and None for other values."""
        if value.elements is None:
            return None
        if value not in self._value_keys:
            self._value_keys[value] = self._new_value_key(value, value.elements)
        return self._value_keys[value]

    def _new_value_key(self, value: Value, elements: tuple[Element, ...]) -> Hashable:
        dtype, elements = value.shape.dtype, map_elements(elements, self._inference.facts.simplify)
        if not value.shape.is_static:
            return None
        dims = cast("tuple[int, ...]", value.shape.dims)
        if dtype is DType.FLOAT:
            floats = [number for number in elements if isinstance(number, float)]
            return Literal.of(dtype, dims, floats) if len(floats) == len(elements) else None
        if dtype not in _INTEGERS:
            return None
        formulas = cast("tuple[Dim, ...]", elements)
        if symbols := symbols_of(*formulas):
            return None if VARIES in symbols else (dtype, dims, formulas)
        numbers, (low, high) = cast("tuple[int, ...]", elements), dtype.limits
        fits = all(low <= number <= high for number in numbers)
        return Literal.of(dtype, dims, numbers) if fits else None

    def _target(self, node: Node) -> Iterator[SetTarget]:
        """Yield a constant for the target of a node, if that is computed and one will do."""
        if len(node.inputs) != 2 or len(node.outputs) != 1:
            return
        maker = self._inference.graph.producers.get(node.inputs[1])
        if not maker or not maker.is_operator or maker.op_type == "Constant":
            return
        source, result = map(self._inference.value, (node.inputs[0], node.outputs[0]))
        if result.shape.is_static and 0 in result.shape.dims and node.attribute("allowzero"):
            dims = cast("tuple[int, ...]", result.shape.dims)
            yield SetTarget(self._places[node], dims, allows_zero=True)
            return
        if (key := (node.op_type, source, result)) not in self._targets:
            find = TARGETS[node.op_type]
            self._targets[key] = find(source.shape, result.shape, self._inference.facts)
        if (target := self._targets[key]) is not None:
            yield SetTarget(self._places[node], target)

    def _decided_branch(self, node: Node) -> str | None:
        """Return the one branch that runs. Data may still choose a branch that always fails."""
        control = self._inference.control
        condition, running = control.condition(node), control.bodies(node)
        if condition is None or len(running) != 1 or origin_of(condition) is not Origin.INPUT:
            return None
        return next(name for name, body in node.bodies.items() if body in running)
