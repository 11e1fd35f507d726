"""Running a model on a backend beside the CPU, and saying what that shows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from time import monotonic
from typing import NamedTuple

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement, Mismatch
from shapeir.commands.verify.backends import OPENVINO
from shapeir.commands.verify.backends.choosing import TARGETS, Backend
from shapeir.commands.verify.backends.locating import divergence_on, failing_node, in_new_session
from shapeir.commands.verify.backends.pace import MAX_SECONDS, Pace
from shapeir.commands.verify.divergence.locating import Divergence
from shapeir.commands.verify.divergence.wording import placed
from shapeir.commands.verify.feeds import Feeder
from shapeir.commands.verify.measuring import MeasuredComparison
from shapeir.commands.verify.quantisation import allowed_noise
from shapeir.commands.verify.runtime import Ending, RunError, Runtime, SessionError, new_runtime
from shapeir.commands.verify.sampling import reference_trials
from shapeir.commands.verify.sessions import Run, Tensors
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.commands.verify.trials import Planner, Track, Trial
from shapeir.commands.verify.variations import ORDINARY
from shapeir.commands.verify.variety import Variety
from shapeir.findings import Evidence, Finding, Severity
from shapeir.findings.runs import NOT_VERIFIED, OUTPUTS_DIFFER, RUN_FAILED
from shapeir.tensor import DType, TensorShape
from shapeir.wording import counted, listed

_MAX_TENSOR_BYTES, _MAX_TOTAL_BYTES = 1 << 26, 1 << 30
"""Sizes grow no further. A device has less memory than the CPU, and that is no fault of a model."""


class Assigned(NamedTuple):
    """A node as the backend has it, which may be a fusion of several of the model's."""

    op_type: str
    name: str


class _Made(NamedTuple):
    """A run that a session has made."""

    trial: Trial
    feeds: Tensors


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


def _containers(inference: Inference) -> list[str]:
    """Return the inputs and outputs that are sequences, maps or optionals."""
    ports = (*inference.declared, *inference.graph.main.outputs)
    return [
        f"'{name}'" for name in ports if not isinstance(inference.value(name).type, TensorShape)
    ]


def _made_up(inference: Inference) -> list[Trial]:
    """Leave out unusual sizes, such as 0, at which runtimes may differ and all be right."""
    planner, trials = Planner(inference), []
    for trial in reference_trials(inference):
        largest, total = planner.tensor_bytes(trial.sizes)
        fits = largest <= _MAX_TENSOR_BYTES and total <= _MAX_TOTAL_BYTES
        if not trial.unusual and (fits or trial.is_thorough):
            trials.append(trial)
    return trials


class _Stage:
    def __init__(
        self, backend: Backend, runtime: Runtime, inference: Inference, cpu: Run, limits: Tolerance
    ) -> None:
        self._backend, self._runtime, self._inference, self._cpu = backend, runtime, inference, cpu
        self._name, self._result = backend.name, BackendResult(backend)
        narrow = [DType.FLOAT16] if backend.narrow_float else []
        self._tolerance = limits.following(inference).allowing(narrow)
        self._trial: Trial  # the latest
        self._history: list[_Made] = []
        self._failure: tuple[Tensors, SessionError] | None = None  # the first
        planner = Planner(inference)
        self._pace = Pace(lambda trial: planner.tensor_bytes(trial.sizes)[1])

    def run(self, trials: Sequence[Trial], track: Track) -> BackendResult:
        inference, result = self._inference, self._result
        if self._backend.provider == OPENVINO and (names := _containers(inference)):
            message = f"openvino takes and gives only tensors, so not {listed(names, 'or')}"
            result.findings.append(NOT_VERIFIED.at(None, message, severity=Severity.ERROR))
            return result
        feeds = Feeder(inference).feeds(trials[0].sizes, trials[0].real)
        if not self._load(feeds):
            return result
        given = [trial for trial in trials if trial.kind is SampleKind.GIVEN]
        chosen = track(given or _made_up(inference) or trials[:1], "runtime")
        result.agreement = self._compare(self._tolerance, self._until_failure(self._paced(chosen)))
        if self._failure:
            self._fails(*self._failure)
        if mismatch := result.agreement.mismatch:
            self._differs(mismatch)
        return result

    def _load(self, feeds: Tensors) -> bool:
        """Load the model and see where its nodes run. Return whether any does on the backend."""
        graph, runtime, provider = self._inference.graph, self._runtime, self._backend.provider
        try:
            runtime.load_unchanged(graph.file, optimised=True)
            if provider == OPENVINO:  # it takes all nodes or none
                nodes = [(provider, node.op_type, node.key) for node in graph.operators()]
            else:
                nodes = runtime.assignment(feeds)
        except SessionError as error:
            self._refused(f"{self._name} does not load the model: {error}", feeds, error)
            return False
        result = self._result
        result.on_backend = [Assigned(*node) for where, *node in nodes if where == provider]
        result.on_cpu = [Assigned(*node) for where, *node in nodes if where != provider]
        if not result.on_backend:
            message = f"no node ran on {self._name}, so nothing was compared"
            found = NOT_VERIFIED.at(None, message, severity=Severity.ERROR, help=self._ask_target())
            result.findings.append(found)
        return bool(result.on_backend)

    def _compare(self, tolerance: Tolerance, trials: Iterable[Trial]) -> Agreement:
        inference, noise = self._inference, allowed_noise(self._inference, None)
        runs = MeasuredComparison(inference, self._run, self._cpu, tolerance, noise, is_copy=True)
        return runs.on(Variety(inference, ORDINARY), trials)

    def _paced(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        skipped = []
        for trial in trials:
            if self._pace.allows(trial):
                yield trial
            else:
                skipped.append(trial)
        if skipped:
            message = (
                f"on {self._name}, {counted(len(skipped), 'size')} went untried, "
                f"as a run{skipped[0].where} would take more than {MAX_SECONDS} seconds"
            )
            advice = "to run one anyway, give its sizes with --dim"
            found = NOT_VERIFIED.at(None, message, severity=Severity.INFO, help=advice)
            self._result.findings.append(found)

    def _until_failure(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        """Each further crash or hang would cost time, and say nothing new."""
        for self._trial in trials:
            yield self._trial
            if self._failure:
                return

    def _run(self, feeds: Tensors) -> Tensors:
        self._history.append(_Made(self._trial, feeds))
        start = monotonic()
        try:
            return self._runtime.outputs(feeds)
        except SessionError as error:
            self._failure = self._failure or (feeds, error)
            raise
        finally:
            self._pace.note(self._trial, monotonic() - start)

    def _fails(self, feeds: Tensors, error: SessionError) -> None:
        agreement, where = self._result.agreement, self._trial.where
        if error.ending is Ending.TIMEOUT:
            agreement.failure = None
            message = f"on {self._name}, the run{where} and all after it were skipped: {error}"
            self._result.findings.append(NOT_VERIFIED.at(None, message))
        else:
            agreement.failure = Mismatch(self._trial, str(error))
            message = f"the CPU runs the model{where}, but {self._name} fails: {error}"
            self._refused(message, feeds, error)

    def _refused(self, message: str, feeds: Tensors, error: SessionError) -> None:
        node = failing_node(self._inference, self._runtime, feeds, error)
        found = RUN_FAILED.at(node.key if node else None, message, help=self._ask_target())
        self._result.findings.append(replace(found, evidence=self._evidence(feeds)))

    def _differs(self, mismatch: Mismatch) -> None:
        result, feeds = self._result, mismatch.feeds
        earlier = self._needed_before(mismatch.trial)
        help: str | None
        if earlier:
            after = f"a run{earlier[0].trial.where}" if len(earlier) == 1 else "other runs"
            help = f"it differs only after {after} in the same session; a new session agrees"
        else:
            help = self._rounding_help(mismatch)
        reason = "no piece of the model differs when it is run again"
        try:
            if mismatch.output:
                where = (self._backend, self._runtime, self._inference)
                runs = [*(run.feeds for run in earlier), feeds]
                result.divergence = divergence_on(*where, runs, mismatch.output)
        except RunError as error:
            reason = str(error)
        message = f"on {self._name}{mismatch.where}, {mismatch.message}"
        found = OUTPUTS_DIFFER.at(None, message, help=help, evidence=self._evidence(feeds))
        result.findings.append(placed(found, result.divergence, "CPU"))
        if not result.divergence:
            result.findings.append(NOT_VERIFIED.at(None, f"no node can be named: {reason}"))

    def _needed_before(self, trial: Trial) -> Sequence[_Made]:
        """Return the runs that a session must have made to differ, as it keeps kernels for them."""

        def differs_after(runs: Sequence[_Made]) -> bool:
            with suppress(RunError):
                in_new_session(self._runtime, self._inference.graph.file, (r.feeds for r in runs))
            return bool(self._compare(self._tolerance, [trial]).mismatch)

        earlier = [*takewhile(lambda run: run.trial is not trial, self._history)]
        if not earlier or differs_after([]) or not differs_after(earlier):
            return []
        return next(([run] for run in earlier if differs_after([run])), earlier)

    def _rounding_help(self, mismatch: Mismatch) -> str | None:
        """Say so if floats of 16 bits may explain a mismatch."""
        tolerance = self._tolerance
        if self._backend.narrow_float == "float16":
            return (
                f"{self._name} may compute in float16: "
                "verify --precision float16 lists the tensors which that cannot hold"
            )
        if tolerance.is_coarse or tolerance.is_given or tolerance.min_cosine is not None:
            return None
        if not self._compare(tolerance.allowing([DType.FLOAT16]), [mismatch.trial]).agrees:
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
