"""A comparison for a model that may be a conversion: it allows for that, and keeps figures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf, isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.masks import MASK_FILL
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement, Comparison, Mismatch
from shapeir.commands.verify.closeness import is_rounding_noise
from shapeir.commands.verify.figures import Figures, measure
from shapeir.commands.verify.masks import Padding
from shapeir.commands.verify.quantisation import lost_channel, noise_limit, noise_ratio
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Trial
from shapeir.commands.verify.variations import ORDINARY, Variation
from shapeir.commands.verify.variety import Case, Variety
from shapeir.tensor import DType

_ALL = np.ones((), np.bool_)

_NEAR_TIES = 0.01
"""The share of labels that float16 may change, since their two best scores are that close."""


class MeasuredComparison(Comparison):
    """Padding is left out. Each output is allowed only the rounding that can reach it.

    `noise` is what quantisation may add, from `expected_noise`. `dtypes` is from `output_dtypes`.
    Noise is judged over all ordinary runs together, since one run may have very few values.
    Edge values lie outside any calibration, so on them only shapes and NaN count.
    """

    def __init__(
        self,
        inference: Inference,
        run: Run,
        reference: Run,
        tolerance: Tolerance,
        noise: Mapping[str, float],
        is_copy: bool = False,
        dtypes: Mapping[str, Iterable[DType]] | None = None,
    ) -> None:
        super().__init__(run, reference, lambda _, a, b: tolerance.difference(a, b), is_copy)
        self._inference, self._tolerance, self._noise = inference, tolerance, noise
        self._dtypes = dtypes or {}
        self._padding = Padding(inference)
        self._noisiest: dict[str, tuple[tuple[bool, float], Trial, Case]] = {}
        self._largest = (False, -inf)

    def on(self, variety: Variety, trials: Iterable[Trial]) -> Agreement:
        found = super().on(variety, trials)
        for name, (_, trial, case) in () if found.mismatch else self._noisiest.items():
            if name not in found.left_out and (phrase := self._too_noisy(name)):
                message = f"output '{name}' {phrase}"
                found.mismatch = Mismatch(trial, message, case.variation, case.feeds, name)
                found.compared.clear()
                break
        return found

    def _judge(self, trial: Trial, case: Case, actual: Tensors, expected: Tensors) -> bool:
        found, chosen = self._found, self._tolerance.outputs
        found.expected = [*expected]
        expected = {name: value for name, value in expected.items() if name in (chosen or [name])}
        self.leave_out((name for name in chosen if name not in expected), "is not in the reference")
        is_ordinary = case.variation in ORDINARY and not trial.unusual
        latest, compared = dict[str, Figures](), dict[str, tuple[NDArray[Any], ...]]()
        for name in (n for n in expected if n in actual and n not in found.left_out):
            pair = _arrays(actual[name], expected[name])
            if not pair and (name in self._noise or self._tolerance.min_cosine is not None):
                pair = _joined(actual[name], expected[name])
            if pair:
                kept = self._kept(name, pair[1], case.feeds)
                if not is_ordinary:
                    kept = kept & np.isfinite(pair[1])
                if self._tolerance_of(name).is_coarse or name in self._noise:
                    kept = _without_fill(kept, *pair)  # converters clip the fill of masks
                latest[name] = measure(name, *pair, kept, trial.sizes)
                compared[name] = *pair, kept

        def difference(name: str, a: Any, b: Any) -> str | None:
            if name in latest:
                ours, theirs, kept = compared[name]
                ours = ours if kept.all() else np.where(kept, ours, theirs)
                return self._differs(name, ours, theirs, latest[name], is_ordinary)
            return self._tolerance_of(name).difference(a, b)

        self._difference, was_known = difference, bool(found.mismatch)
        agreed = super()._judge(trial, case, actual, expected)
        if found.mismatch and not was_known:
            found.figures = latest
        elif is_ordinary:
            for name, figures in latest.items():
                found.figures[name] = found.figures.get(name, Figures()) + figures
                if self._tolerance.min_cosine is None or compared[name][1].dtype.kind != "f":
                    self._note_noise(name, figures, trial, case)
                self._note_largest(name, figures, trial, case)
        return agreed

    def _tolerance_of(self, name: str) -> Tolerance:
        return self._tolerance.allowing(self._dtypes.get(name, ()))

    def _kept(self, name: str, expected: NDArray[Any], feeds: Tensors) -> NDArray[np.bool_]:
        """Leave out the padding, unless the reference fills it with one value on purpose."""
        kept = self._padding.kept(name, expected.shape, feeds)
        if kept.all():
            return _ALL
        padding = expected[np.broadcast_to(~kept, expected.shape)]
        return _ALL if padding.size > 1 and (padding == padding[0]).all() else kept

    def _differs(
        self, name: str, ours: NDArray[Any], theirs: NDArray[Any], found: Figures, is_ordinary: bool
    ) -> str | None:
        tolerance, is_float = self._tolerance_of(name), theirs.dtype.kind == "f"
        if not found.largest_error:
            return None
        by_direction = tolerance.min_cosine is not None and is_float and not isnan(found.cosine)
        is_judged = is_ordinary or name not in self._noise
        if by_direction and is_judged and found.cosine < (least := tolerance.min_cosine or 0):
            return f"has a cosine similarity of {found.cosine:.6g}, which is below {least}"
        if found.largest_error == inf and (at := found.place) is not None:
            return f"has {ours[at]!s} at {[*at]}, not {theirs[at]!s}"
        if not tolerance.is_given and by_direction:
            return None
        if not tolerance.is_given and name in self._noise:
            dims = self._inference.axis_flow.dims(name)[: theirs.ndim]
            static = [axis for axis, dim in enumerate(dims) if isinstance(dim, int)]
            return lost_channel(ours, theirs, static) if is_ordinary and is_float else None
        if not tolerance.is_given and tolerance.is_coarse:
            if is_float and is_rounding_noise(ours, theirs, tolerance.least):
                return None
            if not is_float and found.sums.unequal <= _NEAR_TIES * found.sums.count:
                return None
        return tolerance.difference(ours, theirs)

    def _note_noise(self, name: str, figures: Figures, trial: Trial, case: Case) -> None:
        """Keep the run that best shows an output's noise, and prefer a small one."""
        if name in self._noise and not self._tolerance.is_given:
            ratio = noise_ratio(figures)
            rank = trial.is_thorough and ratio > noise_limit(self._noise[name]), ratio
            if name not in self._noisiest or rank > self._noisiest[name][0]:
                self._noisiest[name] = rank, trial, case

    def _note_largest(self, name: str, figures: Figures, trial: Trial, case: Case) -> None:
        """Prefer a small run, since it may be repeated with every tensor recorded."""
        rank = trial.is_thorough, noise_ratio(figures)
        is_usual = case.variation is Variation.USUAL and name not in self._found.left_out
        if is_usual and rank > self._largest:
            self._largest = rank
            self._found.largest = Mismatch(trial, "", feeds=case.feeds, output=name)

    def _too_noisy(self, name: str) -> str | None:
        figures, limit = self._found.figures[name], noise_limit(self._noise[name])
        dtype = self._inference.value(name).shape.dtype
        if dtype.is_float or not dtype or (dtype.is_integer and dtype.bits == 8):
            share, what = noise_ratio(figures), "is off by {:.0%} of its standard deviation"
        else:  # labels
            share = figures.sums.unequal / max(figures.sums.count, 1)
            limit, what = min(limit, 0.5), "differs in {:.0%} of its elements"
        if share <= limit:
            return None
        return f"{what.format(share)} over all runs, and the limit for quantisation is {limit:.0%}"


def _arrays(actual: Any, expected: Any) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return both values as arrays, if they are numbers in one shape."""
    if isinstance(actual, np.ndarray):
        with suppress(ValueError, TypeError, RuntimeError):
            theirs = np.asarray(expected)
            if actual.shape == theirs.shape and {actual.dtype.kind, theirs.dtype.kind} <= {*"biuf"}:
                return actual, theirs
    return None


def _joined(actual: Any, expected: Any) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return the floats of two sequences as arrays, if their items have the same shapes or keys."""
    are_lists = isinstance(actual, list) and isinstance(expected, list | tuple)
    if not are_lists or not actual or len(actual) != len(expected):
        return None
    ours, theirs = [], []
    for a, b in zip(actual, expected):
        are_maps = isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys()
        pair = _arrays(np.array([*a.values()]), [b[k] for k in a]) if are_maps else _arrays(a, b)
        if not pair or pair[0].dtype.kind != "f":
            return None
        ours.append(pair[0].ravel())
        theirs.append(pair[1].ravel())
    return np.concatenate(ours), np.concatenate(theirs)


def _without_fill(
    kept: NDArray[np.bool_], actual: NDArray[Any], expected: NDArray[Any]
) -> NDArray[np.bool_]:
    """Leave out where the reference is below all of float16, and the model is masked too."""
    if expected.dtype.kind != "f" or not (fill := expected < np.finfo(np.float16).min).any():
        return kept
    return np.asarray(kept & ~(fill & (actual <= MASK_FILL) & (expected == expected.min())))
