"""How far a float16 copy is from the model in float32, and where that starts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.masks import MASK_FILL
from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.float16.samples import Sample
from shapeir.commands.verify.closeness import is_rounding_noise
from shapeir.commands.verify.recording import record
from shapeir.commands.verify.runtime import RunError, Runtime
from shapeir.commands.verify.sessions import Run
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.graph import Node
from shapeir.tensor import DType

MAX_ERROR = 0.01
"""The limit on the error of an output, as a share of its root mean square."""

_MAX_FLIPS = 0.05
"""The share of an output's labels or indices that may change, as they do in a near tie."""

_ONE_ROUNDING = 3e-4
_TOLERANCE = Tolerance().allowing([DType.FLOAT16])


@dataclass(frozen=True)
class Miss:
    """A sample on which a copy is not close enough."""

    sample: Sample
    message: str


class Judge:
    """Compares the outputs of a copy with those of the samples."""

    def __init__(self, inference: Inference, run: Run) -> None:
        is_random = inference.dependence.is_random
        self._random = {name for name in inference.graph.main.outputs if is_random(name)}
        self._run = run
        self.worst = 0.0  # the largest error of a float output so far

    def miss(self, sample: Sample) -> Miss | None:
        try:
            outputs = self._run(sample.feeds)
        except RunError as error:
            return Miss(sample, f"the copy fails{sample.trial.where}: {error}")
        for name, expected in sample.outputs.items():
            is_loose = sample.is_edge or name in self._random
            if phrase := difference(outputs[name], expected, is_loose):
                return Miss(sample, f"output '{name}'{sample.trial.where} {phrase}")
            for ours, theirs in () if is_loose else zip(_arrays(outputs[name]), _arrays(expected)):
                self.worst = max(
                    self.worst, _error(ours, theirs) if theirs.dtype.kind == "f" else 0
                )
        return None


def difference(actual: Any, expected: Any, is_loose: bool = False) -> str | None:
    """Return how an output is further off than float16 explains, in words that follow its name.

    One that `is_loose` only has to be finite.
    """
    ours, theirs = [*_arrays(actual)], [*_arrays(expected)]
    if len(ours) != len(theirs) and not is_loose:
        return "has another length"
    return next(filter(None, (_difference(*pair, is_loose) for pair in zip(ours, theirs))), None)


def _difference(ours: NDArray[Any], theirs: NDArray[Any], is_loose: bool) -> str | None:
    if ours.shape != theirs.shape:
        return None if is_loose else "has another shape"
    if theirs.dtype.kind != "f":
        flips = int((ours != theirs).sum())
        is_close = is_loose or flips <= _MAX_FLIPS * theirs.size
        return None if is_close else f"differs in {flips:,} of {theirs.size:,} elements"
    if (np.isfinite(theirs) & ~np.isfinite(ours)).any():
        return "is not finite"
    if is_loose or not theirs.size:
        return None
    if (error := _error(ours, theirs)) > MAX_ERROR:
        return f"is off by {error:.1%}"
    # Small values, such as scores beside pixel coordinates, count for little in that error.
    is_noise = is_rounding_noise(ours, theirs, _TOLERANCE.least)
    return None if is_noise else _TOLERANCE.difference(ours, theirs)


def suspects(wide: Inference, copy: Inference, sample: Sample, runtime: Runtime) -> list[Node]:
    """Return the nodes of `wide` that magnify the error of the copy, the worst first."""
    errors: dict[str, float] = {}
    with record(wide, sample.feeds, runtime) as theirs, record(copy, sample.feeds, runtime) as ours:
        twins = {(entry.tensor, entry.trips): entry for entry in ours}
        for entry in theirs:
            twin = twins.get((entry.tensor, entry.trips))
            if twin and not wide.graph.tensor(entry.tensor).is_constant:
                error = _error(ours.array(twin), theirs.array(entry))
                errors[entry.tensor] = max(min(error, 1), errors.get(entry.tensor, 0))
    gains = {}
    for node in wide.graph.operators():
        before = max((errors.get(name, 0) for name in node.inputs), default=0)
        # The copy lacks the result of a Cast that had nothing to do.
        after = max((errors.setdefault(name, before) for name in node.outputs), default=0)
        if not node.bodies and after > before:
            # A jump counts for less if the error is still small after it.
            gains[node] = after / max(before, _ONE_ROUNDING) * min(1, after / MAX_ERROR)
    return sorted(gains, key=gains.__getitem__, reverse=True)


def _error(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """Return the error as a share of the root mean square. The fill of a mask does not count."""
    if ours.shape != theirs.shape:
        return inf
    if theirs.dtype.kind != "f":
        return sqrt(np.mean(ours != theirs)) if theirs.size else 0.0
    counts = np.isfinite(theirs) & ~((theirs <= MASK_FILL) & (ours <= MASK_FILL))
    ours, theirs = ours[counts].astype(np.float64), theirs[counts].astype(np.float64)
    if not np.isfinite(ours).all():
        return inf
    return float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))


def _arrays(output: Any) -> Iterator[NDArray[Any]]:
    """Yield the arrays in a tensor, a sequence or a map."""
    if isinstance(output, list):
        for item in output:
            yield from _arrays(item)
    elif output is not None:
        yield np.asarray([*output.values()] if isinstance(output, Mapping) else output)
