"""Comparing a model with a PyTorch module, and naming the submodule at which they part."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement, Mismatch
from shapeir.commands.verify.divergence.dataflow import Dataflow
from shapeir.commands.verify.divergence.locating import Divergence, locate
from shapeir.commands.verify.divergence.pairing import pair_by_values
from shapeir.commands.verify.pytorch.module import ModuleReference
from shapeir.commands.verify.pytorch.state import values_kept
from shapeir.commands.verify.pytorch.submodules import in_submodule
from shapeir.commands.verify.recording import Recording, record
from shapeir.commands.verify.reference import compare_runs
from shapeir.commands.verify.runtime import RunError
from shapeir.commands.verify.sessions import Run
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Track, Trial
from shapeir.findings import Finding
from shapeir.findings.runs import NOT_VERIFIED


def compare_with_module(
    inference: Inference,
    run: Run,
    module: torch.nn.Module,
    tolerance: Tolerance,
    given: Sequence[Trial],
    track: Track,
) -> tuple[Agreement, Divergence | None, list[Finding]]:
    """Return how the two agree, where they part, and the warnings about the module."""
    reference = ModuleReference(module, inference)
    tolerance = tolerance.allowing(reference.dtypes)
    least = tolerance.following(inference).least
    with values_kept(module.parameters()):  # once, since few modules write to them
        agreement = compare_runs(inference, run, reference.run, tolerance, given, track)
        mismatch = agreement.mismatch
        try:
            divergence = _divergence(inference, reference, mismatch, least) if mismatch else None
        except RunError as error:
            note = NOT_VERIFIED.at(None, f"no node can be named: {error}")
            return agreement, None, [*reference.findings, note]
    return agreement, divergence, reference.findings


def _divergence(
    inference: Inference, reference: ModuleReference, mismatch: Mismatch, least: float
) -> Divergence | None:
    if mismatch.output not in inference.graph.main.outputs:
        return None
    with record(inference, mismatch.feeds) as actual, Recording() as expected:
        theirs = reference.watched(mismatch.feeds, mismatch.output, expected)
        if failure := actual.failure or expected.failure:
            raise RunError(failure)
        if not theirs.calls:
            return None
        ours = Dataflow(actual, inference, mismatch.output)
        pairs = pair_by_values(ours, theirs)
        divergence = locate(ours, theirs, pairs)
        return divergence and in_submodule(divergence, ours, theirs, pairs, least)
