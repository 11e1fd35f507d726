"""The comparison with a reference: the figures of each output, and the error along the graph."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.agreement import Agreement
from shapeir.commands.verify.calls import Request, chosen_outputs
from shapeir.commands.verify.divergence.locating import Divergence, Step
from shapeir.commands.verify.divergence.wording import MOST_RELATED, relation
from shapeir.commands.verify.real_inputs import each_of
from shapeir.commands.verify.verifier import Verification
from shapeir.findings import Finding
from shapeir.findings.runs import OUTPUTS_DIFFER
from shapeir.reports.page.structure import Structure
from shapeir.reports.page.tables import Tables
from shapeir.reports.verification import agreement_text, figure_cells


@dataclass(frozen=True)
class ComparisonSection:
    """What the template and the script are told of a comparison."""

    inference: Inference
    request: Request
    verification: Verification
    runtime_version: str

    @property
    def agreement(self) -> Agreement:
        return self.verification.against or Agreement()

    @property
    def outcome(self) -> str:
        if not self.verification.against:
            return "nothing was compared, because the model did not run"
        return agreement_text(self.agreement)

    @property
    def flags(self) -> str:
        tolerance = self.request.tolerance
        given = [
            *(("--inputs", path) for path in each_of(self.request.inputs)),
            *(("--outputs", names) for names in tolerance.outputs),
            ("--rtol", tolerance.rtol),
            ("--atol", tolerance.atol),
            ("--min-cosine", tolerance.min_cosine),
        ]
        return shlex.join(str(word) for pair in given if pair[1] is not None for word in pair)

    @property
    def finding(self) -> Finding | None:
        """The finding about the reference. That about onnxruntime's optimisation has no feeds."""
        findings = self.verification.findings
        return next((f for f in findings if f.code == OUTPUTS_DIFFER.name and f.evidence), None)

    @property
    def figures(self) -> list[list[str]]:
        """The heads of the table and its rows. A model of fixed sizes needs no column for them."""
        agreement = self.agreement
        figures = {n: f for n, f in agreement.figures.items() if n not in agreement.left_out}
        has_sizes = any(found.sizes for found in figures.values())
        return [row if has_sizes else row[:-1] for row in figure_cells(figures)]

    def without_figures(self) -> Iterator[tuple[str, str]]:
        """Yield each other output of the two models, and the words that follow its name."""
        agreement, ours = self.agreement, self.inference.graph.main.outputs
        chosen = chosen_outputs(self.request.tolerance.outputs, ours)
        for name in dict.fromkeys((*ours, *agreement.expected)) if agreement.expected else ():
            if name in agreement.left_out:
                yield name, f"{agreement.left_out[name]}, so it was not compared"
            elif name not in agreement.expected:
                yield name, "is not in the reference"
            elif name not in ours:
                yield name, "is only in the reference"
            elif name in agreement.figures:
                continue
            elif name not in (chosen or [name]):
                yield name, "is not among --outputs"
            else:
                yield name, "has no figures, as the two are not arrays of numbers in one shape"

    @property
    def divergence(self) -> Divergence | None:
        trace = self.verification.trace
        return trace.divergence if trace and trace.divergence and trace.divergence.steps else None

    def fields(self, structure: Structure, tables: Tables) -> dict[str, Any] | None:
        """Return columns with an entry for each point of the chart, and the nodes to draw."""
        if not (divergence := self.divergence):
            return None
        steps = [*filter(self._is_charted, divergence.steps)] or divergence.steps
        pairs = [step.pair for step in steps]
        return {
            "nodes": [structure.nodes[step.node.key] for step in steps],
            "tensors": [structure.tensors[pair.ours.tensor] for pair in pairs],
            "trips": {at: pair.ours.trips for at, pair in enumerate(pairs) if pair.ours.trips},
            "errors": [float(f"{pair.error:.7g}") if pair.error < inf else None for pair in pairs],
            "relations": [tables.text(relation(pair)) for pair in pairs],
            "twins": [part for pair in pairs for part in tables.name(pair.theirs.tensor)],
            "jump": steps.index(divergence.start) if divergence.start else None,
            "suspects": [structure.nodes[node.key] for node in divergence.nodes[:MOST_RELATED]],
            "isWeight": bool(divergence.weight),
            "isFault": bool(self.finding and self.finding.node and divergence.start),
        }

    def _is_charted(self, step: Step) -> bool:
        """Arithmetic on sizes is left out while it agrees, as it would be half of the points."""
        is_data = self.inference.dependence.is_from_data(step.pair.ours.tensor)
        return is_data or step.pair.error > 0
