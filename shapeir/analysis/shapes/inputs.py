"""The values that a sweep starts from: what the inputs declare, narrowed by the given sizes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import TypeGuard

import numpy as np
import onnx

from shapeir.analysis.shapes.batch import given_axes
from shapeir.analysis.shapes.sizes import Sizes
from shapeir.analysis.shapes.ties import among, known_name, read_ties
from shapeir.dims import Condition, Dim, Origin, Symbol, bounds, ge, symbol
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.findings import Finding
from shapeir.findings.inputs import INPUT_SIZE
from shapeir.graph import Graph, Node
from shapeir.graph.declarations import Names, identifier
from shapeir.inference.constants import contents_of, read_contents
from shapeir.inference.joins import shapeless
from shapeir.inference.values import (
    MAX_ELEMENTS,
    Contents,
    Unpadded,
    Value,
    element_bounds,
    is_size_like,
)
from shapeir.tensor import DType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import VARIES, innermost, map_dims
from shapeir.wording import counted, suggestion

_NO_MASK_OF_TOKENS = re.compile("pad|special|global", re.IGNORECASE)
"""Masks with such names mark the padding or a few tokens, so they are not all ones."""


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
        self.given: dict[str, IntegerSet] = {}  # by the name of a dim
        self.elements: dict[str, tuple[Symbol, ...]] = {}  # the unknown values of small inputs
        self._graph, self._sizes = graph, sizes
        self.declared = {node.outputs[0]: kind for node, kind in graph.declared.items()}
        self.declared.update(corrected)
        self.names = Names(dim.name for dim in _symbols(self.declared.values()))
        # A shape may give an input its rank, and so bring the names that `dims` has.
        for node in graph.declared:
            self._apply_rank(node)
        self._check_names()
        self._check_ranges()
        for name, asked in sizes.dims.items():
            self.given[known_name(name, self.names.taken)] = asked
        for node in graph.declared:
            self._apply_shape(node)
        self.batch = given_axes(sizes.batch, self.declared)
        may_be_empty = {*may_be_empty} - {axis.dim for axis in self.batch}
        self.dims: dict[str, Dim] = {
            dim.name: self._narrowed(dim, dim in may_be_empty)
            for dim in _symbols(self.declared.values())
        }
        self.ties = read_ties(sizes.ties, self.dims) if sizes.ties else {}
        self.premises = {name: self._tie(name, formula) for name, formula in self.ties.items()}
        self.values = {node: self._value(node) for node in graph.declared}

    def _check_names(self) -> None:
        for name in (*self._sizes.shapes, *self._sizes.values, *self._sizes.value_ranges):
            if name not in self.declared:
                raise OptionError(
                    f"the model has no input '{name}': {suggestion(name, self.declared)}"
                )

    def _check_ranges(self) -> None:
        for name, ends in self._sizes.value_ranges.items():
            dtype = innermost(self.declared[name]).dtype
            for end in ends:
                if dtype and not dtype.is_float and not _holds(dtype, end):
                    raise OptionError(f"input '{name}' is {dtype}, which cannot hold {end}")

    def _tie(self, name: str, formula: Dim) -> Condition:
        """Fit a dim to its formula, and return what that asks of the dims in the formula."""
        sizes = self.given.get(name)
        premise = ge(formula, 0) if sizes is None else among(formula, sizes)
        if premise is False:
            self.refuse_tie(name)
        elif isinstance(formula, int):
            self.dims[name] = formula
        elif sizes is None and bounds(formula)[0] < 1:
            self.dims[name] = symbol(name, 0)
        return premise

    def refuse_tie(self, name: str) -> None:
        """Report that a tied dim has none of the sizes that were given for it."""
        sizes = self.given.get(name)
        wanted = "a size" if sizes is None else sizes.only or "in the range given for it"
        message = f"'{name}' is tied to other dims that make it {self.ties[name]}, not {wanted}"
        self.findings.append(INPUT_SIZE.at(self.holder(name).key, message))

    def holder(self, name: str) -> Node:
        """Return the first input that has a dim."""
        kinds = ((node, self.declared[node.outputs[0]]) for node in self._graph.declared)
        return next(node for node, kind in kinds if name in (d.name for d in _symbols([kind])))

    def _asked(self, name: str) -> tuple[IntegerSet | None, ...] | None:
        asked = self._sizes.shapes.get(name)
        if asked is None and name in self._sizes.values:
            return _shape_of_value(self.declared[name], len(self._sizes.values[name]))
        return asked

    def _apply_rank(self, node: Node) -> None:
        name = node.outputs[0]
        asked, declared = self._asked(name), self.declared[name]
        if asked is None:
            return
        if not isinstance(declared, TensorShape):
            raise OptionError(f"input '{name}' is not a tensor, so it takes no shape or value")
        if not declared.has_rank:
            stems = (f"{identifier(name)}_dim{axis}" for axis in range(len(asked)))
            dims = (symbol(self.names.claim(stem)) for stem in stems)
            self.declared[name] = declared.with_dims(*dims)

    def _apply_shape(self, node: Node) -> None:
        name = node.outputs[0]
        asked, declared = self._asked(name), self.declared[name]
        if asked is None or not isinstance(declared, TensorShape):
            return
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

    def as_given(self, dim: Dim) -> Dim:
        return self.dims.get(dim.name, dim) if _is_named(dim) else dim

    def _as_tied(self, dim: Dim) -> Dim:
        return (
            self.ties[dim.name] if _is_named(dim) and dim.name in self.ties else self.as_given(dim)
        )

    def _value(self, node: Node) -> Value:
        name = node.outputs[0]
        is_exact = self._sizes.exact
        kind = self._enforced(name) if is_exact else map_dims(self.declared[name], self._as_tied)
        if isinstance(kind, SequenceType):
            length = self.names.claim(f"{identifier(name)}_length")
            return Value(SequenceType(kind.element, symbol(length, 0, origin=Origin.VALUE)))
        if isinstance(kind, OptionalType) and name in self._sizes.omitted:
            return Value(OptionalType(kind.element, present=False))
        if not isinstance(kind, TensorShape):
            return Value(kind)
        if name in self._sizes.values:
            return Value(kind, self._given_contents(name, kind))
        if (stored := self._graph.stored.get(node)) and not self._sizes.replaces_default(name):
            fits = isinstance(node.proto, onnx.TensorProto) and stored == kind
            return Value(kind, read_contents(self._graph.file, node.proto, kind) if fits else None)
        if is_size_like(kind):
            count, stem = kind.elements(), identifier(name)
            assert isinstance(count, int)
            stems = [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]
            ends = self._sizes.value_ranges.get(name)
            low, high = map(int, ends) if ends else element_bounds(kind.dtype)
            high = kind.dtype.limits[1] if is_exact and not ends else high
            found = (symbol(self.names.claim(name), low, high, Origin.VALUE) for name in stems)
            self.elements[name] = tuple(found)
            return Value(kind, self.elements[name])
        return Value(kind, None if is_exact else self._unpadded(name, kind))

    def _enforced(self, name: str) -> Type:
        """Return the type of an input as far as onnxruntime refuses any other.

        It ignores the names of dims, the shapes inside containers, and the rank of a scalar.
        """
        kind = self.declared[name]
        if not (isinstance(kind, TensorShape) and kind.has_rank and kind.rank):
            return shapeless(kind)
        stem, largest = f"{identifier(name)}_dim", DType.INT64.limits[1]
        dims = (
            dim if isinstance(dim, int) else symbol(self.names.claim(f"{stem}{axis}"), 0, largest)
            for axis, dim in enumerate(kind)
        )
        return kind.with_dims(*dims)

    def _unpadded(self, name: str, shape: TensorShape) -> Unpadded | None:
        """Return what ids or a mask hold without padding: no id of padding, or only ones."""
        declared, ends = innermost(self.declared[name]), self._sizes.value_ranges.get(name)
        is_whole = shape.dtype.is_integer or shape.dtype is DType.BOOL
        if self._sizes.may_be_padded or not (is_whole and shape.has_rank and shape.rank):
            return None
        is_fixed = declared.has_rank and isinstance(declared[-1], int) and declared[-1] > 1
        if ends and ends[0] == ends[1]:
            return Unpadded(int(ends[0]), has_fixed_length=is_fixed)
        if "mask" in name.lower():
            is_ones = not _NO_MASK_OF_TOKENS.search(name) and (not ends or ends[0] <= 1 <= ends[1])
            return Unpadded(1, has_fixed_length=is_fixed) if is_ones else None
        return Unpadded(has_fixed_length=is_fixed) if shape.dtype.is_integer else None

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
        for number in numbers:
            if not _holds(shape.dtype, number):
                raise OptionError(f"input '{name}' is {shape.dtype}, which cannot hold {number}")
        return tuple(map(int, numbers))


def _holds(dtype: DType, number: float) -> bool:
    if not (dtype.is_integer or dtype is DType.BOOL):
        return False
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
