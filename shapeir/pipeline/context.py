"""What a pass sees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

from shapeir.analysis.batch import Batch, batch
from shapeir.analysis.contract import Contract
from shapeir.analysis.manager import Analyses
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.dims import Condition
from shapeir.findings import Code, Culprit, Finding, Severity
from shapeir.graph import Graph, Node
from shapeir.graph.loading import build
from shapeir.graph.ports import Port, input_ports, output_ports
from shapeir.graph.provenance import source_of
from shapeir.inference import Value
from shapeir.pipeline.passes import INFERENCE, Pass, name_of
from shapeir.pipeline.registry import Registry
from shapeir.pipeline.state import PassState
from shapeir.tensor import TensorShape

if TYPE_CHECKING:
    from shapeir.graph.editing import Editor

_R = TypeVar("_R")


class Context:
    """The graph, the results of other passes, and a place for findings and edits."""

    def __init__(
        self, graph: Graph, registry: Registry, provide: Callable[[str], None] | None = None
    ) -> None:
        self.graph = graph
        self.registry = registry
        self.findings: list[Finding] = []
        self._provide = provide  # brings the result of a pass up to date
        self._results: dict[str, Any] = {}
        self._edits: Editor | None = None

    @overload
    def result(self, source: type[Pass[_R]]) -> _R: ...
    @overload
    def result(self, source: str) -> Any: ...
    def result(self, source: type[Pass[Any]] | str) -> Any:
        """Return the result of another pass, which runs now unless it has."""
        name = name_of(source)
        if name not in self._results:
            if self._provide:
                self._provide(name)
            self._results[name] = PassState.of(self.graph).result(name)
        return self._results[name]

    def has_result(self, source: type[Pass[Any]] | str) -> bool:
        """Return whether another pass has run and is still valid, without running it."""
        return name_of(source) in PassState.of(self.graph).valid

    @property
    def analyses(self) -> Analyses:
        """The cached analyses of the graph, at the sizes that were given."""
        self.result(INFERENCE)
        return PassState.of(self.graph).analyses

    def set_sizes(self, sizes: Sizes) -> Analyses:
        """Return the analyses, from now on at `sizes`. It serves the pass that publishes shapes."""
        analyses = PassState.of(self.graph).analyses
        analyses.configure(self.registry.rules, sizes)
        return analyses

    def at(self, sizes: Sizes) -> Context:
        """Return a context for a copy of the graph at other sizes, on which no pass has run."""
        other = Context(build(self.graph.file), self.registry)
        inference = other._results[INFERENCE] = other.set_sizes(sizes).inference
        inference.publish()
        return other

    @property
    def inference(self) -> Inference:
        found: Inference = self.result(INFERENCE)
        return found

    @property
    def contract(self) -> Contract:
        """The sizes that work."""
        return self.analyses.contract

    @property
    def batch(self) -> Batch:
        """Which dim is the batch, and whether its rows are independent."""
        return self.analyses.get(batch)

    def holds(self, condition: Condition) -> bool | None:
        """Return True if a condition holds at every size that works, False if at none, or None."""
        return self.contract.holds(condition)

    @property
    def edit(self) -> Editor:
        """The changes to the graph. They are made together, once the pass has returned."""
        if self._edits is None:
            from shapeir.graph.editing import Editor

            self._edits = Editor(self.graph)
        return self._edits

    @property
    def inputs(self) -> list[Port]:
        """The inputs of the model, those with a default included."""
        self.result(INFERENCE)
        return input_ports(self.graph)

    @property
    def outputs(self) -> list[Port]:
        """The outputs of the model."""
        self.result(INFERENCE)
        return output_ports(self.graph)

    def shape(self, tensor: str) -> TensorShape:
        """Return a tensor's shape, which has no rank if it is unknown or omitted."""
        self.result(INFERENCE)
        return self.graph.shape(_tensor(tensor))

    def value(self, tensor: str) -> Value:
        """Return what is known of a tensor's elements."""
        return self.inference.value(_tensor(tensor))

    def report(
        self,
        code: Code,
        node: Node | str | None,
        message: str,
        *,
        related: Iterable[Node | str] = (),
        cause: str | None = None,
        culprits: Iterable[Culprit | Node | str] | Culprit | Node = (),
        help: str | None = None,
        severity: Severity | None = None,
        facts: Mapping[str, object] | None = None,
    ) -> None:
        """Report a finding at a node, given as itself or by its key, or for the whole model."""
        if not isinstance(code, Code):
            raise TypeError(f"a finding needs a Code, not {code!r}")
        key = None if node is None else _key(node)
        keys = map(_key, [related] if isinstance(related, Node | str) else related)
        blamed = [culprits] if isinstance(culprits, Culprit | Node | str) else culprits
        self.add(
            code.at(
                key,
                message,
                related=keys,
                cause=cause,
                culprits=(each if isinstance(each, Culprit) else _key(each) for each in blamed),
                help=help,
                severity=severity,
                facts=facts,
            )
        )

    def add(self, finding: Finding) -> None:
        """Report a finding that is already made."""
        _vet(finding, self.graph)
        source = None if finding.node is None else source_of(self.graph.node(finding.node))
        self.findings.append(replace(finding, source=source) if source else finding)


def _key(node: Node | str) -> str:
    return node.key if isinstance(node, Node) else node


def _tensor(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a tensor is given by its name, such as node.outputs[0], not by {name!r}")
    return name


def _vet(finding: object, graph: Graph) -> None:
    if not isinstance(finding, Finding) or not isinstance(finding.severity, Severity):
        raise TypeError(f"a finding must be a Finding with a Severity, not {finding!r}")
    for text in (finding.code, finding.message, finding.cause or "", finding.help or ""):
        if not isinstance(text, str):
            raise TypeError(f"the words of a finding must be text, not {text!r}")
    if finding.node is not None and finding.node not in graph.by_key:
        raise LookupError(f"there is no node with the key {finding.node!r}")
    for key in finding.related:
        if not isinstance(key, str):
            raise TypeError(f"a related node must be a Node or its key, not {key!r}")
    for culprit in finding.culprits:
        _vet_culprit(culprit, graph)


def _vet_culprit(culprit: object, graph: Graph) -> None:
    if not isinstance(culprit, Culprit) or not isinstance(culprit.attribute, str | None):
        raise TypeError(f"a culprit is a Node, its key or a Culprit, not {culprit!r}")
    if not isinstance(culprit.node, str):
        raise TypeError(f"a Culprit takes the key of a node, not {culprit.node!r}")
    if culprit.node not in graph.by_key:
        raise LookupError(f"there is no node with the key {culprit.node!r}")
    slot, inputs = culprit.operand, graph.node(culprit.node).inputs
    if slot is not None and not (isinstance(slot, int) and 0 <= slot < len(inputs)):
        raise LookupError(f"{culprit.node} has no input at position {slot!r}")
