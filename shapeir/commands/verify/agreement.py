"""Running a model beside something that should give the same outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.figures import Figures
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Trial
from shapeir.commands.verify.variations import ORDINARY, Variation
from shapeir.commands.verify.variety import Case, Variety
from shapeir.dims import Origin, origin_of
from shapeir.tensor import TensorShape

_REPEATS = 6
"""An output that differs is computed this many times more, to see whether it is random."""

IS_RANDOM = "is random"
IS_DISCRETE = "holds no floats, and rounding can change it by a whole step"
IS_SIZE = "holds only sizes, which differ between the runs"
_IS_MISSING = "is missing from the model"

Difference: TypeAlias = Callable[[str, Any, Any], str | None]
"""Takes an output's name and both values. It may raise `NotComparableError`."""


class NotComparableError(Exception):
    """An output cannot be compared. The message says why, and follows the output's name."""


@dataclass(frozen=True)
class Mismatch:
    trial: Trial
    message: str
    variation: Variation = Variation.USUAL
    feeds: Tensors = field(default_factory=dict, compare=False, repr=False)
    output: str | None = None  # the one that differs

    @property
    def where(self) -> str:
        is_usual = self.variation is Variation.USUAL
        return self.trial.where + ("" if is_usual else f" with {self.variation}")


@dataclass
class Agreement:
    """What the runs of a comparison have shown."""

    compared: list[Trial] = field(default_factory=list)  # where some outputs agreed, and none not
    shaped: list[Trial] = field(default_factory=list)  # where random outputs had the right shapes
    mismatch: Mismatch | None = None  # the first
    failed: list[tuple[Trial, str]] = field(default_factory=list)  # by the reference, and why
    left_out: dict[str, str] = field(default_factory=dict)  # outputs, and why
    failure: Mismatch | None = None  # the first ordinary run that only the model could not make
    tried: list[str] = field(default_factory=list)  # the kinds of input on which they agreed
    refused: list[str] = field(default_factory=list)  # unusual kinds that only the model refused
    figures: dict[str, Figures] = field(default_factory=dict)  # of ordinary runs, or the mismatch
    expected: list[str] = field(default_factory=list)  # the outputs that the reference gave
    largest: Mismatch | None = None  # the largest error on usual values, though it is allowed

    @property
    def agrees(self) -> bool | None:
        """False if an output differs or only the model fails, and None if nothing was compared."""
        return False if self.mismatch or self.failure else True if self.compared else None


class Comparison:
    """Compares a model, which `run` runs, with each output of `reference`.

    On unusual sizes and values either of the two may refuse to run, but not give other numbers.
    A model that `is_copy` must also give NaN where the reference does, and be random only there.
    """

    def __init__(
        self, run: Run, reference: Run, difference: Difference, is_copy: bool = False
    ) -> None:
        self._run, self._reference = run, reference
        self._difference, self._is_copy = difference, is_copy
        self._found = Agreement()
        self._random: list[str] = []  # the random outputs whose shapes are not random

    def leave_out(self, outputs: Iterable[str], reason: str) -> None:
        self._found.left_out.update(dict.fromkeys(outputs, reason))

    def on(self, variety: Variety, trials: Iterable[Trial]) -> Agreement:
        """Make more runs, unless a mismatch is known, and return what all have shown."""
        found, inference = self._found, variety.inference
        random = [*filter(inference.dependence.is_random, inference.graph.main.outputs)]
        self.leave_out(random, IS_RANDOM)
        self._random = [name for name in random if _is_sized_by_inputs(inference, name)]
        for trial in () if found.mismatch else trials:
            agreed = False
            for case in variety.cases(trial):
                outcome = self._try(trial, case)
                if found.mismatch:
                    return found
                if outcome is None and case.variation is Variation.USUAL:
                    break
                agreed |= bool(outcome)
            found.compared += [trial] if agreed else []
        if found.left_out.keys() >= {*inference.graph.main.outputs}:
            found.compared.clear()
        return found

    def _try(self, trial: Trial, case: Case) -> bool | None:
        """Return whether some output was seen to agree, or None if one of the runs failed."""
        found, kind = self._found, trial.unusual or case.variation
        must_run = kind is Variation.USUAL
        try:
            expected = self._reference(case.feeds)
        except RunError as error:
            found.failed += [(trial, str(error))] if must_run else []
            for single in case.each_alone() if trial.is_thorough else ():
                self._try(trial, single)
            return None
        try:
            actual = self._run(case.feeds)
        except RunError as error:
            if must_run:
                found.failure = found.failure or Mismatch(trial, str(error), feeds=case.feeds)
            elif kind not in found.refused:
                found.refused.append(kind)
            return None
        if must_run and self._is_copy:
            self._judge_shapes(trial, actual, expected)
        agreed = self._judge(trial, case, actual, expected)
        if agreed and not must_run and kind not in found.tried:
            found.tried.append(kind)
        return agreed

    def _judge_shapes(self, trial: Trial, actual: Tensors, expected: Tensors) -> None:
        found = self._found
        for name in self._random:
            try:
                phrase = self._difference(name, _zeroed(actual[name]), _zeroed(expected[name]))
            except NotComparableError:
                return
            if phrase:
                found.mismatch = found.mismatch or Mismatch(trial, f"output '{name}' {phrase}")
                return
        found.shaped += [trial] if self._random else []

    def _judge(self, trial: Trial, case: Case, actual: Tensors, expected: Tensors) -> bool:
        found, agreed = self._found, False
        is_ordinary = case.variation in ORDINARY and not trial.unusual
        left_out = found.left_out if is_ordinary else dict(found.left_out)
        for name in (name for name in expected if name not in left_out):
            ours, theirs = actual.get(name), expected[name]
            if not (is_ordinary or self._is_copy):
                ours = _where_finite(ours, theirs)
            try:
                phrase = self._difference(name, ours, theirs) if name in actual else _IS_MISSING
            except NotComparableError as reason:
                left_out[name] = str(reason)
                continue
            if phrase is None:
                agreed = True
                continue
            # On unusual input a kernel may leave its output unwritten, in either model.
            may_vary = [] if self._is_copy else [(self._run, actual)]
            may_vary += [(self._reference, expected)] if self._is_copy or not is_ordinary else []
            if name in actual and any(varies(run, case.feeds, name, got) for run, got in may_vary):
                left_out[name] = IS_RANDOM
                continue
            mismatch = Mismatch(
                trial, f"output '{name}' {phrase}", case.variation, case.feeds, name
            )
            found.mismatch = found.mismatch or mismatch
            return False
        return agreed


def holds_sizes(inference: Inference, name: str) -> bool:
    """Return whether an output is a size or a shape. It has no rows and no positions."""
    kind = inference.value(name).shape
    is_list = kind.is_static and kind.rank <= 1 and kind.dtype.is_integer
    return is_list and not inference.dependence.is_from_data(name)


def _is_sized_by_inputs(inference: Inference, name: str) -> bool:
    kind = inference.value(name).shape
    return isinstance(kind, TensorShape) and kind.has_rank and origin_of(*kind) <= Origin.INPUT


def _zeroed(value: Any) -> Any:
    """Return zeros in the shape of an array, or of each of the parts of a batch."""
    return [*map(np.zeros_like, value)] if isinstance(value, list) else np.zeros_like(value)


def _where_finite(actual: Any, expected: Any) -> Any:
    """Return `actual`, with the reference's values wherever that has no number to compare with."""
    are_floats = all(isinstance(a, np.ndarray) and a.dtype.kind == "f" for a in (actual, expected))
    if not are_floats or actual.shape != expected.shape:
        return actual
    kept = actual.copy()
    np.copyto(kept, expected, where=~np.isfinite(expected))
    return kept


def varies(run: Run, feeds: Tensors, name: str, first: Tensors) -> bool:
    """Return whether an output changes by itself, as after a Dropout in training mode."""
    try:
        return any(Tolerance().difference(run(feeds)[name], first[name]) for _ in range(_REPEATS))
    except RunError:
        return True
