"""The result of a check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from shapeir.api.coverage import Coverage, gaps, measure
from shapeir.api.gate import Gate, Verdict
from shapeir.contract import Contract
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import UNDECIDED_RANGE
from shapeir.findings.operators import UNRESOLVED_TENSOR
from shapeir.graph import Graph
from shapeir.inference import Inference
from shapeir.pipeline import PassState
from shapeir.wording import counted, listed


class Report:
    """The findings, the contract, and the graph with its shapes."""

    def __init__(self, graph: Graph, passes: PassState, gate: Gate | None = None) -> None:
        self.graph = graph
        self.passes = passes
        self.gate = gate or Gate()
        self.verdict = self._judge()

    @property
    def path(self) -> Path | None:
        return self.graph.file.path

    @property
    def findings(self) -> Sequence[Finding]:
        """Errors first, without those that are ignored or that the baseline accepts."""
        return self.verdict.findings

    @property
    def ok(self) -> bool:
        """Whether the model passed: no finding is an error, or as severe as `fail_on`."""
        return not self.verdict.failures

    @property
    def has_shapes(self) -> bool:
        return "shape-inference" in self.passes.valid

    @cached_property
    def contract(self) -> Contract:
        """The input sizes that work."""
        if "input-contract" not in self.passes.valid:
            return Contract(self.inference)
        found: Contract = self.passes.result("input-contract")
        return found

    @cached_property
    def coverage(self) -> Coverage:
        return measure(self.inference, self.contract)

    @property
    def inference(self) -> Inference:
        found: Inference = self.passes.result("shape-inference")
        return found

    def _judge(self) -> Verdict:
        found = self.passes.findings
        if self.gate.strict:
            found = [*found, *self._gaps(found)]
        verdict = self.gate.judge(found, self.path)
        if any(each.severity is Severity.ERROR for each in verdict.findings):
            return verdict
        skipped = [*self._skipped_ranges()]
        return self.gate.judge([*found, *skipped], self.path) if skipped else verdict

    def _gaps(self, found: Sequence[Finding]) -> Iterator[Finding]:
        if not self.has_shapes:
            yield UNRESOLVED_TENSOR.at(
                None, "no shape was inferred, as shape-inference did not run"
            )
            return
        explained = {
            each.node
            for each in filter(self.gate.shows, found)
            if each.severity is Severity.ERROR or self.gate.is_unchecked(each)
        }
        yield from gaps(self.inference, self.contract, explained)

    def _skipped_ranges(self) -> Iterator[Finding]:
        """Say so if given ranges were never judged, which would otherwise look like a pass."""
        if not self.has_shapes:
            return
        names = [name for name, sizes in self.inference.given.items() if sizes.low != sizes.high]
        if self.inference.fails:
            why = "the model has an error that is ignored or in the baseline"
        elif "input-contract" not in self.passes.valid:
            why = "input-contract did not run"
        else:
            return
        if names:
            yield UNDECIDED_RANGE.at(None, f"the range of {listed(names)} was not checked: {why}")

    def __repr__(self) -> str:
        return f"<Report {'ok' if self.ok else 'failed'}, {counted(len(self.findings), 'finding')}>"
