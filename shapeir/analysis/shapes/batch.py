"""Telling the batch from the other dims."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from shapeir.analysis.shapes.ties import known_name
from shapeir.dims import Dim, Symbol, evaluate, symbol, symbols_of
from shapeir.errors import OptionError
from shapeir.graph import Graph
from shapeir.tensor import TensorShape, Type
from shapeir.wording import suggestion

_BATCH_NAME = re.compile(r"(?i).*batch(?!.*(seq|len|time)).*|b|bs|bsz")
_UNTELLING_NAME = re.compile(r"(?i)n|unk__\d+|[su]\d+|.*dim(ension)?[._]?\d+")
"""Names that exporters, or shapeir, make up for a dim."""

_INPUT_AXIS = re.compile(r"(.+):\s*(-?[0-9]{1,9})", re.DOTALL)


class InputAxis(NamedTuple):
    """An axis of an input, with the dim that is declared there, or None if it has no rank."""

    input: str
    axis: int
    dim: Dim | None


def named_like_a_batch(name: str) -> bool:
    """Return whether the name of a dim says that it is the batch, as `batch_size` and `B` do."""
    return _BATCH_NAME.fullmatch(name) is not None


def input_axes(declared: Mapping[str, Type]) -> Iterator[InputAxis]:
    """Yield every axis of the inputs that are tensors with a rank."""
    for name, kind in declared.items():
        if isinstance(kind, TensorShape) and kind.has_rank:
            yield from (InputAxis(name, axis, dim) for axis, dim in enumerate(kind))


def given_axes(spellings: Iterable[str], declared: Mapping[str, Type]) -> list[InputAxis]:
    """Return the axis that each `DIM` or `INPUT:AXIS` names. A dim stands for its first use."""
    named: dict[str, InputAxis] = {}
    for found in input_axes(declared):
        if isinstance(found.dim, Symbol):
            named.setdefault(found.dim.name, found)
    return [*dict.fromkeys(_given_axis(spelt, declared, named) for spelt in spellings)]


def first_axis(graph: Graph, declared: Mapping[str, Type]) -> InputAxis | None:
    """Return axis 0 of the first input, which is the only place where a batch is guessed."""
    name = next((node.outputs[0] for node in graph.declared if node not in graph.stored), None)
    return next(input_axes({name: declared[name]}), None) if name else None


def guessed_axis(
    graph: Graph, declared: Mapping[str, Type], output_types: Callable[[], Iterable[Type]]
) -> InputAxis | None:
    """Return the first axis, if it is dynamic and its name or the outputs show it as the batch."""
    first = first_axis(graph, declared)
    if first is None or not isinstance(dim := first.dim, Symbol):
        return None
    if isinstance(kind := declared[first.input], TensorShape) and kind.rank < 2:
        return None
    if named_like_a_batch(dim.name):
        return first
    if not _UNTELLING_NAME.fullmatch(dim.name):
        return None
    shapes = (y for y in output_types() if isinstance(y, TensorShape) and y.has_rank)
    names = (part.name for y in shapes for size in y for part in _broadcast_from(size))
    return first if dim.name in names else None


def _broadcast_from(size: Dim) -> Collection[Symbol]:
    """Return the dims that `size` is, alone or as the result of broadcasting them together."""
    parts = symbols_of(size)
    same = symbol("same")
    return parts if evaluate(size, {part.name: same for part in parts}) is same else ()


def _given_axis(
    spelt: str, declared: Mapping[str, Type], named: Mapping[str, InputAxis]
) -> InputAxis:
    if spelt not in named and (match := _INPUT_AXIS.fullmatch(spelt)) and spelt not in declared:
        return _axis_of(match[1].strip(), int(match[2]), declared)
    if spelt not in named and spelt in declared:
        raise OptionError(f"the batch '{spelt}' is an input: add its axis, as in {spelt}:0")
    try:
        return named[known_name(spelt, named)]
    except OptionError as error:
        raise OptionError(f"the batch is a dim or INPUT:AXIS, and {error}") from None


def _axis_of(name: str, axis: int, declared: Mapping[str, Type]) -> InputAxis:
    if name not in declared:
        raise OptionError(f"the model has no input '{name}': {suggestion(name, declared)}")
    if not isinstance(kind := declared[name], TensorShape):
        raise OptionError(f"input '{name}' is not a tensor, so it has no batch axis")
    if not kind.has_rank:
        return InputAxis(name, axis, None)
    if not -kind.rank <= axis < kind.rank:
        raise OptionError(f"input '{name}' is {kind}, so it has no axis {axis} for the batch")
    return InputAxis(name, axis % kind.rank, kind[axis])
