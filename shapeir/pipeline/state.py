"""What has run on a graph, and what came of it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from shapeir.findings import Finding, Severity
from shapeir.graph import Graph
from shapeir.pipeline.mask import EnumMask
from shapeir.pipeline.passes import Pass

_R = TypeVar("_R")


@dataclass(frozen=True)
class Timing:
    calls: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Outcome:
    """The last run of one pass."""

    source: Pass[Any]
    result: Any
    findings: tuple[Finding, ...]


@dataclass
class PassState:
    """The passes that `ran` on a graph and those still `valid`. It is `graph.graph["passes"]`."""

    structural: list[Finding]
    ran: EnumMask = field(default_factory=EnumMask)
    valid: EnumMask = field(default_factory=EnumMask)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    rules: Hashable = ()  # the plugins' shape rules that the outcomes rest on

    @classmethod
    def of(cls, graph: Graph) -> PassState:
        if "passes" not in graph.graph:
            graph.graph["passes"] = cls(graph.findings)
        state: PassState = graph.graph["passes"]
        return state

    @property
    def findings(self) -> list[Finding]:
        """The findings of loading and of each valid pass, errors first."""
        valid = (outcome for name, outcome in self.outcomes.items() if name in self.valid)
        found = [*self.structural, *(each for outcome in valid for each in outcome.findings)]
        return sorted(found, key=lambda finding: list(Severity).index(finding.severity))

    @overload
    def result(self, source: type[Pass[_R]]) -> _R: ...
    @overload
    def result(self, source: str) -> Any: ...
    def result(self, source: type[Pass[Any]] | str) -> Any:
        """Return what a pass returned. Raise `LookupError` unless that is still valid."""
        name = source if isinstance(source, str) else source.name
        if name not in self.valid:
            raise LookupError(f"the pass '{name}' has no valid result: list it in `requires`")
        return self.outcomes[name].result

    def invalidate(self, name: str) -> None:
        """Clear the flag of a pass, and of all that rest on it."""
        self.valid = self.valid.clear(name)
        for other, outcome in self.outcomes.items():
            if other in self.valid and name in outcome.source.requires:
                self.invalidate(other)
