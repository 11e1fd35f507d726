"""What is kept of one model's check, when many are checked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shapeir.analysis.batch import Batch
from shapeir.analysis.contract import Line
from shapeir.analysis.contract.numbers import Numbers, numbers_of
from shapeir.analysis.masks import all_masks
from shapeir.analysis.states import fed_back
from shapeir.findings import Code, Finding
from shapeir.pipeline.state import Timing
from shapeir.session.coverage import Coverage, OpenQuestion, open_questions
from shapeir.session.gate import Verdict
from shapeir.session.report import Report
from shapeir.tensor import describe


@dataclass(frozen=True)
class Summary:
    """The `findings` of the model at `path`, or the `error` that stopped its check. It pickles."""

    path: Path
    error: str | None = None
    traceback: str | None = field(default=None, repr=False)  # of a plugin that failed
    verdict: Verdict = field(default=Verdict(), repr=False)
    lines: Sequence[Line] = field(default=(), repr=False)  # of the contract
    coverage: Coverage | None = field(default=None, repr=False)
    codes: Sequence[Code] = field(default=(), repr=False)  # those of the findings
    timings: Mapping[str, Timing] = field(default_factory=dict, repr=False, compare=False)
    is_partial: bool = field(default=False, repr=False)  # whether the contract is
    open_questions: Sequence[OpenQuestion] = field(default=(), repr=False)  # why it is
    batch: Batch | None = field(default=None, repr=False)  # None if its pass did not run
    outputs: Mapping[str, str] = field(default_factory=dict, repr=False)  # each one's type
    values: Mapping[str, range] = field(default_factory=dict, repr=False, hash=False)  # that work
    why_accepted: str = field(default="in the baseline", repr=False)  # for `verdict.accepted`
    numbers: Numbers | None = field(default=None, repr=False, hash=False)  # of the contract
    testable: Sequence[str] = field(default=(), repr=False)  # what only `verify` can decide

    @classmethod
    def of(cls, report: Report, path: Path) -> Summary:
        known, used = report.gate.codes, sorted({finding.code for finding in report.findings})
        unfollowed = [OpenQuestion(*found) for found in report.unfollowed_values.items()]
        is_partial = report.contract.is_partial or bool(unfollowed)
        return cls(
            path,
            verdict=report.verdict,
            lines=report.contract.lines,
            values=report.contract.values,
            numbers=numbers_of(report.contract),
            coverage=report.coverage,
            codes=[known[name] for name in used if name in known],
            timings=report.passes.timings,
            is_partial=is_partial and not report.contract.is_empty,
            open_questions=[
                *open_questions(report.inference, report.contract, report.findings),
                *unfollowed,
            ],
            batch=report.batch if "batch-mixing" in report.passes.valid else None,
            outputs=_outputs(report),
            testable=[*_testable(report)],
        )

    @property
    def findings(self) -> Sequence[Finding]:
        return self.verdict.findings

    @property
    def has_unreported_questions(self) -> bool:
        """Whether something was not decided at a node where no finding says so."""
        unchecked = {code.name for code in self.codes if code.unchecked}
        reported = {finding.node for finding in self.findings if finding.code in unchecked}
        return any(question.node not in reported for question in self.open_questions)

    @property
    def ok(self) -> bool:
        """Whether the model was checked, and passed."""
        return self.error is None and not self.verdict.failures

    @property
    def checked(self) -> bool:
        """Whether the check could be made. If not, the command exits with 2."""
        return self.error is None and not self.verdict.is_undecided


def _outputs(report: Report) -> dict[str, str]:
    """Return each output's type as text. A model that never runs has none to show."""
    if report.contract.is_empty or report.inference.fails:
        return {}
    return {name: describe(kind) for name, kind in report.contract.terms.outputs.items()}


def _testable(report: Report) -> Iterator[str]:
    """Yield the properties that apply to a model, and that only runs can show."""
    if report.contract.is_empty or report.inference.fails or not report.ok:
        return
    if (
        "batch-mixing" in report.passes.valid
        and report.batch.dim
        and report.batch.independent is None
    ):
        yield "the rows of a batch"
    if any(all_masks(report.inference)):
        yield "padding"
    if report.passes.analyses.get(fed_back):
        yield "the state that is fed back"
