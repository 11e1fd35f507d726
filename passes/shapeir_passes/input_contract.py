"""Derives the sizes that work, and holds the given sizes against them."""

from collections.abc import Iterable
from dataclasses import dataclass

from shapeir.plugin import Analyses, Context, Contract, Finding, Pass


@dataclass(frozen=True)
class InputContract(Pass[Contract]):
    """Solves the open requirements, checks the given ranges, and finds frozen dims."""

    def run(self, context: Context) -> Contract:
        for finding in context.contract.findings():
            context.add(finding)
        return context.contract

    def left_unchecked(self, analyses: Analyses, has_run: bool) -> Iterable[Finding]:
        if analyses.inference.fails:
            return analyses.contract.unchecked_ranges("an error is ignored or in the baseline")
        return () if has_run else analyses.contract.unchecked_ranges(f"{self.name} did not run")
