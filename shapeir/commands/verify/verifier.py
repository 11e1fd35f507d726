"""Making the runs that test the formulas and the contract, and saying what they show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from shapeir.analysis.contract.samples import SampleKind
from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement
from shapeir.commands.verify.backends.comparison import BackendResult
from shapeir.commands.verify.divergence.locating import Divergence
from shapeir.commands.verify.feeds import Feeder, indexes_by_data
from shapeir.commands.verify.judging import Judge
from shapeir.commands.verify.peak import Peak
from shapeir.commands.verify.precision import Precision
from shapeir.commands.verify.probes import Probed
from shapeir.commands.verify.properties.experiments import Outcome
from shapeir.commands.verify.real_inputs import ASK_FOR_INPUTS, Arrays
from shapeir.commands.verify.reference import ErrorTrace
from shapeir.commands.verify.runtime import Ending, Runtime, SessionError
from shapeir.commands.verify.trials import Planner, Track, Trial, quietly
from shapeir.dims import Origin
from shapeir.findings import Evidence, Finding, Severity
from shapeir.findings.inputs import INPUT_SIZE
from shapeir.findings.runs import NOT_VERIFIED, RUN_FAILED, WRONG_CONTRACT, WRONG_FORMULA
from shapeir.inference.values import UNPADDED_NEED
from shapeir.wording import listed

_TOO_NEW = re.compile(r"Unsupported model IR version|Opset \d+ is under development")
_WRONG_DTYPE = re.compile(
    r"Type \((.*?)\) of output arg \((.*?)\) of node \((.*?)\) "
    r"does not match expected type \((.*)\)"
)


class Result(StrEnum):
    AGREES = "agrees"
    DISAGREES = "disagrees"
    RAN = "ran"  # on inputs of which the formulas say nothing
    REFUSED = "refused"  # by the runtime and by the contract alike
    FAILED = "failed"
    SKIPPED = "skipped"


COMPLETED = (Result.AGREES, Result.DISAGREES, Result.RAN)
_IN_VAIN = (Result.FAILED, Result.REFUSED)


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    result: Result


@dataclass(frozen=True)
class Verification:
    runs: Sequence[TrialResult]
    findings: Sequence[Finding]
    tensors: int  # those that nodes produce, but for branches that are never taken
    compared: int  # those that some run held against a formula
    peak: Peak | None = None  # measured only against a budget
    optimised: Agreement | None = None  # with the runs that are not optimised
    rows: Agreement | None = None  # of a batch with its rows
    against: Agreement | None = None
    precision: Precision | None = None
    divergence: Divergence | None = None  # from the reference
    properties: Sequence[Outcome] = ()
    runtime: BackendResult | None = None
    trace: ErrorTrace | None = None  # only on request

    @classmethod
    def none(cls, errors: Sequence[Finding]) -> Verification:
        """Return the result for a model that is known not to run."""
        return cls((), errors, 0, 0)


class Verifier:
    def __init__(self, inference: Inference, runtime: Runtime, track: Track = quietly) -> None:
        self.inference, self.runtime, self.track = inference, runtime, track
        self.planner, self.feeder = Planner(inference), Feeder(inference)
        self.probed = Probed(inference)
        self.findings: dict[tuple[str, object], Finding] = {}  # the first of each code and subject
        self.compared: set[str] = set()

    def verify(self, real: Sequence[Arrays]) -> Verification:
        trials = [*map(self.planner.given, real)] or self.planner.made_up()
        runs = self._runs(trials) if self._load() else []
        if not real and (names := self.planner.sampler.left_out):
            self._add(NOT_VERIFIED.at(None, f"the limits of {listed(names)} were not tested"))
        found = [*self.findings.values()]
        if not any(run.result in COMPLETED for run in runs):
            found.append(NOT_VERIFIED.at(None, "no run was completed", severity=Severity.ERROR))
        found.sort(key=lambda finding: finding.severity.order)
        return Verification(runs, found, self.planner.tensors, len(self.compared))

    def _runs(self, trials: Sequence[Trial]) -> list[TrialResult]:
        runs = [
            TrialResult(trial, self._run(trial, trial is trials[0]))
            for trial in self.track(trials, "shapes")
        ]
        if runs and all(
            r.trial.kind is not SampleKind.GIVEN and r.result in _IN_VAIN for r in runs
        ):
            # Contents may need more room than shapes do, as a window cut at a given length does.
            roomy = (Trial(sample.kind, sample.sizes) for sample in self.planner.sampler.roomy())
            runs += [TrialResult(trial, self._run(trial, False)) for trial in roomy]
        return runs

    def _load(self) -> bool:
        try:
            self.runtime.load(self.inference.graph.file, self.probed.model)
        except SessionError as error:
            self._add(self._why_not_loaded(error))
            return False
        return True

    def _why_not_loaded(self, error: SessionError) -> Finding:
        """Tell a fault of the model from one of the copy that has the probes."""
        try:
            if error.ending is not Ending.TIMEOUT:
                self.runtime.load_unchanged(self.inference.graph.file)
        except SessionError as own:
            if _TOO_NEW.search(own.message):
                message = f"the model is newer than the installed onnxruntime: {own}"
                return NOT_VERIFIED.at(None, message, help="upgrade onnxruntime")
            if own.ending is not Ending.TIMEOUT:
                return RUN_FAILED.at(self._key(own.node), f"the model does not load: {own}")
        if match := _WRONG_DTYPE.search(error.message):
            inferred, tensor, node, actual = match.groups()
            message = f"'{tensor}' is {actual.removesuffix('.')}, but was inferred as {inferred}"
            return WRONG_FORMULA.at(self._key(node), message)
        return NOT_VERIFIED.at(None, f"its intermediate tensors cannot be read: {error}")

    def _run(self, trial: Trial, is_first: bool) -> Result:
        is_given = trial.kind is SampleKind.GIVEN
        if excess := not is_given and self.planner.excess(trial.sizes, is_first):
            return self._skip(trial, excess)
        feeds = self.feeder.feeds(trial.sizes, trial.real)
        clause = self.planner.terms.broken_by(trial.sizes) if trial.is_assumed else None
        try:
            trace = self.runtime.trace(self.probed.trace, feeds)
        except SessionError as error:
            if error.ending is Ending.TIMEOUT:
                return self._skip(trial, error.message)
            if not clause:
                return self._fail(trial, feeds, error)
            if is_given:
                needs = f"it needs {clause.need} ({clause.condition})"
                message = f"the model fails{trial.where}: {needs}"
                self._add(INPUT_SIZE.at(clause.node, message, sizes=trial.sizes.items()))
            return Result.REFUSED
        if not clause:
            return self._judge(trial, trace) if trial.is_assumed else Result.RAN
        if is_given and clause.need == UNPADDED_NEED:
            return self._skip(trial, "the model runs at this size only on inputs with padding")
        claim = f"shapeir inferred that this node needs {clause.need}"
        self._add(WRONG_CONTRACT.at(clause.node, f"the model runs{trial.where}, but {claim}"))
        return Result.DISAGREES

    def _judge(self, trial: Trial, trace: Sequence[int]) -> Result:
        judge, result = Judge(trial.sizes), Result.AGREES
        for mismatch in judge.mismatches(self.probed.records(trace)):
            probe, result = mismatch.probe, Result.DISAGREES
            message = f"{probe.node.op_type}'s output '{probe.tensor}' {mismatch.phrase}"
            help = f"seen{trial.where}" if trial.where else None
            self._add(WRONG_FORMULA.at(probe.node.key, message, help=help), probe.tensor)
        self.compared |= judge.compared
        return result

    def _fail(self, trial: Trial, feeds: Arrays, error: SessionError) -> Result:
        node = self._key(error.node)
        is_made_up = trial.kind is not SampleKind.GIVEN
        code = NOT_VERIFIED if is_made_up and node and self._is_doubtful(node) else RUN_FAILED
        help = ASK_FOR_INPUTS if is_made_up else None
        message = f"the run{trial.where} failed: {error}"
        self._add(code.at(node, message, help=help, evidence=Evidence(feeds)), node)
        return Result.FAILED

    def _is_doubtful(self, key: str) -> bool:
        """Return whether the contract never claimed to know when a node fails."""
        inference, node = self.inference, self.inference.graph.node(key)
        undecided = (c.node for c in self.planner.terms.clauses if c.origin > Origin.INPUT)
        return key in undecided or node in inference.unchecked or indexes_by_data(inference, node)

    def _skip(self, trial: Trial, reason: str) -> Result:
        self._add(NOT_VERIFIED.at(None, f"the run{trial.where} was skipped: {reason}"))
        return Result.SKIPPED

    def _add(self, finding: Finding, subject: str | None = None) -> None:
        self.findings.setdefault((finding.code, subject or finding.message), finding)

    def _key(self, name: str) -> str | None:
        """Return the key of a node, less what the runtime puts before one that it inlines."""
        endings = (name[start:] for start in (0, *(m.end() for m in re.finditer("_", name))))
        return next((ending for ending in endings if ending in self.inference.graph.by_key), None)
