"""The values that a sweep starts from: what the inputs declare, narrowed by the given sizes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import TypeGuard

import numpy as np
import onnx

from shapeir.dims import Dim, Origin, Symbol, symbol
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.findings import Finding
from shapeir.findings.inputs import INPUT_SIZE
from shapeir.graph import Graph, Node
from shapeir.graph.declarations import Names, identifier
from shapeir.inference.constants import contents_of, read_contents
from shapeir.inference.sizes import Sizes
from shapeir.inference.values import MAX_ELEMENTS, Contents, Value, element_bounds, is_size_like
from shapeir.tensor import DType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost, map_dims
from shapeir.wording import counted, suggestion


class Inputs:
    """The value of each graph input, and the symbols that they bring."""

    def __init__(
        self,
        graph: Graph,
        sizes: Sizes,
        may_be_empty: Collection[Symbol],
        corrected: Mapping[str, Type],
    ) -> None:
        self.findings: list[Finding] = []
        self.given: dict[str, IntegerSet] = dict(sizes.dims)  # by the name of a dim
        self.elements: dict[str, tuple[Symbol, ...]] = {}  # the unknown values of small inputs
        self._graph, self._sizes = graph, sizes
        self.declared = {node.outputs[0]: kind for node, kind in graph.declared.items()}
        self.declared.update(corrected)
        self.names = Names(dim.name for dim in _symbols(self.declared.values()))
        for node in graph.declared:
            self._apply_shape(node)
        self._check_names()
        self.dims: dict[str, Dim] = {
            each.name: self._narrowed(each, each in may_be_empty)
            for each in _symbols(self.declared.values())
        }
        self.values = {node: self._value(node) for node in graph.declared}

    def _check_names(self) -> None:
        for name in (*self._sizes.shapes, *self._sizes.values):
            if name not in self.declared:
                raise OptionError(
                    f"the model has no input '{name}': {suggestion(name, self.declared)}"
                )
        for name in self._sizes.dims:
            if name not in self.names.taken:
                known = sorted(self.names.taken)
                raise OptionError(f"the inputs have no dim '{name}': {suggestion(name, known)}")

    def _apply_shape(self, node: Node) -> None:
        name = node.outputs[0]
        asked, declared = self._sizes.shapes.get(name), self.declared[name]
        if asked is None and name in self._sizes.values:
            asked = _shape_of_value(declared, len(self._sizes.values[name]))
        if asked is None:
            return
        if not isinstance(declared, TensorShape):
            raise OptionError(f"input '{name}' is not a tensor, so it takes no shape or value")
        if not declared.has_rank:
            stems = (f"{identifier(name)}_dim{axis}" for axis in range(len(asked)))
            dims = (symbol(self.names.claim(stem)) for stem in stems)
            declared = self.declared[name] = declared.with_dims(*dims)
        if len(asked) != declared.rank:
            self._refuse(node, f"has rank {declared.rank}, not {len(asked)}")
            return
        for axis, (dim, sizes) in enumerate(zip(declared, asked)):
            if sizes is None:
                continue
            if isinstance(dim, Symbol):
                self._bound(node, dim, sizes)
            elif sizes.only != dim:
                other = next(size for size in islice(sizes, 2) if size != dim)
                self._refuse(node, f"has a fixed {dim} on axis {axis}, so {other} does not fit")

    def _bound(self, node: Node, dim: Symbol, sizes: IntegerSet) -> None:
        earlier = self.given.setdefault(dim.name, sizes)
        if earlier == sizes:
            return
        wide, narrow = (sizes, earlier) if earlier.only is not None else (earlier, sizes)
        if narrow.only is None:
            raise OptionError(f"the dim '{dim.name}' is given two different ranges")
        if narrow.low in wide:
            self.given[dim.name] = narrow
        else:
            self._refuse(node, f"shares {dim}, which cannot be both {earlier.low} and {sizes.low}")

    def _refuse(self, node: Node, phrase: str) -> None:
        name = node.outputs[0]
        message = f"input '{name}' is declared as {self.declared[name]} and {phrase}"
        self.findings.append(INPUT_SIZE.at(node.key, message))

    def _narrowed(self, dim: Symbol, may_be_empty: bool) -> Dim:
        sizes = self.given.get(dim.name)
        if sizes is None:
            return symbol(dim.name, 0) if may_be_empty else dim
        return symbol(dim.name, sizes.low, sizes.high) if sizes.only is None else sizes.only

    def _as_given(self, dim: Dim) -> Dim:
        return self.dims.get(dim.name, dim) if _is_named(dim) else dim

    def _value(self, node: Node) -> Value:
        name = node.outputs[0]
        kind = map_dims(self.declared[name], self._as_given)
        if isinstance(kind, SequenceType):
            length = self.names.claim(f"{identifier(name)}_length")
            return Value(SequenceType(kind.element, symbol(length, 0, origin=Origin.VALUE)))
        if not isinstance(kind, TensorShape):
            return Value(kind)
        if name in self._sizes.values:
            return Value(kind, self._given_contents(name, kind))
        if stored := self._graph.stored.get(node):
            fits = isinstance(node.proto, onnx.TensorProto) and stored == kind
            return Value(kind, read_contents(self._graph.file, node.proto, kind) if fits else None)
        if is_size_like(kind):
            count, stem = kind.elements(), identifier(name)
            assert isinstance(count, int)
            stems = [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]
            low, high = element_bounds(kind.dtype)
            found = (symbol(self.names.claim(each), low, high, Origin.VALUE) for each in stems)
            self.elements[name] = tuple(found)
        return Value(kind, self.elements.get(name))

    def _given_contents(self, name: str, shape: TensorShape) -> Contents:
        numbers = self._sizes.values[name]
        count = shape.elements() if shape.is_static else None
        if not isinstance(count, int) or count > MAX_ELEMENTS:
            raise OptionError(f"input '{name}' is {shape}: only a small, fixed input takes a value")
        if len(numbers) not in (1, count):
            raise OptionError(f"input '{name}' has {counted(count, 'element')}, not {len(numbers)}")
        if len(numbers) == 1:
            numbers *= count
        if shape.dtype.is_float:
            wide = shape.dtype is DType.DOUBLE
            return contents_of(np.array(numbers, np.float64 if wide else np.float32))
        is_whole = shape.dtype.is_integer or shape.dtype is DType.BOOL
        for number in numbers:
            if not (is_whole and _holds(shape.dtype, number)):
                raise OptionError(f"input '{name}' is {shape.dtype}, which cannot hold {number}")
        return tuple(map(int, numbers))


def _holds(dtype: DType, number: float) -> bool:
    low, high = dtype.limits
    return low <= number <= high and number == int(number)


def _is_named(dim: Dim) -> TypeGuard[Symbol]:
    return isinstance(dim, Symbol) and dim is not VARIES


def _symbols(kinds: Collection[Type]) -> Iterator[Symbol]:
    shapes = (shape for shape in map(innermost, kinds) if shape.has_rank)
    return iter(dict.fromkeys(dim for shape in shapes for dim in shape if _is_named(dim)))


def _shape_of_value(declared: Type, count: int) -> tuple[IntegerSet | None, ...] | None:
    """Return the shape that a value implies for an input that leaves its length open."""
    if isinstance(declared, TensorShape) and declared.has_rank and declared.rank != 1:
        return None
    if isinstance(declared, TensorShape) and declared.is_static:
        return None
    return (IntegerSet(count, count),)
