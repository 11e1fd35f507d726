"""Comparing a model with another model or with a function, at sizes where tracing goes wrong."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement, Mismatch
from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.locating import Divergence, follow
from shapeir.commands.verify.divergence.pairing import pair_by_values
from shapeir.commands.verify.measuring import MeasuredComparison
from shapeir.commands.verify.outputs import output_names
from shapeir.commands.verify.quantisation import allowed_noise
from shapeir.commands.verify.real_inputs import numpy_dtype
from shapeir.commands.verify.recording import record
from shapeir.commands.verify.runtime import RunError, Runtime, new_runtime
from shapeir.commands.verify.sampling import reference_trials
from shapeir.commands.verify.sessions import Run, Tensors, model_run, rounded_run
from shapeir.commands.verify.tolerance import Tolerance, output_dtypes
from shapeir.commands.verify.trials import Track, Trial, quietly
from shapeir.commands.verify.variations import MEANINGFUL, Variation
from shapeir.commands.verify.variety import Variety
from shapeir.errors import OptionError, ShapeirError
from shapeir.graph.loading import load
from shapeir.tensor import TensorShape
from shapeir.wording import listed


@dataclass(frozen=True)
class ErrorTrace:
    """The error of each tensor on the way to one output, in one run."""

    run: Mismatch
    divergence: Divergence | None
    failure: str | None = None  # why there is none


def compare_models(
    inference: Inference,
    run: Run,
    other: Inference,
    tolerance: Tolerance,
    given: Sequence[Trial] = (),
    track: Track = quietly,
    optimised: bool = False,
) -> Agreement:
    """Compare a model with `other`, on the `given` trials or else at sizes from both contracts.

    Raises `ShapeirError` if `other` does not load, or needs an input that the model does not have.
    """
    needed = (node.outputs[0] for node in other.graph.inputs)
    if missing := [f"'{name}'" for name in needed if name not in inference.declared]:
        raise OptionError(f"the reference needs {listed(missing)}, which the model does not take")
    names = output_names(inference, other)
    with new_runtime() as runtime:
        try:
            run_other = _loaded(runtime, other, optimised)
        except RunError as error:
            raise RunError(f"the reference does not load: {error}") from None

        def reference(feeds: Tensors) -> Tensors:
            outputs = run_other(converted_feeds(feeds, other))
            return {name: outputs[twin] for name, twin in names.items()}

        return compare_runs(inference, run, reference, tolerance, given, track, other)


def _loaded(runtime: Runtime, other: Inference, optimised: bool) -> Run:
    """Load a reference as it is deployed if that is asked for and works, and else rounded."""
    if optimised:
        with suppress(RunError):
            return model_run(runtime, other.graph, optimised=True)
    return rounded_run(runtime, other)


def compare_runs(
    inference: Inference,
    run: Run,
    reference: Run,
    tolerance: Tolerance,
    given: Sequence[Trial] = (),
    track: Track = quietly,
    other: Inference | None = None,
) -> Agreement:
    """Compare a model with any `reference`, which may be the run of the model `other`."""
    noise = allowed_noise(inference, other)
    trials = track(given or reference_trials(inference, other), "reference")
    dtypes = output_dtypes(inference, other)
    comparison = MeasuredComparison(inference, run, reference, tolerance, noise, dtypes=dtypes)
    variations = (*MEANINGFUL, Variation.LEFT_PADDED, Variation.TWOS)
    return comparison.on(Variety(inference, variations, other), trials)


def divergence_from(
    inference: Inference, other: Inference, mismatch: Mismatch
) -> Divergence | None:
    """Repeat the run of a mismatch in both models, and return where they part.

    Raises `RunError` if a run cannot be recorded.
    """
    found = _followed(inference, other, mismatch)
    return found if found and found.nodes else None


def error_trace(
    inference: Inference, other: Inference, agreement: Agreement, known: Divergence | None
) -> ErrorTrace | None:
    """Follow the output that differs, or else the one with the largest error."""
    mismatch = agreement.mismatch
    if mismatch and known:
        return ErrorTrace(mismatch, known)
    is_ours = mismatch and mismatch.output in inference.graph.main.outputs
    if not (run := mismatch if is_ours else agreement.largest):
        return None
    try:
        return ErrorTrace(run, _followed(inference, other, run))
    except RunError as error:
        return ErrorTrace(run, None, str(error))


def _followed(inference: Inference, other: Inference, mismatch: Mismatch) -> Divergence | None:
    output, feeds = mismatch.output, mismatch.feeds
    if output not in inference.graph.main.outputs:
        return None
    with (
        new_runtime() as runtime,
        record(inference, feeds, runtime) as actual,
        record(other, converted_feeds(feeds, other), runtime) as expected,
    ):
        runtime.close()  # frees its sessions
        if failure := actual.failure or expected.failure:
            raise RunError(failure)
        ours = Dataflow(actual, inference, output)
        theirs = Dataflow(expected, other, output_names(inference, other)[output])
        return follow(ours, theirs, pair_by_values(ours, theirs))


def divergence_when_optimised(inference: Inference, mismatch: Mismatch) -> Divergence | None:
    """Return the nodes whose results change for good with default optimisation."""
    with new_runtime() as runtime, suppress(ShapeirError):
        path = runtime.save_optimised(inference.graph.file)
        runtime.close()
        optimised = Inference(load(path), inference.rules, inference.sizes)
        divergence = divergence_from(inference, optimised, mismatch)
        return divergence if divergence and divergence.start else None
    return None


def converted_feeds(feeds: Tensors, other: Inference) -> Tensors:
    """Return the feeds that `other` takes, in its own dtypes."""
    converted = {name: value for name, value in feeds.items() if name in other.declared}
    for name, value in converted.items():
        kind = other.declared[name]
        if isinstance(value, np.ndarray) and isinstance(kind, TensorShape) and kind.dtype:
            try:
                with np.errstate(all="ignore"):  # the fill of a mask may become -inf
                    converted[name] = value.astype(numpy_dtype(kind.dtype), copy=False)
            except ValueError:
                raise RunError(f"it takes '{name}' as {kind.dtype}") from None
            is_integral = value.dtype.kind in "iu" and kind.dtype.is_integer
            if is_integral and not np.array_equal(converted[name], value):
                raise RunError(f"it takes '{name}' as {kind.dtype}, which cannot hold its values")
    return converted
