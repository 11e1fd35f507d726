"""Running a repaired model beside the model that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shapeir.analysis.shapes import Sizes, infer_shapes
from shapeir.files import ModelFile
from shapeir.graph.loading import build
from shapeir.inference import RuleBook
from shapeir.repairs.changes import RepairError
from shapeir.verification.agreement import Agreement
from shapeir.verification.reference import compare_runs
from shapeir.verification.rows import compare_rows
from shapeir.verification.runtime import Runtime, new_runtime
from shapeir.verification.sessions import Run, RunError, model_run
from shapeir.verification.tolerance import Tolerance
from shapeir.wording import counted, listed


@dataclass(frozen=True)
class Comparer:
    """Each method returns what the runs have shown, or raises `RepairError`."""

    original: ModelFile
    repaired: ModelFile  # after the plain repairs; it stands in for an original that does not load
    rules: RuleBook
    tolerance: Tolerance

    def rows(self, batched: ModelFile, dim: str, step: int, sizes: Sizes) -> str:
        """Compare a batch with its rows, which the original runs `step` at a time."""
        values = Sizes(values=sizes.values, value_ranges=sizes.value_ranges)  # the batch stays free
        inference = infer_shapes(build(batched), self.rules, values)
        with self._runs(batched, None) as (run, reference, name):
            found = compare_rows(
                inference, dim, run, self.tolerance, reference=reference, step=step
            )
        return _shown(found, f"{name}, row by row,")

    def outputs(self, result: ModelFile, sizes: Sizes, batched: ModelFile | None) -> str:
        """Compare the result with the model that has the new batch, or else with the original."""
        inference = infer_shapes(build(batched or self.repaired), self.rules, sizes)
        with self._runs(result, batched) as (run, reference, name):
            found = compare_runs(inference, run, reference, self.tolerance)
        if name == _STAND_IN and result.proto == self.repaired.proto and found.agrees:
            runs = counted(len(found.compared), "size")
            return f"the result runs at {runs}; the original does not load, so nothing was compared"
        return _shown(found, name)

    @contextmanager
    def _runs(self, result: ModelFile, batched: ModelFile | None) -> Iterator[tuple[Run, Run, str]]:
        """Give the result, its reference, and what to call that."""
        with new_runtime() as ours, new_runtime() as theirs:
            run = _loaded(ours, result, "the result")
            if batched:
                name = "the model with the new batch"
                reference = _loaded(theirs, batched, name)
            else:
                try:
                    reference, name = model_run(theirs, build(self.original)), "the original"
                except RunError:
                    reference, name = _loaded(theirs, self.repaired, _STAND_IN), _STAND_IN
            yield run, reference, name


_STAND_IN = "the original as repaired to load"


def _loaded(runtime: Runtime, file: ModelFile, name: str) -> Run:
    try:
        return model_run(runtime, build(file))
    except RunError as error:
        raise RepairError(f"cannot verify: {name} does not load: {error}") from None


def _shown(found: Agreement, reference: str) -> str:
    left_out = listed(f"'{name}' {reason}" for name, reason in found.left_out.items())
    if found.agrees is True:
        agrees = f"the result agrees with {reference} at {counted(len(found.compared), 'size')}"
        return f"{agrees}; not compared: {left_out}" if left_out else agrees
    if found.mismatch:
        where, message = found.mismatch.trial.where, found.mismatch.message
        raise RepairError(f"the result differs from {reference.rstrip(',')}{where}: {message}")
    if found.failure:
        raise RepairError(f"the result fails{found.failure.trial.where}: {found.failure.message}")
    if found.failed:
        trial, message = found.failed[0]
        raise RepairError(
            f"cannot verify: the original fails on generated inputs{trial.where} (--dim and "
            f"--value choose others): {message}"
        )
    raise RepairError(f"cannot verify: {left_out or 'no size was found that can be run'}")
