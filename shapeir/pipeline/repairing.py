"""Trying the repair of a code on its findings, and making the edits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

from shapeir.collector import plugin_code
from shapeir.errors import ShapeirError
from shapeir.findings import Finding
from shapeir.graph import Graph
from shapeir.pipeline.context import Context
from shapeir.pipeline.registry import BUILT_IN, Registry
from shapeir.pipeline.state import NoResultError, PassState


class Attempt:
    """The edits for the findings of one code. The graph stays as it is until `apply`."""

    def __init__(self, graph: Graph, registry: Registry, findings: list[Finding]) -> None:
        self.code = findings[0].code
        self.repaired: dict[Finding, str] = {}  # each with what was done about it
        self._repair, self._context = registry.repairs[self.code], Context(graph, registry)
        with self._blaming_the_plugin():
            for finding in findings:
                if message := self._try(finding):
                    self.repaired[finding] = message
        if not self._context._edits:
            self.repaired.clear()

    def apply(self) -> None:
        graph = self._context.graph
        with self._blaming_the_plugin():
            self._context.edit.apply()
        PassState.of(graph).start_over(graph)

    def _try(self, finding: Finding) -> str | None:
        node = self._context.graph.by_key.get(finding.node or "")
        if node and node.body.in_function:  # all calls share it, so it cannot be edited
            return None
        try:
            message = self._repair.function(self._context, finding)
        except NoResultError:
            return None
        if not isinstance(message, str | None):
            raise TypeError(f"a repair returns what it did as text, or None, and not {message!r}")
        return message

    def _blaming_the_plugin(self) -> AbstractContextManager[None]:
        if (origin := self._context.registry.origin(self._repair)) == BUILT_IN:
            return nullcontext()
        return plugin_code(f"the repair of {self.code} ({origin}) failed", ShapeirError)


def attempts(graph: Graph, registry: Registry, findings: Iterable[Finding]) -> Iterator[Attempt]:
    """Yield an attempt for each code that has a repair, in the order that those are defined.

    A code that supersedes another goes first, so that a change is named after the finding shown.
    """
    by_code: dict[str, list[Finding]] = {}
    for finding in dict.fromkeys(findings):
        by_code.setdefault(finding.code, []).append(finding)
    codes = [code for code in registry.repairs if code in by_code] if by_code else []
    for code in sorted(codes, key=lambda code: not registry.codes[code].supersedes):
        yield Attempt(graph, registry, by_code[code])
