"""The result of a check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shapeir.contract import Contract
from shapeir.dims import Origin, origin_of
from shapeir.findings import Finding, Severity
from shapeir.graph import Graph
from shapeir.inference import Inference
from shapeir.pipeline import PassState
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import innermost
from shapeir.wording import counted


@dataclass(frozen=True)
class Coverage:
    """How much of a model a check could see."""

    tensors: int
    resolved: int  # those with a dtype and a formula for every dim
    without_rule: Mapping[str, int]  # the nodes of each such operator
    undecided: int  # conditions that rest on data, or on what is unknown
    assumptions: Sequence[str]


class Report:
    """The findings, the contract, and the graph with its shapes."""

    def __init__(self, graph: Graph, passes: PassState) -> None:
        self.graph = graph
        self.passes = passes
        self.findings: Sequence[Finding] = passes.findings

    @property
    def path(self) -> Path | None:
        return self.graph.file.path

    @property
    def ok(self) -> bool:
        """Whether the model passed: no finding is an error."""
        return not any(finding.severity is Severity.ERROR for finding in self.findings)

    @cached_property
    def contract(self) -> Contract:
        """The input sizes that work."""
        if "input-contract" not in self.passes.valid:
            return Contract(self._inference)
        found: Contract = self.passes.result("input-contract")
        return found

    @cached_property
    def coverage(self) -> Coverage:
        inference = self._inference
        nodes = (node for node in self.graph.operators() if node not in inference.never_run)
        shapes = Counter(id(kind) for node in nodes for kind in node.shapes if kind)
        kinds = {id(kind): kind for node in self.graph.by_key.values() for kind in node.shapes}
        unchecked = (f"{node.domain}.{node.op_type}".lstrip(".") for node in inference.unchecked)
        return Coverage(
            shapes.total(),
            sum(count for key, count in shapes.items() if _is_resolved(kinds[key])),
            Counter(unchecked),
            len(self.contract.undecided),
            self.contract.assumptions,
        )

    @property
    def _inference(self) -> Inference:
        found: Inference = self.passes.result("shape-inference")
        return found

    def __repr__(self) -> str:
        return f"<Report {'ok' if self.ok else 'failed'}, {counted(len(self.findings), 'finding')}>"


def _is_resolved(kind: Type | None) -> bool:
    if not isinstance(kind, TensorShape):
        return bool(kind and innermost(kind).dtype)
    return bool(kind.dtype) and kind.has_rank and origin_of(*kind.dims) < Origin.UNKNOWN
