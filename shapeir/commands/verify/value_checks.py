"""The stages of `verify` that look at values, and what each of them reports."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import IS_DISCRETE, Agreement
from shapeir.commands.verify.backends.choosing import Backend
from shapeir.commands.verify.backends.comparison import BackendResult, compare_on
from shapeir.commands.verify.divergence.locating import Divergence
from shapeir.commands.verify.divergence.wording import placed
from shapeir.commands.verify.extremes import Extremes, ExtremesProbed
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.finiteness import non_finite_finding
from shapeir.commands.verify.magnitude import Magnitude
from shapeir.commands.verify.measuring import MeasuredComparison
from shapeir.commands.verify.precision import Precision, include, judge_precision
from shapeir.commands.verify.probes import Probe
from shapeir.commands.verify.properties.breaks import Break
from shapeir.commands.verify.properties.experiments import Outcome, Subject
from shapeir.commands.verify.properties.runner import Runner
from shapeir.commands.verify.pytorch import is_module
from shapeir.commands.verify.quantisation import allowed_noise, expected_noise, is_same_quantisation
from shapeir.commands.verify.reference import (
    compare_models,
    compare_runs,
    divergence_from,
    divergence_when_optimised,
)
from shapeir.commands.verify.rows import compare_rows, where_rows_mix
from shapeir.commands.verify.runtime import RunError, Runtime
from shapeir.commands.verify.sessions import Run, function_run, model_run, rounded_run
from shapeir.commands.verify.tolerance import Tolerance, computed_dtypes
from shapeir.commands.verify.trials import Planner, Track, Trial
from shapeir.commands.verify.variations import EDGE_VALUES, ORDINARY, Variation
from shapeir.commands.verify.variety import Case, Variety
from shapeir.findings import Evidence, Finding, Severity
from shapeir.findings.runs import NOT_VERIFIED, OUTPUTS_DIFFER, RUN_FAILED
from shapeir.session.options import Options
from shapeir.session.report import Report
from shapeir.session.spellings import texts_of
from shapeir.tensor import DType
from shapeir.tensor.containers import innermost
from shapeir.wording import listed

Function: TypeAlias = Callable[[dict[str, Any]], Any]

_MIXING = "batch-mixing"

_AFTER_OPTIMISING = Tolerance(least=5e-2)
"""Fused kernels round in their own way, and some approximate."""

_HIDDEN_BY_FUSION = "onnxruntime's default optimisation hides this, but other runtimes may not"
_HIDDEN_ROUNDING = (
    "onnxruntime hides this on the CPU, where it computes float16 in float32; "
    "shapeir fix --float16 keeps in float32 the nodes that need it"
)


class Numbers:
    """Each stage adds to `findings`."""

    def __init__(
        self, inference: Inference, runtime: Runtime, trials: Sequence[Trial], track: Track
    ) -> None:
        """`trials` are those in which the model is known to run."""
        self._inference, self._runtime, self._track = inference, runtime, track
        self._trials = trials
        self._given = [trial for trial in trials if trial.kind is SampleKind.GIVEN]
        self._deployed: Run | None = None  # with default optimisation, if that works
        self._is_changed_by_optimising = False
        self.findings: list[Finding] = []
        self.divergence: Divergence | None = None  # from the reference

    def watch_values(self, for_precision: bool) -> Precision | None:
        """Look for NaN and inf in every tensor and, if asked, for what float16 cannot hold."""
        magnitudes: dict[str, Magnitude] = {}
        found: list[Finding] = []
        try:
            for trial, case, records in self._watched_runs():
                feeds = case.feeds
                if finding := non_finite_finding(self._inference, trial, feeds, records):
                    found.append(_as_hazard(finding, case.variation) if case.changed else finding)
                fed = [
                    (name, Extremes.of(array))
                    for name, array in feeds.items()
                    if isinstance(array, np.ndarray) and array.dtype.kind == "f"
                ]
                for name, extremes in (*fed, *((probe.tensor, seen) for probe, seen in records)):
                    include(magnitudes.setdefault(name, Magnitude()), extremes)
        except RunError as error:
            self._not_verified(
                f"its intermediate values cannot be read: {error}", was_asked=for_precision
            )
            for_precision = False
        self.findings += sorted(found, key=lambda finding: finding.severity.order)[:1]
        precision = judge_precision(self._inference, magnitudes) if for_precision else None
        self.findings += precision.findings() if precision else ()
        return precision

    def _watched_runs(self) -> Iterator[tuple[Trial, Case, list[tuple[Probe, Extremes]]]]:
        """Yield each run's trial, its feeds, and its tensors."""
        inference, runtime = self._inference, self._runtime
        probed, variety = ExtremesProbed(inference), Variety(inference, (*ORDINARY, *EDGE_VALUES))
        runtime.load(inference.graph.file, probed.model)
        small = [trial for trial in self._trials if trial.kind is SampleKind.SMALL]
        for trial in self._track(self._trials, "values"):
            is_last = bool(small) and trial is small[-1]
            cases = variety.cases(replace(trial, is_thorough=is_last))
            for case in islice(cases, None if trial.kind is SampleKind.SMALL else 1):
                try:
                    yield trial, case, [*probed.extremes(runtime.trace(probed.trace, case.feeds))]
                except RunError:
                    if case.variation is Variation.USUAL:
                        raise

    @cached_property
    def _plain(self) -> Run:
        """The nodes as they are. It takes the runtime over, so `watch_values` must come first."""
        return rounded_run(self._runtime, self._inference)

    def optimised(self, runtime: Runtime) -> Agreement | None:
        """Load the model in `runtime` as users deploy it, and run it beside its plain nodes."""
        inference = self._inference
        # With rounding on one side only, an overflow would be blamed on the optimisation.
        is_narrow = _computes_in_float16(inference)
        plain = model_run(self._runtime, inference.graph) if is_narrow else self._plain
        help = "it works with graph_optimization_level set to ORT_DISABLE_ALL"
        try:
            run = model_run(runtime, inference.graph, optimised=True)
        except RunError as error:
            message = f"the model does not load with default optimisation: {error}"
            self.findings.append(RUN_FAILED.at(None, message, help=help))
            return None
        noise, outputs = expected_noise(inference), inference.graph.main.outputs
        comparison = MeasuredComparison(inference, run, plain, _AFTER_OPTIMISING, noise)
        for name in outputs:
            dtype = innermost(inference.value(name).type).dtype
            if not dtype.is_float:
                comparison.leave_out([name], IS_DISCRETE if dtype else "has an unknown type")
        agreement = comparison.on(Variety(inference, ()), self._track(self._trials, "optimised"))
        self._deployed = None if agreement.failure else run
        if failure := agreement.failure:
            message = f"with default optimisation, the run{failure.trial.where} failed: "
            found = RUN_FAILED.at(None, message + failure.message, help=help)
            self.findings.append(replace(found, evidence=Evidence(failure.feeds)))
        if mismatch := agreement.mismatch:
            message = f"with default optimisation{mismatch.where}, {mismatch.message}"
            found = OUTPUTS_DIFFER.at(None, message, severity=Severity.WARNING)
            divergence = divergence_when_optimised(inference, mismatch)
            self.findings.append(placed(found, divergence, "optimised model"))
            self._is_changed_by_optimising = True
        return agreement

    def rows(self, report: Report, tolerance: Tolerance) -> Agreement | None:
        """Run a batch beside its rows, to confirm what `check` found or to decide what it left."""
        batch = report.batch
        if batch.dim is None:
            return None
        run = self._plain
        agreement = compare_rows(
            self._inference,
            batch.dim,
            run,
            tolerance,
            tied=batch.tied,
            given=self._given,
            track=self._track,
        )
        known = [finding for finding in report.passes.findings if finding.code == _MIXING]
        if mismatch := agreement.mismatch:
            seen = f"compared with its rows run alone{mismatch.where}, {mismatch.message}"
            broken = where_rows_mix(self._inference, (batch.dim, *batch.tied), mismatch)
            if known:
                self.findings.append(_confirmed(known[0], broken, seen))
            else:
                help = "allow rounding with --rtol and --atol" if batch.independent else None
                message = f"the rows of a batch mix: {seen}"
                code, evidence = report.gate.codes[_MIXING], Evidence(mismatch.feeds)
                found = code.at(None, message, help=help, evidence=evidence)
                self.findings.append(broken.placed(found))
        else:  # runs that agree do not clear a model: other data may show the fault
            self.findings += known
        return agreement

    def properties(self, report: Report, options: Options, tolerance: Tolerance) -> list[Outcome]:
        """Run the model against itself, for each property that it should have."""
        inference = self._inference
        named = ([*texts_of(texts)] for texts in (options.mask, options.causal, options.state))
        tools = Planner(inference), Feeder(inference), self._plain
        with options.naming_config():
            runner = Runner(
                Subject(inference, report.batch, *tools, self._given, *named), tolerance
            )
            outcomes = runner.outcomes()
        self.findings += runner.findings
        return outcomes

    def against(self, reference: Inference | Function, tolerance: Tolerance) -> Agreement:
        inference = self._inference
        models = [model for model in (inference, reference) if isinstance(model, Inference)]
        is_narrow = any(map(_computes_in_float16, models))
        compare = self._compared_as_rounded if is_narrow else self._compared_as_deployed
        agreement, help = compare(reference, tolerance)
        help = help or next((f"they agree{t.where}" for t in agreement.compared[-1:]), None)
        if mismatch := agreement.mismatch:
            if mismatch.output and mismatch.output not in inference.graph.main.outputs:
                help = "if it was left out on purpose, name the outputs to compare with --outputs"
            message = f"against the reference{mismatch.where}, {mismatch.message}"
            found = OUTPUTS_DIFFER.at(None, message, help=help, evidence=Evidence(mismatch.feeds))
            self.findings.append(placed(found, self.divergence))
        if failure := agreement.failure:
            message = f"the reference runs{failure.trial.where}, but the model fails: "
            found = OUTPUTS_DIFFER.at(None, message + failure.message)
            self.findings.append(replace(found, evidence=Evidence(failure.feeds)))
        self._report_gaps(agreement, tolerance)
        return agreement

    def on_backend(self, backend: Backend, tolerance: Tolerance) -> BackendResult:
        rest = (tolerance, self._trials, self._track)
        result = compare_on(backend, self._inference, self._plain, *rest)
        self.findings += result.findings
        self.divergence = result.divergence
        if result.on_backend:
            self._report_gaps(result.agreement, tolerance)
        return result

    def _report_gaps(self, agreement: Agreement, tolerance: Tolerance) -> None:
        gaps = [f"the reference fails{t.where}: {reason}" for t, reason in agreement.failed[:1]]
        gaps += (f"output '{name}' {reason}" for name, reason in agreement.left_out.items())
        if agreement.agrees is None:
            message = (
                f"nothing was compared, because {listed(gaps or ['the reference has no outputs'])}"
            )
            self._not_verified(message, was_asked=True)
        elif gaps:
            message = f"some outputs or sizes were not compared, because {listed(gaps)}"
            self._not_verified(message, any(n in agreement.left_out for n in tolerance.outputs))

    def _compared_as_deployed(
        self, reference: Inference | Function, tolerance: Tolerance
    ) -> tuple[Agreement, str | None]:
        """Compare with default optimisation. Also return what hides a mismatch, if anything."""
        inference = self._inference
        # Two copies of one quantised model round alike only while their nodes run as they are.
        is_copy = isinstance(reference, Inference) and is_same_quantisation(inference, reference)
        run = self._plain if is_copy else self._deployed or self._plain
        if optimised := run is self._deployed:
            self._runtime.close()  # frees the weights of the plain run
        agreement = self._compared(run, reference, tolerance, optimised)
        if self._is_changed_by_optimising and self.divergence and not self.divergence.start:
            self.divergence = None  # the nodes were recorded as they are, and then agree
        if self._is_changed_by_optimising and optimised and agreement.agrees:
            plain = self._compared(self._plain, reference, tolerance)
            if plain.mismatch:
                return plain, _HIDDEN_BY_FUSION
        return agreement, None

    def _compared_as_rounded(
        self, reference: Inference | Function, tolerance: Tolerance
    ) -> tuple[Agreement, str | None]:
        """Compare as a GPU computes float16. Also return what hides a mismatch, if anything."""
        agreement = self._compared(self._plain, reference, tolerance)
        if agreement.agrees and self._is_changed_by_optimising:
            deployed, help = self._compared_as_deployed(reference, tolerance)
            return (agreement, None) if deployed.agrees else (deployed, help)
        mismatch = agreement.mismatch
        is_hidden = mismatch and self._agrees_on_cpu(reference, tolerance, mismatch.trial)
        return agreement, _HIDDEN_ROUNDING if is_hidden else None

    def _agrees_on_cpu(
        self, reference: Inference | Function, tolerance: Tolerance, trial: Trial
    ) -> bool:
        """Return whether a trial passes as onnxruntime runs it, with no other noise to blame."""
        inference, run = self._inference, self._deployed
        if not run or not isinstance(reference, Inference) or allowed_noise(inference, reference):
            return False
        found = compare_models(inference, run, reference, tolerance, [trial], optimised=True)
        return bool(found.agrees)

    def _compared(
        self,
        run: Run,
        reference: Inference | Function,
        tolerance: Tolerance,
        optimised: bool = False,
    ) -> Agreement:
        """Compare a run with the reference, and set `divergence` to where they part."""
        inference, rest = self._inference, (tolerance, self._given, self._track)
        if isinstance(reference, Inference):
            agreement = compare_models(inference, run, reference, *rest, optimised=optimised)
            if agreement.mismatch:
                try:
                    self.divergence = divergence_from(inference, reference, agreement.mismatch)
                except RunError as error:
                    self._not_verified(f"no node can be named: {error}", was_asked=False)
            return agreement
        if is_module(reference):
            from shapeir.commands.verify.pytorch.comparison import compare_with_module

            agreement, self.divergence, notes = compare_with_module(
                inference, run, reference, *rest
            )
            self.findings += [note for note in notes if note not in self.findings]
            return agreement
        function = function_run(reference, inference.graph.main.outputs)
        return compare_runs(inference, run, function, *rest)

    def _not_verified(self, message: str, was_asked: bool) -> None:
        severity = Severity.ERROR if was_asked else None
        self.findings.append(NOT_VERIFIED.at(None, message, severity=severity))


def _computes_in_float16(inference: Inference) -> bool:
    return DType.FLOAT16 in computed_dtypes(inference)


def _confirmed(known: Finding, broken: Break, seen: str) -> Finding:
    """Return a finding of `check`, with the node at which a run shows it, if that is another."""
    message, start = f"{known.message}; a run confirms it", broken.placed(known).node
    if start is None or start == known.node:
        return replace(known, message=f"{message}: {seen}")
    related = (*dict.fromkeys((start, *known.related)),)
    return replace(known, message=f"{message}, from {start} on: {seen}", related=related)


def _as_hazard(finding: Finding, variation: Variation) -> Finding:
    """Return a finding of the varied feeds as an info, since the model may never get such data."""
    inputs = "negative or padded inputs" if variation is Variation.VARIED else variation
    help = f"this was seen only with {inputs}; if those can occur, guard the node"
    return replace(finding, severity=Severity.INFO, help=help)
