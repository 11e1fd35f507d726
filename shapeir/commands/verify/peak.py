"""The memory that onnxruntime really takes, held against a budget."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shapeir.analysis.contract.limits import worst_case
from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.contract.terms import format_sizes
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.real_inputs import Arrays, ranks_of
from shapeir.commands.verify.runtime import RunError, new_runtime
from shapeir.commands.verify.trials import Planner, Trial
from shapeir.dims import Dim
from shapeir.findings import Finding
from shapeir.wording import byte_size, listed
from shapeir_passes.budget import OVER_BUDGET, UNDECIDED_BUDGET


@dataclass(frozen=True)
class Peak:
    """The most resident memory of a process that loaded the model and ran it."""

    bytes: int
    idle_bytes: int  # Python and onnxruntime, before the model is loaded
    budget: int
    sizes: Mapping[str, int]

    @property
    def where(self) -> str:
        return f" at {format_sizes(self.sizes)}" if self.sizes else ""


def judge_peak(
    inference: Inference, tensor_bytes: Dim, budget: int, real: Sequence[Arrays]
) -> tuple[Peak | None, list[Finding]]:
    """Measure the peak on the `real` inputs, or else at the sizes where `tensor_bytes` is most."""
    inference = inference.with_ranks(ranks_of(real))
    planner = Planner(inference)
    try:
        if sys.platform != "linux":
            raise RunError("that works only on Linux")
        trials = [*map(planner.given, real)] or [_worst_trial(planner, tensor_bytes)]
        peaks = [_measure(inference, trial, budget) for trial in trials]
    except RunError as reason:
        return None, [UNDECIDED_BUDGET.at(None, f"peak memory was not measured: {reason}")]
    peak = max(peaks, key=lambda measured: measured.bytes)
    if peak.bytes <= budget:
        return peak, []
    message = (
        f"onnxruntime took {byte_size(peak.bytes)}{peak.where}, which is "
        f"{byte_size(peak.bytes - budget)} over the budget of {byte_size(budget)}"
    )
    cause = f"the process takes {byte_size(peak.idle_bytes)} before it loads the model"
    return peak, [OVER_BUDGET.at(None, message, cause=cause)]


def _worst_trial(planner: Planner, tensor_bytes: Dim) -> Trial:
    worst = worst_case(planner.contract, tensor_bytes)
    if worst.open_dims:
        raise RunError(
            f"there is no upper limit for {listed(worst.open_dims)}; give sizes with --dim, or "
            "--inputs"
        )
    if worst.reached > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2:
        raise RunError(
            f"the tensors alone take {byte_size(worst.reached)}, "
            "which is over half of this machine's memory"
        )
    if (sizes := planner.sampler.near({}, worst.sizes)) is None:
        raise RunError("no sizes were found at which to run the model")
    return Trial(SampleKind.EDGE, sizes)


def _measure(inference: Inference, trial: Trial, budget: int) -> Peak:
    """Run one trial in a new process, since a process never forgets its peak."""
    feeds = Feeder(inference).feeds(trial.sizes, trial.real)
    with new_runtime() as runtime:
        idle_bytes, peak_bytes = runtime.measure(inference.graph.file, feeds)
    return Peak(peak_bytes, idle_bytes, budget, {**inference.pinned, **trial.sizes})
