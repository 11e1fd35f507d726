"""What a pass sees."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

from shapeir.findings import Code, Finding, Severity
from shapeir.graph import Graph, Node
from shapeir.graph.provenance import source_of
from shapeir.inference import Inference, Value
from shapeir.pipeline.passes import Pass
from shapeir.pipeline.registry import Registry
from shapeir.pipeline.state import PassState
from shapeir.tensor import TensorShape

if TYPE_CHECKING:
    from shapeir.contract import Contract

_R = TypeVar("_R")


class Context:
    """The graph, the results of earlier passes, and a place for findings."""

    def __init__(self, graph: Graph, registry: Registry) -> None:
        self.graph = graph
        self.registry = registry
        self.findings: list[Finding] = []

    @overload
    def result(self, source: type[Pass[_R]]) -> _R: ...
    @overload
    def result(self, source: str) -> Any: ...
    def result(self, source: type[Pass[Any]] | str) -> Any:
        """Return the result of a pass that this one requires."""
        return PassState.of(self.graph).result(source)

    @property
    def inference(self) -> Inference:
        found: Inference = self.result("shape-inference")
        return found

    @property
    def contract(self) -> Contract:
        """The sizes that work. A pass that reads it requires `input-contract`."""
        found: Contract = self.result("input-contract")
        return found

    def shape(self, tensor: str) -> TensorShape:
        return self.graph.shape(tensor)

    def value(self, tensor: str) -> Value:
        """Return what is known of a tensor's elements."""
        return self.inference.value(tensor)

    def report(
        self,
        code: Code,
        node: Node | str | None,
        message: str,
        *,
        related: Iterable[Node | str] = (),
        cause: str | None = None,
        help: str | None = None,
        severity: Severity | None = None,
    ) -> None:
        """Report a finding at a node, given as itself or by its key, or for the whole model."""
        key, keys = None if node is None else _key(node), map(_key, related)
        self.add(code.at(key, message, related=keys, cause=cause, help=help, severity=severity))

    def add(self, finding: Finding) -> None:
        """Report a finding that is already made."""
        source = None if finding.node is None else source_of(self.graph.node(finding.node))
        self.findings.append(replace(finding, source=source) if source else finding)


def _key(node: Node | str) -> str:
    return node if isinstance(node, str) else node.key
