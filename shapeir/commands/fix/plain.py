"""The repairs that stand beside the checks, made until no finding has one."""

from __future__ import annotations

from dataclasses import replace

from shapeir.analysis.shapes import Sizes
from shapeir.commands.fix.changes import Change, RepairError
from shapeir.findings import Finding, Severity
from shapeir.graph import Graph
from shapeir.pipeline import PassState, Pipeline
from shapeir.pipeline.passes import INFERENCE
from shapeir.pipeline.repairing import attempts
from shapeir.pipeline.settings import configured
from shapeir.session.gate import Gate
from shapeir.session.options import Options
from shapeir.session.report import Report

_WITH_REPAIRS = (
    "declared-types",
    "default-order",
    "load-inference",
    "runtime-support",
    "target-support",
)
"""The built-in checks that can find something to repair. The others would only take time."""

_MOST_ROUNDS = 200


class Repairer:
    """Checks and repairs one graph. It takes no given sizes, as a repair must hold at all."""

    def __init__(self, graph: Graph, options: Options) -> None:
        whole = replace(options, shape=(), dim=(), value=(), batch=()).manager()
        self.graph, self.registry = graph, whole.registry
        self.gate, self._options = Gate.of(options, self.registry.codes), options
        names = [
            source.name
            for source in whole.passes
            if source.name in (INFERENCE, *_WITH_REPAIRS)
            or not (source.by_default and self.registry.is_built_in(source))
        ]
        self._pipeline = Pipeline(self.registry, names, options.skip)
        self._listed: set[str] = set()  # the passes whose edits are among the changes

    def repair(self) -> list[Change]:
        """Make every repair, one code at a time, and check again after each."""
        changes: list[Change] = []
        done: set[frozenset[Finding]] = set()
        while True:
            with self._options.naming_config():
                state = self._pipeline.run(self.graph)
            changes += self._edits_of_passes(state)
            wanted = (found for found in state.findings if found.fixable and self.gate.shows(found))
            tried = attempts(self.graph, self.registry, wanted)
            attempt = next((attempt for attempt in tried if attempt.repaired), None)
            if attempt is None:
                return changes
            if frozenset(attempt.repaired) in done or len(done) == _MOST_ROUNDS:
                raise RepairError(
                    f"the repair of {attempt.code} does not make its findings go away: "
                    f"leave it out with --ignore {attempt.code}"
                )
            done.add(frozenset(attempt.repaired))
            changes += (
                Change(found.code, found.node, text) for found, text in attempt.repaired.items()
            )
            attempt.apply()

    def errors(self) -> list[Finding]:
        """Return the faults of the model that the last check found, also those that are ignored."""
        found = PassState.of(self.graph).findings
        errors = (finding for finding in found if finding.severity is Severity.ERROR)
        return [error for error in errors if not self.gate.is_unchecked(error)]

    def infer(self, sizes: Sizes) -> Report:
        """Infer the shapes at some sizes, and run no check."""
        source = configured(self.registry.passes[INFERENCE], {"sizes": sizes})
        state = Pipeline(self.registry, [source]).run(self.graph)
        return Report(self.graph, state, Gate(self.registry.codes), self.registry)

    def start_over(self) -> None:
        """Forget what was found, after an edit that was made elsewhere."""
        PassState.of(self.graph).start_over(self.graph)

    def _edits_of_passes(self, state: PassState) -> list[Change]:
        editors = (name for name, outcome in state.outcomes.items() if outcome.edited)
        new = [name for name in editors if name not in self._listed]
        self._listed.update(new)
        return [Change(name, None, f"the pass {name} changed the graph") for name in new]
