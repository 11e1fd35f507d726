"""The order of the checks of a config: the text, the settings, the load, and then requests."""

from collections.abc import Iterator
from dataclasses import replace

from shapeir.analysis.manager import Analyses
from shapeir.findings import Finding
from shapeir.findings.triton import TRITON_DOUBT
from shapeir.triton.config import Config
from shapeir.triton.loading import completed, completion_faults, load_faults
from shapeir.triton.repository import folder_faults
from shapeir.triton.requests import request_faults
from shapeir.triton.sequences import sequence_faults
from shapeir.triton.settings import engine_fault, setting_faults, text_faults
from shapeir.triton.signature import ReportedSignature
from shapeir.triton.warmup import warmup_faults

NEEDS_BFLOAT16 = "bfloat16, which needs an onnxruntime backend from March 2026 or later"
_NO_OPTIMIZATION = 2  # as a level of `optimization.graph`


def config_faults(config: Config, analyses: Analyses) -> Iterator[Finding]:
    """Yield all that is wrong with a config that a user wrote."""
    top = config.fields
    yield from text_faults(config)
    if fault := engine_fault(top):
        yield fault
        return
    yield from setting_faults(top)
    yield from sequence_faults(top.sequence_batching)
    if config.folder:
        yield from folder_faults(top, config.folder)
    folds = top.optimization.graph.level != _NO_OPTIMIZATION
    signature = ReportedSignature.of(analyses.inference, folds)
    yield from disagreements(config, signature, analyses)
    if names := bfloat16_tensors(completed(config, signature)):
        message = f"'{names[0]}' is {NEEDS_BFLOAT16}"
        yield TRITON_DOUBT.at(None, message, facts={"data_type": "TYPE_BF16"})


def bfloat16_tensors(config: Config) -> list[str]:
    entries = (*config.inputs, *config.outputs)
    return [entry.name for entry in entries if entry.data_type == "TYPE_BF16"]


def disagreements(
    written: Config, signature: ReportedSignature, analyses: Analyses
) -> Iterator[Finding]:
    """Yield what stops the load of this model, or else what goes wrong with requests."""
    config = completed(written, signature)
    faults = [*load_faults(config, signature)] or [*completion_faults(written, signature)]
    if not faults:
        # Triton admits what the config says, whatever sizes the user gave to shapeir.
        free = analyses.at(replace(analyses.sizes, shapes={}, dims={}, ties={}, batch=()))
        faults = [*warmup_faults(config, signature, free), *request_faults(config, signature, free)]
    if (config.max_batch_size, config.scheduler) != (written.max_batch_size, written.scheduler):
        cause = (
            "the config lacks its inputs or its outputs, so by default Triton completes it "
            f"with max_batch_size: {config.max_batch_size} and {config.scheduler}"
        )
        faults = [replace(fault, cause=cause) for fault in faults]
    yield from faults
