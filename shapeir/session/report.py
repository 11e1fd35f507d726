"""The result of a check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapeir.analysis.batch import HAS_ERRORS, Batch, batch
from shapeir.analysis.contract import Contract
from shapeir.analysis.manager import contract
from shapeir.analysis.shapes import Inference
from shapeir.analysis.unfollowed_values import unfollowed_values
from shapeir.findings import Finding, Severity
from shapeir.findings.operators import UNDECIDED_CONDITION
from shapeir.graph import Graph
from shapeir.pipeline import PassState, Pipeline, Registry
from shapeir.pipeline.plugins import Plugin
from shapeir.session.coverage import Coverage, gaps, measure
from shapeir.session.gate import Gate, Judged, Verdict
from shapeir.session.options import Options
from shapeir.session.recipe import Recipe

if TYPE_CHECKING:  # a check that asks for neither does not import them
    from shapeir.session.cost import CostReport
    from shapeir.session.layout import LayoutReport


class Report(Judged):
    """The findings, the contract, and the graph with its shapes."""

    _recipe: Recipe  # of a report from a pickle, which makes `registry` and `passes` on first use

    def __init__(
        self,
        graph: Graph,
        passes: PassState,
        gate: Gate,
        registry: Registry,
        plugins: Plugin | Iterable[Plugin] = (),
    ) -> None:
        self.graph = graph
        self.passes = passes
        self.gate = gate
        self.registry = registry
        self._plugins = plugins
        self.verdict = self._judge()

    def __getstate__(self) -> dict[str, Any]:
        """Return what a pickle holds. Results hold code, so a recipe for them takes their place."""
        recipe = vars(self).get("_recipe") or Recipe.of(self.passes, self.registry, self._plugins)
        return {"graph": self.graph, "gate": self.gate, "verdict": self.verdict, "_recipe": recipe}

    @cached_property
    def registry(self) -> Registry:
        return Options(plugin=self._recipe.plugins()).manager().registry

    @cached_property
    def passes(self) -> PassState:
        return Pipeline(self.registry, self._recipe.passes).run(self.graph)

    @property
    def path(self) -> Path | None:
        return self.graph.file.path

    @cached_property
    def contract(self) -> Contract:
        """The input sizes that work."""
        if self._fails_at_every_size():
            return self.passes.analyses.get(contract, loads=False)
        return self.passes.analyses.contract

    @cached_property
    def batch(self) -> Batch:
        """Which dim is the batch, and whether its rows are independent."""
        found = self.passes.analyses.get(batch)
        if found.independent and self.contract.is_empty:
            return replace(found, independent=None, reason=HAS_ERRORS)
        return found

    @cached_property
    def coverage(self) -> Coverage:
        return measure(self.inference, self.contract)

    @cached_property
    def cost(self) -> CostReport:
        """Parameter bytes, multiply-accumulates and peak memory, at the sizes that were given."""
        from shapeir.session.cost import CostReport

        return CostReport(self._with_pass("cost").result("cost"), self.inference, self.contract)

    @cached_property
    def layout(self) -> LayoutReport:
        """Padding, reorders and advice, for the layout or the engine that was given."""
        from shapeir.session.layout import LayoutReport

        passes = self._with_pass("layout-advice")
        advice = self.gate.judge(passes.outcomes["layout-advice"].findings, self.path).findings
        return LayoutReport(self.inference, passes.result("layout-padding"), advice)

    @property
    def inference(self) -> Inference:
        return self.passes.analyses.inference

    @property
    def unfollowed_values(self) -> Mapping[str, str]:
        """By node, why the given ranges of values could not be held against its table."""
        return self.passes.analyses.get(unfollowed_values)

    def _with_pass(self, name: str) -> PassState:
        """Run a pass that the check did not need. The verdict stays as it is."""
        passes = self.passes
        if name not in passes.valid:
            ran = [
                outcome.source for key, outcome in passes.outcomes.items() if key in passes.valid
            ]
            omissions = passes.omissions
            Pipeline(self.registry, [*ran, name]).run(self.graph)
            passes.omissions = omissions
        return passes

    def _fails_at_every_size(self) -> bool:
        """Return whether an error that counts says that the model does not load.

        The sweep's own errors are in the contract already. A plugin's may be a matter of taste, and
        those of a pass that runs on request are about a target or a budget.
        """
        found = [*self.passes.structural]
        for name, outcome in self.passes.outcomes.items():
            is_standard = outcome.source.by_default and self.registry.is_built_in(outcome.source)
            is_about_sizes = isinstance(outcome.result, Inference | Contract)
            if name in self.passes.valid and is_standard and not is_about_sizes:
                found += outcome.findings
        errors = (finding for finding in found if finding.severity is Severity.ERROR)
        return any(self.gate.shows(error) and not self.gate.is_unchecked(error) for error in errors)

    def _judge(self) -> Verdict:
        found = self.passes.findings
        if self.gate.strict:
            found = [*found, *gaps(self.inference, self.contract, self._explained(found))]
            found += starmap(UNDECIDED_CONDITION.at, self.unfollowed_values.items())
            found += self._undecided_batch()
        verdict = self.gate.judge(found, self.path)
        if any(finding.severity is Severity.ERROR for finding in verdict.findings):
            return verdict
        skipped = [*self._left_unchecked()]
        return self.gate.judge([*found, *skipped], self.path) if skipped else verdict

    def _undecided_batch(self) -> Iterator[Finding]:
        """Yield a finding if the user named the batch, and nothing is known of its rows."""
        is_asked = self.inference.sizes.batch and "batch-mixing" in self.passes.valid
        if is_asked and self.batch.independent is None and self.batch.reason != HAS_ERRORS:
            message = f"the rows of the batch could not be proven independent: {self.batch.reason}"
            code = self.gate.codes["undecided-batch"]
            yield code.at(self.batch.node, message, facts={"undecided": "rows"})

    def _explained(self, found: Sequence[Finding]) -> set[str | None]:
        """Return the nodes at which a finding already says why their outputs are unknown."""
        shown = filter(self.gate.shows, found) if self.inference.fails else ()
        errors = (finding.node for finding in shown if finding.severity is Severity.ERROR)
        return {*errors, *(node.key for node in self.inference.unchecked)}

    def _left_unchecked(self) -> Iterator[Finding]:
        """Yield what was asked for but left out, which would otherwise seem to have passed."""
        for name, source in self.registry.passes.items():
            yield from source.left_unchecked(self.passes.analyses, name in self.passes.valid)

    def __repr__(self) -> str:
        return f"<Report {self._summary()}>"
