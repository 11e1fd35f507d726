"""What has run on a graph, and what came of it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, overload

from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Sizes
from shapeir.errors import OptionError
from shapeir.findings import Finding
from shapeir.graph import Graph
from shapeir.graph.data_faults import one_for_each_file
from shapeir.ops import rule_book
from shapeir.pipeline.mask import EnumMask
from shapeir.pipeline.passes import Names, Pass, name_of, names_of

_R = TypeVar("_R")


class NoResultError(OptionError, LookupError):
    """The result of a pass is needed, but the pass did not run."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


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
    depends_on: frozenset[str] = frozenset()  # the passes that it requires, or asked for a result
    edited: bool = False


@dataclass
class PassState:
    """The passes that `ran` on a graph and those still `valid`. It is `graph.graph["passes"]`."""

    structural: list[Finding]
    analyses: Analyses = field(init=False, repr=False, compare=False)  # `of` sets it
    ran: EnumMask = field(default_factory=EnumMask)
    valid: EnumMask = field(default_factory=EnumMask)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    rules: Hashable = ()  # the plugins' shape rules that the outcomes depend on
    omissions: list[Finding] = field(default_factory=list)  # what the last run left out, and why
    files_read: dict[Path, str] = field(default_factory=dict)  # which saving must not replace
    fixable: frozenset[Finding] = frozenset()  # those that have a repair which applies

    @classmethod
    def of(cls, graph: Graph) -> PassState:
        if "passes" not in graph.graph:
            graph.graph["passes"] = cls(graph.findings)
        state: PassState = graph.graph["passes"]
        if not hasattr(state, "analyses"):  # it is new, or a copy
            state.analyses = Analyses(graph, rule_book(), Sizes())
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the results out of a copy, as they refer to the nodes of one graph."""
        return type(self), (self.structural,), {"files_read": dict(self.files_read)}

    @property
    def findings(self) -> list[Finding]:
        """The findings of loading and of each valid pass, errors first."""
        valid = (outcome for name, outcome in self.outcomes.items() if name in self.valid)
        found = [*self.structural, *(finding for outcome in valid for finding in outcome.findings)]
        found += self.omissions
        found = one_for_each_file(found)
        if self.fixable:
            found = [replace(item, fixable=item in self.fixable) for item in found]
        return sorted(found, key=lambda finding: finding.severity.order)

    @overload
    def result(self, source: type[Pass[_R]]) -> _R: ...
    @overload
    def result(self, source: str) -> Any: ...
    def result(self, source: type[Pass[Any]] | str) -> Any:
        """Return what a pass returned. Raise `LookupError` unless that is still valid."""
        name = name_of(source)
        if name not in self.valid:
            raise NoResultError(f"the pass '{name}' did not run, but its result is needed", name)
        return self.outcomes[name].result

    def record(self, outcome: Outcome) -> None:
        name = outcome.source.name
        self.outcomes[name] = outcome
        self.ran, self.valid = self.ran.set(name), self.valid.set(name)

    def invalidate(self, name: str) -> None:
        """Clear the flag of a pass, and of all that depend on it."""
        self.valid = self.valid.clear(name)
        for other, outcome in self.outcomes.items():
            if other in self.valid and name in outcome.depends_on and not outcome.edited:
                self.invalidate(other)

    def drop_stale_analyses(self) -> None:
        """Drop every analysis after an edit, except the results of preserved passes."""
        valid = (self.outcomes[name] for name in self.valid)
        self.analyses.invalidate(outcome.result for outcome in valid if not outcome.edited)

    def start_over(self, graph: Graph) -> None:
        """Drop every result, after an edit that no pass has made."""
        self.follow_edit(graph, ())
        self.drop_stale_analyses()

    def follow_edit(self, graph: Graph, preserved: Names) -> None:
        """Clear the flags that are not `preserved`. Edits stay made, so theirs stay set."""
        editors = (name for name, outcome in self.outcomes.items() if outcome.edited)
        self.valid &= EnumMask(*names_of(preserved), *editors)
        self.structural = graph.findings
        for name in self.valid:
            findings = (_located(finding, graph) for finding in self.outcomes[name].findings)
            self.outcomes[name] = replace(self.outcomes[name], findings=tuple(findings))


def _located(finding: Finding, graph: Graph) -> Finding:
    """Return `finding` with no mention of nodes and tensors that are gone."""
    return replace(
        finding,
        node=finding.node if finding.node in graph.by_key else None,
        related=tuple(key for key in finding.related if key in graph.by_key),
        culprits=tuple(each for each in finding.culprits if each.node in graph.by_key),
        marks=tuple(mark for mark in finding.marks if mark[0] in graph.producers),
    )
