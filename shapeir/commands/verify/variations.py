"""The kinds of values that an input is tried with, and how each is made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_SMALL_INTEGERS = (-1, 2, 0, -3, 1, -2, 3)


class Variation(StrEnum):
    """The values complete "tried with"."""

    USUAL = "ordinary values"
    VARIED = "rows that differ"
    REVERSED = "the shortest row first"
    ZEROS = "zeros"
    SOME_ZEROS = "zeros among other values"
    REPEATED = "repeated indices"
    NEGATIVE = "negative indices"
    EXTREME = "the first and last indices"
    LOWEST = "the lowest values"
    HIGHEST = "the highest values"
    THRESHOLDS = "the thresholds of the trees"
    MISSING = "NaN for missing values"
    INTEGERS = "integers around 0"
    DEFAULTS = "other values for inputs with a default"
    HOLES = "masks with holes"
    EMPTY_MASKS = "masks and lengths of 0"
    LEFT_PADDED = "padding on the left"
    RESERVED = "the first ids of a table"
    TWOS = "2 for an integer of no known use"
    APART = "inputs that differ from each other"


ORDINARY = (Variation.USUAL, Variation.VARIED)

FOR_TREES = (Variation.THRESHOLDS, Variation.MISSING)
"""These are tried at every size, since it takes many rows to reach many leaves."""

EDGE_VALUES = (Variation.ZEROS, Variation.LOWEST, Variation.HIGHEST, *FOR_TREES)
"""Those at which a model is most likely to give NaN."""

MEANINGFUL = (
    *ORDINARY,
    *EDGE_VALUES,
    Variation.SOME_ZEROS,
    Variation.REPEATED,
    Variation.NEGATIVE,
    Variation.EXTREME,
    Variation.APART,
)
"""Two right exports agree on these. They need not on a negative length, or on a row of padding."""


@dataclass(frozen=True)
class FreeInput:
    """An input with its usual values, and what is known of its role."""

    array: NDArray[Any]
    random: np.random.Generator
    is_mask: bool
    marks_tokens: bool  # a mask of `[batch, positions]` that is 0 at padding
    is_flag: bool  # bools that are not known to be a mask
    is_setting: bool  # a few floats beside the data, such as scales, which must stay positive
    given: tuple[float, float] | None  # the range from `--value`
    indices: range | None  # the values that stay inside its tables
    from_end: range | None  # those that count from the end of them
    compared: Sequence[int]  # the numbers that it is tested for
    thresholds: Mapping[int, NDArray[Any]]  # by feature

    @property
    def is_data(self) -> bool:
        return self.array.dtype.kind == "f" and not self.is_mask and not self.is_setting

    @property
    def is_integer(self) -> bool:
        return self.array.dtype.kind in "iu" and not self.is_mask

    def coin(self) -> NDArray[np.bool_]:
        """Return True for a random half of the elements, and for at least one."""
        places = self.random.permutation(self.array.size).reshape(self.array.shape)
        return np.asarray(places % 2 == 0)

    def in_turn(self, numbers: Sequence[int]) -> NDArray[Any]:
        """Return the numbers over and over, with each row starting one further on."""
        places = sum(np.indices(self.array.shape, sparse=True), np.array(0))
        return np.asarray(np.take(numbers, places, mode="wrap"))


def is_uniform(array: NDArray[Any]) -> bool:
    return bool((array == array.flat[0]).all())


def may_be_setting(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and array.ndim <= 1 and bool((array == 1).all())


def changed_inputs(
    variation: Variation, inputs: Mapping[str, FreeInput]
) -> dict[str, NDArray[Any]]:
    """Return the new values of the inputs that a variation changes."""
    maker = _MAKERS[variation]
    made = {name: _made(maker(source), source) for name, source in inputs.items()}
    return {name: array for name, array in made.items() if array is not None}


def one_apart(inputs: Mapping[str, FreeInput]) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield the varied inputs, each time with other values in a flag or in one that has a twin.

    Inputs with equal values could be swapped, and And would agree with Or.
    """
    varied = changed_inputs(Variation.VARIED, inputs)
    arrays = {name: varied.get(name, source.array) for name, source in inputs.items()}
    for name, source in inputs.items():
        array = arrays[name]
        has_twin = any(np.array_equal(array, arrays[other]) for other in arrays if other != name)
        if source.is_flag or has_twin:
            made = _made(_unlike(source, array), source)
            if made is not None or name in varied:
                yield {**varied, name: source.array if made is None else made}


def _unlike(source: FreeInput, varied: NDArray[Any]) -> Any:
    """Return other values than the varied ones, or None if the usual ones have to serve."""
    if source.is_flag:
        return ~varied
    if varied.dtype.kind == "O":
        return varied + "s"
    if indices := source.indices:
        return np.where(varied < indices[-1], varied + 1, indices[0])
    return _twos(source) if np.array_equal(varied, source.array) else None


def _made(values: Any, source: FreeInput) -> NDArray[Any] | None:
    """Return values for an input, within its type and its range. None if it stays the same."""
    usual = source.array
    if values is None:
        return None
    if usual.dtype.kind in "iu":
        limits = np.iinfo(usual.dtype)
        values = np.clip(values, limits.min, limits.max)
    if source.given:
        low, high = source.given
        values = np.where(values < low, usual, np.where(values > high, usual, values))
    made = np.array(np.broadcast_to(values, usual.shape), usual.dtype, order="C")
    return None if np.array_equal(made, usual) else made


def _varied(source: FreeInput) -> Any:
    array, random = source.array, source.random
    shape, kind = array.shape, array.dtype.kind
    if not shape:
        return random.uniform(1, 2) if kind == "f" else None
    rows = np.arange(shape[0]).reshape(-1, *[1] * (array.ndim - 1))
    if kind == "O":
        return random.choice(array.ravel(), shape)
    if source.is_mask:
        # Each row keeps its first position, as a row with nothing in it is no ordinary input.
        kept = np.maximum(1, shape[-1] * (shape[0] - rows) // (shape[0] + 1))
        return np.arange(shape[-1]) < kept if shape[1:] else rows % 2 == 0
    if kind not in "iu":
        if may_be_setting(array):
            return random.uniform(1, 2, shape)
        return random.standard_normal(shape, np.float32) * (1 + rows % 3 / 2)
    if indices := source.indices:
        steps = rows + random.integers(0, indices.stop - indices.start, shape[1:])
        return indices.start + steps % (indices.stop - indices.start)
    if not is_uniform(array) or not array.flat[0]:
        return None
    if array.ndim == 1:  # lengths: the first stays whole
        return array - rows % array[0] if array[0] > 1 else 1 + rows % 3
    return random.integers(0, 128 if array.itemsize == 1 else 4, shape)


def _reversed(source: FreeInput) -> Any:
    """Rows that a model sorts by their length must not be in that order already."""
    values = _varied(source)
    return values[::-1] if np.ndim(values) else values


def _left_padded(source: FreeInput) -> Any:
    return _varied(source)[:, ::-1] if source.is_mask and source.marks_tokens else None


def _zeros(source: FreeInput) -> Any:
    return 0 if source.is_data or (source.indices and 0 in source.indices) else None


def _some_zeros(source: FreeInput) -> Any:
    if not source.is_data:
        return None
    return np.where(source.coin(), 0, source.random.standard_normal(source.array.shape))


def _repeated(source: FreeInput) -> Any:
    return source.indices[-1] if source.indices else None


def _reserved(source: FreeInput) -> Any:
    """A vocabulary starts with its special tokens, which give a model's largest values."""
    if not (ids := source.indices):
        return None
    return np.where(source.coin(), source.in_turn([*ids[:4], ids[-1]]), source.array)


def _negative(source: FreeInput) -> Any:
    if not (values := source.from_end):
        return None
    return source.in_turn([values[-1], *source.random.integers(values.start, values.stop, 4)])


def _extreme(source: FreeInput) -> Any:
    if not (source.indices and source.from_end):
        return None
    return source.in_turn([source.from_end[0], source.indices[-1], source.indices[0]])


def _end(source: FreeInput, side: int) -> Any:
    """Return one end of the given range in half of the elements. Pixels have a range of 8 bits."""
    dtype, ends = source.array.dtype, source.given
    if not ends and source.is_integer and dtype.itemsize == 1 and not source.indices:
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    if not ends or source.is_mask or dtype.kind == "O" or not isfinite(ends[side]):
        return None
    if dtype.kind == "f" and abs(ends[side]) > float(np.finfo(dtype).max):
        return None
    return np.where(source.coin(), np.array(ends[side]).astype(dtype), source.array)


def _at_thresholds(source: FreeInput) -> Any:
    array, thresholds, random = source.array, source.thresholds, source.random
    if not thresholds or array.dtype.kind != "f":
        return None
    if not array.ndim or max(thresholds) >= array.shape[-1]:  # it is only a part of the features
        return random.choice(np.concatenate([*thresholds.values()]), array.shape)
    values = array.copy()
    for feature, numbers in thresholds.items():
        values[..., feature] = random.choice(numbers, array.shape[:-1])
    return values


def _missing(source: FreeInput) -> Any:
    if not source.thresholds or source.array.dtype.kind != "f":
        return None
    return np.where(source.coin(), np.nan, source.array)


def _integers(source: FreeInput) -> Any:
    if not source.is_integer or (source.indices and not source.compared):
        return None
    return source.in_turn([*source.compared, *_SMALL_INTEGERS])


def _twos(source: FreeInput) -> Any:
    """A time step or a count is otherwise always 1, which hides what is done with it."""
    array = source.array
    is_free = source.is_integer and not source.indices and array.ndim <= 1
    return 1 + source.coin() if is_free and (array == 1).all() else None


_Maker: TypeAlias = Callable[[FreeInput], Any]
"""Returns values that broadcast to the input's shape, or None to leave the input as it is."""

_MAKERS: Mapping[Variation, _Maker] = {
    Variation.VARIED: _varied,
    Variation.REVERSED: _reversed,
    Variation.ZEROS: _zeros,
    Variation.SOME_ZEROS: _some_zeros,
    Variation.REPEATED: _repeated,
    Variation.RESERVED: _reserved,
    Variation.NEGATIVE: _negative,
    Variation.EXTREME: _extreme,
    Variation.LOWEST: lambda source: _end(source, 0),
    Variation.HIGHEST: lambda source: _end(source, 1),
    Variation.THRESHOLDS: _at_thresholds,
    Variation.MISSING: _missing,
    Variation.INTEGERS: _integers,
    Variation.TWOS: _twos,
    Variation.HOLES: lambda source: source.in_turn([0, 1, 1]) if source.is_mask else None,
    Variation.LEFT_PADDED: _left_padded,
    Variation.EMPTY_MASKS: lambda source: 0 if source.is_mask or source.is_integer else None,
}
