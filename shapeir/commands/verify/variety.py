"""The sets of made-up inputs for one size: ordinary ones, and those likely to show a fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import islice
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.masks import Marks, all_masks, find_masks
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.thresholds import tree_thresholds
from shapeir.commands.verify.trials import Trial

_MAX_INPUTS_ALONE = 8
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

_FOR_TREES = (Variation.THRESHOLDS, Variation.MISSING)
"""These are tried at every size, since it takes many rows to reach many leaves."""

EDGE_VALUES = (Variation.ZEROS, Variation.LOWEST, Variation.HIGHEST, *_FOR_TREES)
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
class Case:
    """The feeds of one run."""

    variation: Variation
    usual: Tensors
    changed: Tensors

    @property
    def feeds(self) -> Tensors:
        return {**self.usual, **self.changed}

    def each_alone(self) -> list[Case]:
        """Return cases that change one input each, as a model may refuse the values of just one."""
        if len(self.changed) < 2:
            return []
        changes = islice(self.changed.items(), _MAX_INPUTS_ALONE)
        return [Case(self.variation, self.usual, {name: array}) for name, array in changes]


@dataclass(frozen=True)
class _Input:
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


class Variety:
    """Makes the cases of one model. `other` is a model with the same inputs, to learn from too."""

    def __init__(
        self, inference: Inference, variations: Sequence[Variation], other: Inference | None = None
    ) -> None:
        self.inference, self._variations = inference, variations
        self._models = [inference, other] if other else [inference]
        self._feeders = [*map(Feeder, self._models)]

    def cases(self, trial: Trial) -> Iterator[Case]:
        """Yield the usual feeds of a trial, and then each variation that changes some of them.

        Inputs that the user gave, and those whose values decide sizes, stay as they are.
        """
        usual = self._feeders[0].feeds(trial.sizes, trial.real)
        yield Case(Variation.USUAL, usual, {})
        inputs = None
        for variation in self._variations:
            is_wanted = trial.is_thorough or variation in (Variation.VARIED, *_FOR_TREES)
            if variation is Variation.USUAL or not is_wanted or trial.unusual:
                continue
            inputs = inputs or dict(self._free_inputs(trial, usual))
            if variation is Variation.DEFAULTS:
                changes = [self._feeders[0].in_place_of_defaults()]
            elif variation is Variation.APART:
                changes = [*islice(_one_apart(inputs), _MAX_INPUTS_ALONE)]
            else:
                changes = [_changes(_MAKERS[variation], inputs)]
            for changed in filter(None, changes):
                yield Case(variation, usual, _unstacked(changed, usual))

    def _free_inputs(self, trial: Trial, usual: Tensors) -> Iterator[tuple[str, _Input]]:
        inference, random = self.inference, np.random.default_rng(1)
        sized = (
            name
            for name, elements in inference.input_elements.items()
            if any(element.name in trial.sizes for element in elements)
        )
        fixed = {*trial.real, *inference.sizes.values, *sized}
        values = {
            name: value if name in fixed else _stacked(value) for name, value in usual.items()
        }
        arrays = {name: array for name, array in values.items() if isinstance(array, np.ndarray)}
        settings = {name for name, array in arrays.items() if _may_be_setting(array)}
        for name, array in arrays.items():
            if name in fixed or not array.size:
                continue
            feeders = self._feeders if array.dtype.kind in "iu" else []
            indices = (feeder.indices(name, trial.sizes) for feeder in feeders)
            from_end = (feeder.indices(name, trial.sizes, from_end=True) for feeder in feeders)
            is_named = "mask" in name.lower()
            source = _Input(
                array,
                random,
                is_mask=array.dtype.kind == "b" or (is_named and _is_uniform(array)),
                marks_tokens=name in self._token_masks,
                is_flag=array.dtype.kind == "b" and not is_named and name not in self._masks,
                is_setting=name in settings and len(settings) < len(usual),
                given=inference.sizes.value_ranges.get(name),
                indices=next(filter(None, indices), None),
                from_end=next(filter(None, from_end), None),
                compared=[number for feeder in feeders for number in feeder.compared_with(name)],
                thresholds=self._thresholds,
            )
            yield name, source

    @cached_property
    def _masks(self) -> set[str]:
        return {mask.name for mask in all_masks(self.inference)}

    @cached_property
    def _token_masks(self) -> set[str]:
        return {mask.name for mask in find_masks(self.inference) if mask.marks is Marks.TOKENS}

    @cached_property
    def _thresholds(self) -> Mapping[int, NDArray[Any]]:
        return tree_thresholds(model.graph for model in self._models)


def _is_uniform(array: NDArray[Any]) -> bool:
    return bool((array == array.flat[0]).all())


def _may_be_setting(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and array.ndim <= 1 and bool((array == 1).all())


def _stacked(value: Any) -> Any:
    """Return a generated sequence of tensors as one array, with a row for each."""
    is_tensors = isinstance(value, list) and value and isinstance(value[0], np.ndarray)
    return np.stack(value) if is_tensors else value


def _unstacked(changed: Tensors, usual: Tensors) -> Tensors:
    lists = (name for name in changed if isinstance(usual.get(name), list))
    return {**changed, **{name: [*map(np.array, changed[name])] for name in lists}}


def _changes(maker: _Maker, inputs: Mapping[str, _Input]) -> dict[str, NDArray[Any]]:
    made = {name: _made(maker(source), source) for name, source in inputs.items()}
    return {name: array for name, array in made.items() if array is not None}


def _one_apart(inputs: Mapping[str, _Input]) -> Iterator[dict[str, NDArray[Any]]]:
    """Yield the varied inputs, each time with other values in a flag or in one that has a twin.

    Inputs with equal values could be swapped, and And would agree with Or.
    """
    varied = _changes(_varied, inputs)
    arrays = {name: varied.get(name, source.array) for name, source in inputs.items()}
    for name, source in inputs.items():
        array = arrays[name]
        has_twin = any(np.array_equal(array, arrays[other]) for other in arrays if other != name)
        if source.is_flag or has_twin:
            made = _made(_unlike(source, array), source)
            if made is not None or name in varied:
                yield {**varied, name: source.array if made is None else made}


def _unlike(source: _Input, varied: NDArray[Any]) -> Any:
    """Return other values than the varied ones, or None if the usual ones have to serve."""
    if source.is_flag:
        return ~varied
    if varied.dtype.kind == "O":
        return varied + "s"
    if indices := source.indices:
        return np.where(varied < indices[-1], varied + 1, indices[0])
    return _twos(source) if np.array_equal(varied, source.array) else None


def _made(values: Any, source: _Input) -> NDArray[Any] | None:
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


def _varied(source: _Input) -> Any:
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
        if _may_be_setting(array):
            return random.uniform(1, 2, shape)
        return random.standard_normal(shape, np.float32) * (1 + rows % 3 / 2)
    if indices := source.indices:
        steps = rows + random.integers(0, indices.stop - indices.start, shape[1:])
        return indices.start + steps % (indices.stop - indices.start)
    if not _is_uniform(array) or not array.flat[0]:
        return None
    if array.ndim == 1:  # lengths: the first stays whole
        return array - rows % array[0] if array[0] > 1 else 1 + rows % 3
    return random.integers(0, 128 if array.itemsize == 1 else 4, shape)


def _reversed(source: _Input) -> Any:
    """Rows that a model sorts by their length must not be in that order already."""
    values = _varied(source)
    return values[::-1] if np.ndim(values) else values


def _left_padded(source: _Input) -> Any:
    return _varied(source)[:, ::-1] if source.is_mask and source.marks_tokens else None


def _zeros(source: _Input) -> Any:
    return 0 if source.is_data or (source.indices and 0 in source.indices) else None


def _some_zeros(source: _Input) -> Any:
    if not source.is_data:
        return None
    return np.where(source.coin(), 0, source.random.standard_normal(source.array.shape))


def _repeated(source: _Input) -> Any:
    return source.indices[-1] if source.indices else None


def _reserved(source: _Input) -> Any:
    """A vocabulary starts with its special tokens, which give a model's largest values."""
    if not (ids := source.indices):
        return None
    return np.where(source.coin(), source.in_turn([*ids[:4], ids[-1]]), source.array)


def _negative(source: _Input) -> Any:
    if not (values := source.from_end):
        return None
    return source.in_turn([values[-1], *source.random.integers(values.start, values.stop, 4)])


def _extreme(source: _Input) -> Any:
    if not (source.indices and source.from_end):
        return None
    return source.in_turn([source.from_end[0], source.indices[-1], source.indices[0]])


def _end(source: _Input, side: int) -> Any:
    """Return one end of the given range in half of the elements. Pixels have a range of 8 bits."""
    dtype, ends = source.array.dtype, source.given
    if not ends and source.is_integer and dtype.itemsize == 1 and not source.indices:
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    if not ends or source.is_mask or dtype.kind == "O" or not isfinite(ends[side]):
        return None
    if dtype.kind == "f" and abs(ends[side]) > float(np.finfo(dtype).max):
        return None
    return np.where(source.coin(), np.array(ends[side]).astype(dtype), source.array)


def _at_thresholds(source: _Input) -> Any:
    array, thresholds, random = source.array, source.thresholds, source.random
    if not thresholds or array.dtype.kind != "f":
        return None
    if not array.ndim or max(thresholds) >= array.shape[-1]:  # it is only a part of the features
        return random.choice(np.concatenate([*thresholds.values()]), array.shape)
    values = array.copy()
    for feature, numbers in thresholds.items():
        values[..., feature] = random.choice(numbers, array.shape[:-1])
    return values


def _missing(source: _Input) -> Any:
    if not source.thresholds or source.array.dtype.kind != "f":
        return None
    return np.where(source.coin(), np.nan, source.array)


def _integers(source: _Input) -> Any:
    if not source.is_integer or (source.indices and not source.compared):
        return None
    return source.in_turn([*source.compared, *_SMALL_INTEGERS])


def _twos(source: _Input) -> Any:
    """A time step or a count is otherwise always 1, which hides what is done with it."""
    array = source.array
    is_free = source.is_integer and not source.indices and array.ndim <= 1
    return 1 + source.coin() if is_free and (array == 1).all() else None


_Maker: TypeAlias = Callable[[_Input], Any]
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
