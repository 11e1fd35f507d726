"""Which runs to make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.contract import Contract, Terms
from shapeir.analysis.contract.samples import SampleKind, Sampler, with_values_as_dims
from shapeir.analysis.contract.terms import format_sizes
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.real_inputs import Arrays
from shapeir.dims import Symbol, symbols_of
from shapeir.dims.substitution import Substitution
from shapeir.errors import OptionError
from shapeir.tensor import DType, SequenceType, TensorShape, Type, describe
from shapeir.tensor.containers import innermost
from shapeir.tensor.notation import format_dims
from shapeir.wording import listed

MAX_TENSOR_BYTES = 1 << 29
MAX_TOTAL_BYTES = 1 << 33
"""Past either limit a made-up size is not run."""

_ALLOWANCE_OF_LEAST = 8
"""The least sizes may take this many times more, since no smaller run could stand in."""


@dataclass(frozen=True)
class Trial:
    kind: SampleKind
    sizes: Mapping[str, int]  # by dim, or by `axis_key` for an axis that departs from its dim
    real: Arrays = field(default_factory=dict)
    is_assumed: bool = True  # whether the formulas and the contract are meant to hold for it
    unusual: str = ""  # what sets the sizes apart, if a model need not work at them
    is_thorough: bool = False  # whether every variation of the values is tried

    @property
    def where(self) -> str:
        return f" at {format_sizes(self.sizes)}" if self.sizes else ""

    def is_constant_along(self, name: str, axis: int) -> bool:
        """Return whether a real input is the same all along an axis, as a dummy of ones is."""
        array = self.real.get(name)
        return array is not None and bool((np.roll(array, 1, axis) == array).all())


def axis_key(name: str, axis: int) -> str:
    return f"{name}:{axis}"


Track: TypeAlias = Callable[[Sequence[Trial], str], Iterable[Trial]]
"""Yields the trials of a stage with the given name, and may show how far it is."""


def quietly(trials: Sequence[Trial], stage: str) -> Iterable[Trial]:
    return trials


class Planner:
    def __init__(self, inference: Inference) -> None:
        self._inference, self.contract = inference, Contract(inference)
        graph = inference.graph
        nodes = (*graph.inputs, *(n for n in graph.operators() if inference.runs(n)))
        tensors = [name for node in nodes for name in node.outputs if name]
        self._types: Counter[Type] = Counter(inference.value(name).type for name in tensors)
        self.tensors = len(tensors) - len(graph.inputs)

    @cached_property
    def terms(self) -> Terms:
        """The contract, with a dim for each value that decides a size or a branch."""
        inference, terms = self._inference, self.contract.terms
        shapes = (kind for kind in self._types if isinstance(kind, TensorShape) and kind.has_rank)
        used = symbols_of(*{dim for shape in shapes for dim in shape}).union(
            *(clause.symbols for clause in terms.clauses)
        )
        values = [
            element
            for name, elements in inference.input_elements.items()
            if not used.isdisjoint(elements) or inference.value(name).shape.dtype is DType.BOOL
            for element in elements
        ]
        lists = (kind for kind in terms.inputs.values() if isinstance(kind, SequenceType))
        lengths = [kind.length for kind in lists if isinstance(kind.length, Symbol)]
        return with_values_as_dims(terms, [*values, *lengths])

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.terms)

    def made_up(self) -> list[Trial]:
        """Return small sizes, the contract's edges, and sizes just outside it."""
        samples = (*self.sampler.inside(), *self.sampler.outside())
        return [Trial(sample.kind, sample.sizes) for sample in samples]

    def given(self, real: Arrays) -> Trial:
        """Return the run of some real inputs, with working sizes for any dims that they leave."""
        terms = self.terms
        sizes = self._bind(real)
        if sizes is None:
            both = (
                f"'{name}' is {format_dims(array.shape)} for {describe(terms.inputs[name])}"
                for name, array in real.items()
            )
            raise OptionError(f"the arrays do not fit the declared inputs: {listed(both)}")
        is_assumed = sizes.keys() <= terms.symbols.keys() and terms.within_domains(sizes)
        if is_assumed and (clause := terms.broken_by(sizes)) and clause.is_given:
            raise OptionError(f"the arrays do not satisfy the given formula {clause.condition}")
        for name, array in real.items():
            elements = self._inference.input_elements.get(name, ())
            sizes.update((element.name, int(n)) for element, n in zip(elements, array.flat))
        is_assumed = is_assumed and all(starmap(self._has_given_values, real.items()))
        return Trial(SampleKind.GIVEN, self.completed(sizes), real, is_assumed=is_assumed)

    def completed(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Return `sizes`, even if they do not work, with small ones for the other dims."""
        return {**(self.sampler.near({}, sizes) or self.sampler.near({}) or {}), **sizes}

    def _bind(self, real: Arrays) -> dict[str, int] | None:
        """Return the sizes of some arrays, or None if the runtime would refuse their shapes."""
        sizes: dict[str, int] = {}
        for name, array in real.items():
            kind = innermost(self.terms.inputs[name])  # it may be optional
            if not kind.has_rank:
                continue
            if kind.rank != array.ndim:
                return None
            for axis, (dim, size) in enumerate(zip(kind, array.shape)):
                if not isinstance(dim, Symbol):
                    if dim != size:
                        return None
                elif sizes.setdefault(dim.name, size) != size:
                    sizes[axis_key(name, axis)] = size
        return sizes

    def _has_given_values(self, name: str, array: NDArray[Any]) -> bool:
        """Return whether an array fits what the shapes presume: a value, a range or a default."""
        given, graph = self._inference.sizes, self._inference.graph
        if numbers := given.values.get(name):
            return np.array_equal(np.resize(numbers, array.shape).astype(array.dtype), array)
        default = self._inference.value(name).contents
        if graph.producers[name] in graph.stored and default is not None:
            return isinstance(default, tuple) and default == tuple(array.ravel().tolist())
        ends = given.value_ranges.get(name)
        return not ends or not ((array < ends[0]) | (array > ends[1])).any()

    def tensor_bytes(self, sizes: Mapping[str, int]) -> tuple[int, int]:
        """Return the bytes of the largest tensor at `sizes`, and those of all together."""
        substitute, largest, total = Substitution.of(sizes), 0, 0
        for kind, count in self._types.items():
            if isinstance(kind, TensorShape) and kind.has_rank:
                dims: Sequence[object] = [*map(substitute, kind)]
                size = (
                    prod(dim for dim in dims if isinstance(dim, int)) * (kind.dtype.bits or 64) // 8
                )
                largest, total = max(largest, size), total + count * size
        return largest, total

    def excess(self, sizes: Mapping[str, int], is_least: bool = False) -> str | None:
        """Return why `sizes` are too large to run, if they are."""
        largest, total = self.tensor_bytes(sizes)
        allowance = _ALLOWANCE_OF_LEAST if is_least else 1
        if largest > allowance * MAX_TENSOR_BYTES:
            return f"one tensor would take {largest >> 20:,} MiB"
        if total > allowance * MAX_TOTAL_BYTES:
            return f"its tensors would take {total >> 20:,} MiB in all"
        return None
