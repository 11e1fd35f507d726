"""The sets of made-up inputs for one size: ordinary ones, and those likely to show a fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.masks import Marks, all_masks, find_masks
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.thresholds import tree_thresholds
from shapeir.commands.verify.trials import Trial
from shapeir.commands.verify.variations import (
    FOR_TREES,
    FreeInput,
    Variation,
    changed_inputs,
    is_uniform,
    may_be_setting,
    one_apart,
)

_MAX_INPUTS_ALONE = 8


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
            is_wanted = trial.is_thorough or variation in (Variation.VARIED, *FOR_TREES)
            if variation is Variation.USUAL or not is_wanted or trial.unusual:
                continue
            inputs = inputs or dict(self._free_inputs(trial, usual))
            if variation is Variation.DEFAULTS:
                changes = [self._feeders[0].in_place_of_defaults()]
            elif variation is Variation.APART:
                changes = [*islice(one_apart(inputs), _MAX_INPUTS_ALONE)]
            else:
                changes = [changed_inputs(variation, inputs)]
            for changed in filter(None, changes):
                yield Case(variation, usual, _unstacked(changed, usual))

    def _free_inputs(self, trial: Trial, usual: Tensors) -> Iterator[tuple[str, FreeInput]]:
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
        settings = {name for name, array in arrays.items() if may_be_setting(array)}
        for name, array in arrays.items():
            if name in fixed or not array.size:
                continue
            feeders = self._feeders if array.dtype.kind in "iu" else []
            indices = (feeder.indices(name, trial.sizes) for feeder in feeders)
            from_end = (feeder.indices(name, trial.sizes, from_end=True) for feeder in feeders)
            is_named = "mask" in name.lower()
            source = FreeInput(
                array,
                random,
                is_mask=array.dtype.kind == "b" or (is_named and is_uniform(array)),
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


def _stacked(value: Any) -> Any:
    """Return a generated sequence of tensors as one array, with a row for each."""
    is_tensors = isinstance(value, list) and value and isinstance(value[0], np.ndarray)
    return np.stack(value) if is_tensors else value


def _unstacked(changed: Tensors, usual: Tensors) -> Tensors:
    lists = (name for name in changed if isinstance(usual.get(name), list))
    return {**changed, **{name: [*map(np.array, changed[name])] for name in lists}}
