"""Running a sweep, and what it found."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from shapeir.analysis.axes import AxisFlow
from shapeir.analysis.causes.choices import Choices
from shapeir.analysis.causes.diagnosis import Diagnosis
from shapeir.analysis.causes.dim_tracer import DimTracer
from shapeir.analysis.causes.lineage import Lineage
from shapeir.analysis.causes.probes import Probes
from shapeir.analysis.causes.type_tracer import TypeTracer
from shapeir.analysis.dependence import Dependence
from shapeir.analysis.shapes.batch import InputAxis, guessed_axis
from shapeir.analysis.shapes.empty_results import empty_result_findings
from shapeir.analysis.shapes.inputs import Inputs
from shapeir.analysis.shapes.kv_caches import kv_cache_dims
from shapeir.analysis.shapes.sizes import Sizes
from shapeir.collector import collection_paused
from shapeir.dims import Condition, Dim, Origin, Symbol, ge
from shapeir.dims.facts import Facts
from shapeir.dims.memoization import forget
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.findings import Finding
from shapeir.findings.operators import NEWER_OPSET, UNCHECKED_OPERATOR
from shapeir.findings.structure import MISSING_OPSET
from shapeir.graph import Graph, Node
from shapeir.graph.nodes import Shapes
from shapeir.inference.axes import AxisMap, Trait
from shapeir.inference.control import ControlFlow
from shapeir.inference.definitions import Definitions
from shapeir.inference.dialects import in_dialects
from shapeir.inference.records import Fault, Requirement, Scope
from shapeir.inference.rules import RuleBook
from shapeir.inference.schemas import newest_opsets
from shapeir.inference.sweep import Outcome, Sweep
from shapeir.inference.values import Value
from shapeir.tensor import TensorShape, Type
from shapeir.tensor.containers import map_dims, map_formulas


def infer_shapes(graph: Graph, rules: RuleBook, sizes: Sizes) -> Inference:
    """Infer every tensor's type, and put it on the node that produces it."""
    inference = sweep_shapes(graph, rules, sizes)
    inference.publish()
    return inference


def sweep_shapes(graph: Graph, rules: RuleBook, sizes: Sizes) -> Inference:
    """Infer every tensor's type at the sizes that a user gave, and leave the graph as it is."""
    forget()
    inference = Inference(graph, rules, sizes)
    for name, formula in inference.ties.items():
        if name not in inference.given and ge(formula, 0) is not True:
            raise OptionError(
                f"'{name}' is tied to {formula}, which can be negative: narrow the other dims, or "
                f"keep to the sizes where it is not with --dim {name}=0.. as well"
            )
    return inference


class Inference:
    """Shapes, values and requirements, at the sizes given. Making one leaves the graph as it is."""

    declared: Mapping[str, Type]  # of each input before any size was given, even with a default
    dims: Mapping[str, Dim]  # what each named input dim is in formulas: a symbol, or a number
    given: Mapping[str, IntegerSet]  # for each dim, whether by name or through a shape
    ties: Mapping[str, Dim]  # the formula that stands in shapes for each tied dim
    premises: Mapping[str, Condition]  # that a tied dim's formula is among the sizes given for it
    input_elements: Mapping[str, Sequence[Symbol]]  # of small inputs whose value was not given
    requirements: Sequence[Requirement]  # the open ones, in the order of their nodes
    facts: Facts  # all that holds wherever the requirements do
    errors: Sequence[Fault]  # every failure of a node, also those that merely follow from another
    values: Mapping[str, Value | None]  # tensors with equal types and contents share one

    def __init__(
        self, graph: Graph, rules: RuleBook, sizes: Sizes, kv_dims: Collection[Symbol] | None = None
    ) -> None:
        rules, corrected = in_dialects(rules, graph)
        if sizes.shapes:
            optional = {node.outputs[0] for node in graph.declared if node in graph.stored}
            sizes = sizes.for_inputs(dict.fromkeys(n.outputs[0] for n in graph.declared), optional)
        self.graph, self.rules, self.sizes = graph, rules, sizes
        with collection_paused():
            self._kv_dims = kv_cache_dims(graph, rules) if kv_dims is None else kv_dims
            self._run(corrected)
            guessed = {axis.dim for axis in self.batch_axes} if self._kv_dims else set()
            if not sizes.batch and not guessed.isdisjoint(self._kv_dims):
                # Only the outputs have shown that it is the batch, which is never a cache.
                self._kv_dims = [dim for dim in self._kv_dims if dim not in guessed]
                self._run(corrected)

    def _run(self, corrected: Mapping[str, Type]) -> None:
        self._inputs = inputs = Inputs(self.graph, self.sizes, self._kv_dims, corrected)
        self.declared, self.dims, self.given = inputs.declared, inputs.dims, inputs.given
        self.ties, self.premises = inputs.ties, inputs.premises
        self.input_elements = inputs.elements
        symbols = [dim for dim in self.dims.values() if isinstance(dim, Symbol)]
        self._scope = scope = Scope(Facts(symbols))
        for unknown in symbols:
            if unknown.name in self.given and self.given[unknown.name].period > 1:
                scope.facts.restrict(unknown, self.given[unknown.name])
        for name, premise in self.premises.items():
            if premise is not False and not scope.facts.assume(premise):
                inputs.refuse_tie(name)
        self._sweep = Sweep(self.graph, self.rules, inputs.names, self.sizes.exact)
        for node, value in inputs.values.items():
            self._sweep.assign(node, value)
        self._sweep.run(self.graph.main, scope)
        self.requirements, self.facts, self.errors = scope.requirements, scope.facts, scope.errors
        self.values = self._sweep.values

    def replay(self, sizes: Sizes) -> Inference:
        """Return the result of the same rules at other sizes."""
        return Inference(self.graph, self.rules, sizes, self._kv_dims)

    def with_ranks(self, ranks: Mapping[str, int]) -> Inference:
        """Return the result once those of the inputs that declare no rank have one."""
        shapes = {
            name: (None,) * ranks[name]
            for name, kind in self.declared.items()
            if name in ranks and isinstance(kind, TensorShape) and not kind.has_rank
        }
        sizes = replace(self.sizes, shapes={**self.sizes.shapes, **shapes})
        return self.replay(sizes) if shapes else self

    @property
    def pinned(self) -> dict[str, int]:
        """The size of each named input dim that has only one."""
        return {name: size for name, size in self.dims.items() if isinstance(size, int)}

    @cached_property
    def batch_axes(self) -> Sequence[InputAxis]:
        """The axes that the user gave as the batch, or else the one that looks like it, if any."""
        if self._inputs.batch:
            return self._inputs.batch
        guess = guessed_axis(self.graph, self.declared, self.outputs)
        return [guess] if guess else []

    def outputs(self) -> Iterator[Type]:
        """Yield the final type of each output of the model."""
        return (self.final_type(node.inputs[0]) for node in self.graph.outputs)

    def holder(self, dim: str) -> Node:
        """Return the first input that has a dim."""
        return self._inputs.holder(dim)

    def input_type(self, name: str) -> Type:
        """Return the type of an input at the given sizes, in which a tied dim keeps its name."""
        kind = self.value(name).type
        if self.ties and isinstance(kind, TensorShape):
            return map_dims(self.declared[name], self._inputs.as_given)
        return kind

    @property
    def fails(self) -> bool:
        """Whether the model is known to run at none of the given sizes."""
        return bool(self._scope.errors or self._inputs.findings)

    @cached_property
    def unchecked(self) -> list[Node]:
        """The nodes that no rule covered."""
        found = (fault.node for fault in self._scope.warnings if fault.code is UNCHECKED_OPERATOR)
        return [*dict.fromkeys(found)]

    def runs(self, node: Node) -> bool:
        """Return whether a node may run, which it does not in a branch that is never taken."""
        return self.control.runs(node)

    def value(self, tensor: str) -> Value:
        """Return the type of a tensor, with what is known of its elements."""
        return self._sweep.values.get(tensor) or self._sweep.unknown

    def distinct(self, nodes: Sequence[Node]) -> Collection[Node]:
        """Return one node for each group that the sweep found to have one operation and inputs."""
        outcomes = map(self._sweep.outcomes.get, nodes, nodes)
        return dict(zip(map(id, outcomes), nodes)).values()

    def final_type(self, tensor: str) -> Type:
        """Return the type of a tensor, as simple as all the requirements together allow."""
        return self._final(self.value(tensor))

    def final_shape(self, tensor: str) -> TensorShape:
        """Return the final type of a tensor, which has no rank if it is unknown or is no tensor."""
        kind = self.final_type(tensor)
        return kind if isinstance(kind, TensorShape) else TensorShape(None)

    @cached_property
    def is_lossy(self) -> bool:
        """Whether some rank or size is unknown, so that a replay on numbers may tell more."""
        if any(unknown.origin is Origin.UNKNOWN for unknown in self._sweep.makers):
            return True
        ran = (outcome for node, outcome in self._sweep.outcomes.items() if self.runs(node))
        kinds = (value.type for outcome in set(ran) for value in outcome)
        return any(isinstance(kind, TensorShape) and not kind.has_rank for kind in kinds)

    def maker(self, unknown: Symbol) -> Node | None:
        """Return the node at which a symbol that is no input's arises."""
        return self._sweep.makers.get(unknown)

    def traits(self, node: Node) -> Trait:
        """Return what kind of operator a node is."""
        return self.definitions.traits(node)

    def axes(self, node: Node) -> AxisMap | None:
        """Return where a node takes each axis of its inputs, if that is known."""
        return self.definitions.axes(node)

    def reads_data(self, node: Node, slot: int) -> bool:
        """Return whether a node reads more of one input than its shape and its type."""
        return slot not in self.definitions.measured_slots(node)

    def data_slots(self, node: Node) -> list[int]:
        """Return the inputs of which a node reads more than the shape and the type."""
        measured = self.definitions.measured_slots(node)
        return [slot for slot, name in enumerate(node.inputs) if name and slot not in measured]

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self._sweep, self.facts, {fault.node for fault in self.errors})

    @cached_property
    def control(self) -> ControlFlow:
        """Which bodies run, and how values cross their borders."""
        return self.definitions.control

    @cached_property
    def axis_flow(self) -> AxisFlow:
        """Follows an axis forward and backward."""
        return AxisFlow(self.definitions)

    @cached_property
    def dependence(self) -> Dependence:
        """What each tensor is made from. A default counts as an input only in exact shapes."""
        inputs = self.graph.declared if self.sizes.exact else self.graph.inputs
        return Dependence(self.definitions, (node.outputs[0] for node in inputs))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Traces faults and requirements back to their causes."""
        probes = Probes(self._sweep, self.facts)
        lineage = Lineage(self.definitions, self.axis_flow)
        dims = DimTracer(self.definitions, lineage, self.axis_flow, self.dependence, probes)
        types = TypeTracer(self.definitions, lineage, probes)
        return Diagnosis(lineage, dims, types, Choices(self.definitions, probes), self.requirements)

    @cached_property
    def findings(self) -> list[Finding]:
        """The independent faults, each with its causes, and the warnings."""
        faults = [*self._scope.errors, *self._scope.warnings]
        return [
            *self._inputs.findings,
            *self._opset_findings(),
            *self._sweep.constant_faults.values(),
            *(self.diagnosis.findings(faults) if faults else ()),
            *empty_result_findings(self.requirements, self._sweep.makers, self.traits),
        ]

    def _opset_findings(self) -> Iterator[Finding]:
        opsets = self.graph.main.opsets
        for domain, newest in newest_opsets().items():
            if opsets.get(domain, 0) > newest:
                name = f"{domain or 'ai.onnx'} {opsets[domain]}"
                message = f"the model imports {name}, but the installed onnx ends at {newest}"
                facts = {"domain": domain or "ai.onnx", "opset": opsets[domain]}
                yield NEWER_OPSET.at(None, message, facts=facts)
        if opsets:
            for domain, node in self.graph.unimported.items():
                message = (
                    f"{node.op_type} belongs to the domain {domain or 'ai.onnx'}, which the model "
                    "does not import"
                )
                yield MISSING_OPSET.at(node.key, message)

    def publish(self) -> None:
        """Put the shapes on the graph, each as simple as all the requirements together allow."""
        outcomes = self._sweep.outcomes
        shapes: dict[Outcome, Shapes] = dict.fromkeys(outcomes.values(), ())
        for outcome in shapes:
            shapes[outcome] = tuple(map(self._final, outcome))
        published = dict(zip(outcomes, map(shapes.__getitem__, outcomes.values())))
        for node in self._sweep.with_gaps:
            pairs = zip(node.outputs, published.get(node, ()))
            published[node] = tuple(kind if name else None for name, kind in pairs)
        self.graph.notes = self._sweep.notes
        self.graph.publish_shapes(published)

    def _final(self, value: Value) -> Type:
        if self._scope.errors or not self._scope.facts.count:
            return value.type
        return map_formulas(value.type, self._final_dim)

    def _final_dim(self, dim: Dim) -> Dim:
        return dim if isinstance(dim, Symbol) else self._scope.facts.simplify(dim)
