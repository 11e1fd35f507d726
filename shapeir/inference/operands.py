"""A rule's view of its node, and of the values of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import onnx
from numpy.typing import NDArray

from shapeir.dims import Dim, Origin, Symbol, symbols_of
from shapeir.graph import Node
from shapeir.graph.declarations import MAX_RANK
from shapeir.inference.binding import Binding
from shapeir.inference.constants import read_contents
from shapeir.inference.records import Scope
from shapeir.inference.values import Contents, Element, Value, element_bounds, is_size_like
from shapeir.tensor import DType, TensorShape, Type

if TYPE_CHECKING:
    from shapeir.inference.sweep import Sweep

_T = TypeVar("_T")


@dataclass(frozen=True)
class Site:
    """Where in a sweep a node runs. It serves what runs bodies; a rule has no need of it."""

    sweep: Sweep
    scope: Scope
    node: Node
    binding: Binding
    values: Sequence[Value | None]


class Operands:
    """Reads operands by the name of the rule's parameter.

    An attribute of that name comes first, since many inputs were attributes in earlier opsets.
    """

    def __init__(
        self,
        sweep: Sweep,
        scope: Scope,
        node: Node,
        binding: Binding,
        values: Sequence[Value | None],
    ) -> None:
        self._sweep, self._scope, self._node = sweep, scope, node
        self._binding, self._values = binding, values
        self._minted = 0
        self._cacheable = True  # whether a node with the same inputs may reuse the outcome

    @property
    def site(self) -> Site:
        return Site(self._sweep, self._scope, self._node, self._binding, self._values)

    @property
    def op_type(self) -> str:
        return self._node.op_type

    @property
    def node(self) -> Node:
        """The node itself. A rule that reads it runs for every node, even for identical ones."""
        self._cacheable = False
        return self._node

    def notes(self, kind: type[_T]) -> _T:
        """Return the one `kind()` of this analysis, in which rules keep what shapes cannot hold.

        A rule may run more than once for a node. Passes read `graph.notes[kind]`.
        """
        self._cacheable = False
        if kind not in self._sweep.notes:
            self._sweep.notes[kind] = kind()
        found: _T = self._sweep.notes[kind]
        return found

    @property
    def opset(self) -> int:
        """The version of the operator's domain that the model imports."""
        return self._binding.opset

    @property
    def is_exact(self) -> bool:
        """Whether results must hold at every size that runs, however large or empty."""
        return self._sweep.is_exact

    @property
    def output_count(self) -> int:
        return len(self._node.outputs)

    def has_output(self, slot: int) -> bool:
        return slot < len(self._node.outputs) and bool(self._node.outputs[slot])

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return an attribute that the node spells out, or else `default`."""
        return self._node.attribute(name, default) if name in self._binding.attributes else default

    def has(self, name: str) -> bool:
        """Return whether the node has that attribute or input."""
        return name in self._binding.attributes or self.value(name) is not None

    def value(self, name: str) -> Value | None:
        """Return all that is known of an input, or None if it is omitted."""
        slot = self._slot(name)
        return None if slot is None else self._values[slot]

    def ints(self, name: str) -> tuple[Dim, ...] | None:
        """Return the elements of an integer operand, with a symbol for each that only a run gives.

        That is None if the operand is omitted, or if not even their number is known.
        """
        if name in self._binding.attributes:
            return self._listed(name)
        value = self.value(name)
        if value is None:
            return None
        if (integers := value.integers) is not None:
            return integers
        if (array := self.array(name)) is not None and array.dtype.kind in "iub":
            return tuple(map(int, array.flat))
        count = value.shape.elements() if value.shape.has_rank else None
        if not isinstance(count, int) or count > 2 * MAX_RANK:
            return None
        return tuple(self._mint(-(1 << 63), None, Origin.DATA) for _ in range(count))

    def numbers(self, name: str) -> tuple[int, ...] | None:
        """Return the elements of an integer operand, if every one is a known number."""
        found = self.ints(name)
        numbers = tuple([number for number in found or () if isinstance(number, int)])
        return numbers if found is not None and len(numbers) == len(found) else None

    def scalar(self, name: str, default: Dim | None = None) -> Dim:
        """Return the first element of an integer operand, or `default` if it is omitted."""
        if default is not None and not self.has(name):
            return default
        found = self.ints(name)
        return found[0] if found else self._mint(-(1 << 63), None, Origin.DATA)

    def floats(self, name: str) -> tuple[Element, ...] | None:
        """Return the elements of a small float operand: each a float, a `Ratio`, or None."""
        if name in self._binding.attributes:
            return self._listed(name)
        value = self.value(name)
        return value and value.elements

    def array(self, name: str) -> NDArray[Any] | None:
        """Return an input's data if it is an initializer or a Constant, and not a large one.

        The default of an input of the model does not count, since a caller may replace it.
        """
        slot, graph = self._slot(name), self._sweep.graph
        self._cacheable = False
        tensor = "" if slot is None else self._node.inputs[slot]
        return (
            None if graph.producers.get(tensor) in graph.declared else graph.small_constant(tensor)
        )

    def contents(self, tensor: onnx.TensorProto) -> Contents:
        """Return the contents of a tensor attribute."""
        shape = TensorShape.unchecked(tuple(tensor.dims), DType.of(tensor.data_type))
        return read_contents(self._sweep.graph.file, tensor, shape)

    def is_counter(self, dim: Dim) -> bool:
        """Return whether input dims and the iteration numbers of loops decide `dim`, not data."""
        counters, from_sizes = self._sweep.counters, self._sweep.from_sizes
        return all(
            symbol.origin is Origin.INPUT or symbol in counters or symbol in from_sizes
            for symbol in symbols_of(dim)
        )

    def fresh(self, low: int = 0, high: Dim | None = None) -> Symbol:
        """Return a new symbol for a size that the data decides."""
        return self._mint(low, self._largest if high is None else high, Origin.DATA)

    def unknown(self) -> Symbol:
        """Return a new symbol for a size that cannot be worked out."""
        return self._mint(0, self._largest, Origin.UNKNOWN)

    @property
    def _largest(self) -> int | None:
        """The bound on a size. Only an exact sweep needs it, to show that nothing overflows."""
        return DType.INT64.limits[1] if self.is_exact else None

    def value_of(self, kind: Type) -> Value:
        """Return a value of which only the type is known, to pass to a subgraph."""
        return self._with_symbols(Value(kind))

    def _with_symbols(self, value: Value) -> Value:
        """Name the unknown elements of what may be a size or a condition, to tie its uses."""
        shape = value.shape
        if isinstance(value.contents, tuple) or not is_size_like(shape):
            return value
        count, span = shape.elements(), value.span
        assert isinstance(count, int)
        if span and span.low == span.high:
            return Value(shape, (span.low,) * count)
        if span and count > 1:
            return value
        low, high = element_bounds(shape.dtype)
        high = shape.dtype.limits[1] if self.is_exact else high
        low, top = (span.low, span.high) if span and isinstance(span.low, int) else (low, high)
        return Value(shape, tuple(self._mint(low, top, Origin.DATA) for _ in range(count)))

    def _mint(self, low: int, high: Dim | None, origin: Origin) -> Symbol:
        self._cacheable = False
        self._minted += 1
        new = self._sweep.mint(self._node, self._minted, low, high, origin)
        if origin is not Origin.FAULT and self._reads_only_sizes:
            self._sweep.from_sizes.add(new)
        return new

    @cached_property
    def _reads_only_sizes(self) -> bool:
        """Whether every input is a constant or is computed from sizes."""
        inputs = [value for value in self._values if value]
        if self._node.bodies or not inputs or any(value.elements is None for value in inputs):
            return False
        return all(self.is_counter(dim) for value in inputs for dim in value.integers or ())

    def _slot(self, name: str) -> int | None:
        assert self._binding.rule
        inputs = self._binding.rule.parameters.inputs
        slot = inputs.index(name) if name in inputs else len(self._values)
        return slot if slot < len(self._values) else None

    def _listed(self, name: str) -> tuple[Any, ...]:
        found = self.attribute(name)
        return found if isinstance(found, tuple) else (found,)
