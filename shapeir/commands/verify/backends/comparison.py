"""Running a model on a backend beside the CPU, and saying what that shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement, Mismatch
from shapeir.commands.verify.backends import OPENVINO
from shapeir.commands.verify.backends.choosing import TARGETS, Backend
from shapeir.commands.verify.backends.locating import divergence_on, failing_node
from shapeir.commands.verify.divergence import Divergence, placed
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.measuring import MeasuredComparison
from shapeir.commands.verify.quantisation import allowed_noise
from shapeir.commands.verify.runtime import Answer, Ending, Runtime, new_runtime
from shapeir.commands.verify.sampling import reference_trials
from shapeir.commands.verify.sessions import Run, RunError, Tensors, loaded_run
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Track, Trial
from shapeir.commands.verify.variety import ORDINARY, Variety
from shapeir.findings import Evidence, Finding, Severity
from shapeir.findings.runs import NOT_VERIFIED, OUTPUTS_DIFFER, RUN_FAILED
from shapeir.tensor import DType


class Assigned(NamedTuple):
    """A node as the backend has it, which may be a fusion of several of the model's."""

    op_type: str
    name: str


@dataclass
class BackendResult:
    backend: Backend
    on_backend: Sequence[Assigned] = ()
    on_cpu: Sequence[Assigned] = ()
    agreement: Agreement = field(default_factory=Agreement)
    divergence: Divergence | None = None
    findings: list[Finding] = field(default_factory=list)


def compare_on(
    backend: Backend,
    inference: Inference,
    cpu: Run,
    tolerance: Tolerance,
    trials: Sequence[Trial],
    track: Track,
) -> BackendResult:
    """Run a model as it is deployed on a backend. It is known to run on the CPU in `trials`."""
    with new_runtime(backend.provider) as runtime:
        return _Stage(backend, runtime, inference, cpu, tolerance).run(trials, track)


class _Stage:
    def __init__(
        self, backend: Backend, runtime: Runtime, inference: Inference, cpu: Run, limits: Tolerance
    ) -> None:
        self._backend, self._runtime, self._inference, self._cpu = backend, runtime, inference, cpu
        self._name, self._result = backend.name, BackendResult(backend)
        narrow = [DType.FLOAT16] if backend.narrow_float else []
        self._tolerance = limits.following(inference).allowing(narrow)

    def run(self, trials: Sequence[Trial], track: Track) -> BackendResult:
        inference, result = self._inference, self._result
        if not self._load(Feeder(inference).feeds(trials[0].sizes, trials[0].real)):
            return result
        # On empty inputs and on ties, runtimes may differ and all be right.
        given = [trial for trial in trials if trial.kind is SampleKind.GIVEN]
        usual = given or [trial for trial in reference_trials(inference) if not trial.unusual]
        comparison = self._comparison(self._tolerance)
        result.agreement = comparison.on(Variety(inference, ORDINARY), track(usual, "runtime"))
        if failure := result.agreement.failure:
            again = self._runtime.outputs(failure.feeds)
            message = f"the CPU runs the model{failure.where}, but {self._name} fails"
            self._failed(f"{message}: {failure.message}", failure.feeds, again)
        if mismatch := result.agreement.mismatch:
            self._differs(mismatch)
        return result

    def _load(self, feeds: Tensors) -> bool:
        """Load the model and see where its nodes run. Return whether any does on the backend."""
        graph, runtime, provider = self._inference.graph, self._runtime, self._backend.provider
        answer = runtime.load_unchanged(graph.file, optimised=True)
        if answer.ending is Ending.DONE and provider == OPENVINO:  # it takes all nodes or none
            nodes = [(provider, node.op_type, node.key) for node in graph.operators()]
        elif answer.ending is Ending.DONE:
            answer = runtime.assignment(feeds)
            nodes = [*answer.trace]
        if answer.ending is not Ending.DONE:
            message = f"{self._name} does not load the model: {answer.brief_message}"
            self._failed(message, feeds, answer)
            return False
        result = self._result
        result.on_backend = [Assigned(*node) for where, *node in nodes if where == provider]
        result.on_cpu = [Assigned(*node) for where, *node in nodes if where != provider]
        if not result.on_backend:
            message = f"no node ran on {self._name}, so nothing was compared"
            found = NOT_VERIFIED.at(None, message, severity=Severity.ERROR, help=self._ask_target())
            result.findings.append(found)
        return bool(result.on_backend)

    def _comparison(self, tolerance: Tolerance) -> MeasuredComparison:
        inference = self._inference
        run, noise = loaded_run(self._runtime, inference.graph), allowed_noise(inference, None)
        return MeasuredComparison(inference, run, self._cpu, tolerance, noise, is_copy=True)

    def _failed(self, message: str, feeds: Tensors, answer: Answer) -> None:
        node = failing_node(self._inference, self._runtime, feeds, answer)
        found = RUN_FAILED.at(node and node.key, message, help=self._ask_target())
        self._result.findings.append(replace(found, evidence=self._evidence(feeds)))

    def _differs(self, mismatch: Mismatch) -> None:
        result, feeds = self._result, mismatch.feeds
        message = f"on {self._name}{mismatch.where}, {mismatch.message}"
        help = self._rounding_help(mismatch)
        try:
            if mismatch.output:
                where = (self._backend, self._runtime, self._inference)
                result.divergence = divergence_on(*where, feeds, mismatch.output)
            reason = "no piece of the model differs when it is run again"
        except RunError as error:
            reason = str(error)
        found = OUTPUTS_DIFFER.at(None, message, help=help, evidence=self._evidence(feeds))
        result.findings.append(placed(found, result.divergence, "CPU"))
        if not result.divergence:
            result.findings.append(NOT_VERIFIED.at(None, f"no node can be named: {reason}"))

    def _rounding_help(self, mismatch: Mismatch) -> str | None:
        """Say so if floats of 16 bits may explain a mismatch."""
        tolerance, inference = self._tolerance, self._inference
        if self._backend.narrow_float == "float16":
            return (
                f"{self._name} may compute in float16: "
                "verify --precision float16 lists the tensors which that cannot hold"
            )
        if tolerance.is_coarse or tolerance.is_given or tolerance.min_cosine is not None:
            return None
        coarse = self._comparison(tolerance.allowing([DType.FLOAT16]))
        if not coarse.on(Variety(inference, ORDINARY), [mismatch.trial]).agrees:
            return None
        return (
            "this is no more than float16 or an approximation would cause; "
            "to accept it, give --min-cosine, or --rtol and --atol"
        )

    def _ask_target(self) -> str | None:
        is_target = self._name in TARGETS
        return f"shapeir check --target {self._name} may say why" if is_target else None

    def _evidence(self, feeds: Tensors) -> Evidence:
        return Evidence(feeds, keywords={"runtime": self._name})
