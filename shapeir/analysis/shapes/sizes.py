"""The sizes and values that a user asks about."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from shapeir.dims import Dim
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.wording import counted


def at_position(index: int) -> str:
    """Return the key in `Sizes.shapes` of a shape that was given without a name."""
    return f"[{index}]"


@dataclass(frozen=True)
class Sizes:
    """Given sizes. A set with one member pins a dim, and None leaves an axis as declared."""

    shapes: Mapping[str, tuple[IntegerSet | None, ...]] = field(default_factory=dict)  # by input
    dims: Mapping[str, IntegerSet] = field(default_factory=dict)
    values: Mapping[str, tuple[int | float, ...]] = field(default_factory=dict)
    ties: Mapping[str, str | Dim] = field(default_factory=dict)  # formulas of other dims
    # By input: the least and the greatest of its elements, both included.
    value_ranges: Mapping[str, tuple[int | float, int | float]] = field(default_factory=dict)
    batch: tuple[str, ...] = ()  # each `DIM` or `INPUT:AXIS`; it limits no size
    weights: bool = False  # whether the values of large weights are read
    may_be_padded: bool = False  # whether to leave out the limits of inputs without padding
    # Whether results must hold on every input that onnxruntime runs, and not only on those that
    # the contract assumes. Only what the runtime enforces is then relied on.
    exact: bool = False
    fed: tuple[str, ...] = ()  # inputs with a default that callers replace
    omitted: tuple[str, ...] = ()  # inputs of an optional type that callers leave out

    def replaces_default(self, name: str) -> bool:
        return self.exact or name in self.fed or name in self.value_ranges

    def unpinned(self) -> Sizes:
        """Return only the ranks and the batch, to see what holds at any size."""
        ranks = {name: (None,) * len(shape) for name, shape in self.shapes.items()}
        return Sizes(shapes=ranks, batch=self.batch)

    def for_inputs(self, inputs: Collection[str], optional: Collection[str]) -> Sizes:
        """Return these sizes with the names of inputs in place of positions and patterns.

        Neither stands for an `optional` input. A shape that is given by name comes first.
        """
        if all(key in inputs for key in self.shapes):
            return self
        needed = [name for name in inputs if name not in optional]
        shapes = {key: shape for key, shape in self.shapes.items() if key in inputs}
        for key, shape in self.shapes.items():
            for name in () if key in inputs else _meant_by(key, needed) or [key]:
                if name not in self.shapes and shapes.get(name, shape) != shape:
                    raise OptionError(f"'{name}' is given twice, with different values")
                shapes.setdefault(name, shape)
        return replace(self, shapes=shapes)

    def __bool__(self) -> bool:
        return bool(self.shapes or self.dims or self.values or self.ties or self.value_ranges)

    def __hash__(self) -> int:
        return hash((*self.shapes, *self.dims, *self.values, *self.ties, *self.value_ranges))


def _meant_by(key: str, inputs: list[str]) -> list[str]:
    """Return the inputs that a position, or a name with one `*`, stands for."""
    if position := re.fullmatch(r"\[([0-9]{1,9})\]", key):
        if (index := int(position[1])) >= len(inputs):
            has = counted(len(inputs), "input")
            raise OptionError(f"more shapes are given without a name than the model's {has}")
        return [inputs[index]]
    start, star, end = key.partition("*")
    rests = ((name, name[len(start) :]) for name in inputs if star and name.startswith(start))
    return [name for name, rest in rests if rest.endswith(end)]
