"""One forward pass over the nodes, in which shapes feed values and values feed shapes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import onnx

from shapeir.dims import Condition, Dim, Expr, Origin, Symbol, negate, symbol
from shapeir.findings import Finding
from shapeir.findings.operators import AT_LOAD, WRONG_ARITY
from shapeir.graph import Body, Graph, Node
from shapeir.graph.data_faults import data_finding
from shapeir.graph.declarations import Names, identifier
from shapeir.inference.application import Application
from shapeir.inference.axes import Trait
from shapeir.inference.binding import Binding, bind
from shapeir.inference.constants import is_followed, read_contents
from shapeir.inference.op import UndecidedError
from shapeir.inference.records import Fault, Requirement, Scope
from shapeir.inference.rules import RuleBook
from shapeir.inference.values import UNKNOWN, Value, map_elements
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.containers import map_formulas
from shapeir.wording import counted

Outcome = tuple[Value, ...]

_LOOK_AHEAD = 300
"""How many later nodes are tried to settle a condition on which a rank depends."""

_SPARE_STEPS = 20_000
"""Nodes that may be run again, beyond three times the model's own, before trials stop."""


class Sweep:
    """Gives each tensor a value. Nodes with the same attributes and input values share the work."""

    def __init__(self, graph: Graph, rules: RuleBook, names: Names, is_exact: bool = False) -> None:
        self.graph, self.rules, self.names = graph, rules, names
        self.is_exact = is_exact
        self.values: dict[str, Value | None] = {"": None}
        self.outcomes: dict[Node, Outcome] = {}
        self.minted: list[Symbol] = []  # in order, so that a body can tell its own
        self.makers: dict[Symbol, Node] = {}
        self.counters: set[Symbol] = set()
        self.from_sizes: set[Symbol] = set()  # numbers that sizes decide, but by no known formula
        self.skipped: set[Body] = set()  # those that never run
        self.announced: set[object] = set()  # the rules that have had their one warning
        self.with_gaps: set[Node] = set()  # those that omit an output
        self.kept: set[Expr] = set()  # formulas that are large for a good reason
        self.stand_ins: dict[Expr, Symbol] = {}
        self.constant_faults: dict[Node, Finding] = {}
        self.notes: dict[type, Any] = {}  # what the rules of plugins hand on to one another
        self.steps_left = _SPARE_STEPS + 4 * len(graph.by_key)
        self._interned: dict[Hashable, Value] = {}
        self._searches: set[Hashable] = set()  # the operations that `_is_search` has accepted
        self._symbol_names: dict[tuple[Node, int], str] = {}
        self.unknown = self.intern(Value(UNKNOWN))
        if graph.findings:  # some may be undefined
            for node in graph.by_key.values():
                self.values.update((name, self.unknown) for name in node.inputs if name)

    def intern(self, value: Value) -> Value:
        return self._interned.setdefault(value.key, value)

    def mint(self, node: Node, number: int, low: int, high: Dim | None, origin: Origin) -> Symbol:
        """Return a symbol that `node` gives rise to. Running it again reuses the name."""
        if (node, number) not in self._symbol_names:
            stem = identifier(node.op_type).lower() if origin is Origin.DATA else "unknown"
            self._symbol_names[node, number] = self.names.numbered(stem)
        new = symbol(self._symbol_names[node, number], low, high, origin)
        self.minted.append(new)
        self.makers[new] = node
        return new

    def assign(self, node: Node, value: Value) -> None:
        """Give an input or an initializer its value."""
        self.values[node.outputs[0]] = value = self.intern(value)
        self.outcomes[node] = (value,)

    def run(self, body: Body, scope: Scope, inputs: Sequence[Value] = ()) -> list[Value]:
        """Run `body` on `inputs`, and return the values of its outputs."""
        for node, value in zip(body.inputs, inputs):
            self.assign(node, value)
        self._initialize(body)
        self.skipped.discard(body)
        self._run(body.nodes, scope)
        return [self.values.get(name) or self.unknown for name in body.outputs]

    def _initialize(self, body: Body) -> None:
        weights: dict[int, Outcome] = {}  # by the identity of the shape, which the loader shares
        for node in body.initializers:
            if node in self.outcomes:
                continue
            shape = self.graph.stored[node]
            if id(shape) not in weights:
                weights[id(shape)] = () if is_followed(shape) else (self.intern(Value(shape)),)
            if outcome := weights[id(shape)]:
                self.outcomes[node], self.values[node.outputs[0]] = outcome, outcome[0]
            elif isinstance(node.proto, onnx.TensorProto):
                self.assign(node, Value(shape, read_contents(self.graph.file, node.proto, shape)))
            else:
                self.assign(node, Value(shape))

    def _run(self, nodes: Sequence[Node], scope: Scope, trial: bool = False) -> None:
        memo, values, outcomes, find = scope.memo, self.values, self.outcomes, self.values.get
        self.steps_left -= len(nodes)
        for index, node in enumerate(nodes):
            inputs = node.inputs
            if not inputs:  # the usual counts are spelt out, as this runs for every node
                key: Hashable = (node.operation,)
            elif len(inputs) == 1:
                key = (node.operation, find(inputs[0]))
            elif len(inputs) == 2:
                key = (node.operation, find(inputs[0]), find(inputs[1]))
            else:
                key = (node.operation, *map(find, inputs))
            outcome = memo.get(key)
            if outcome is None and node.operation in self._searches:
                outcome = memo.get((node.operation, *node.inputs))
            if outcome is None:
                try:
                    outcome, cacheable = self._compute(node, scope)
                except UndecidedError as undecided:
                    self._settle(undecided.condition, nodes[index : index + _LOOK_AHEAD], scope)
                    outcome, cacheable = self._compute(node, scope, final=True)
                if cacheable:
                    memo[key] = outcome
                elif trial and scope.errors:
                    return
                elif not scope.errors and self._is_search(node):
                    self._searches.add(node.operation)
                    memo[node.operation, *node.inputs] = outcome
            outcomes[node] = outcome
            if len(outcome) == 1 and (name := node.outputs[0]):
                values[name] = outcome[0]
            else:
                values.update(pair for pair in zip(node.outputs, outcome) if pair[0])
                if "" in node.outputs:
                    self.with_gaps.add(node)

    def _is_search(self, node: Node) -> bool:
        """Return whether nodes like this one share a symbol if they read the very same tensors.

        ReduceMax counts too, since models use it to find a size, such as the longest length.
        """
        if not node.is_operator or node.bodies:
            return False
        found = self.rules.describing(node.domain, node.op_type, self.binding(node).opset)
        return node.op_type == "ReduceMax" or bool(found and Trait.SEARCH in found.traits)

    def _compute(self, node: Node, scope: Scope, final: bool = False) -> tuple[Outcome, bool]:
        """Return the values of a node's outputs, and whether identical nodes may reuse them."""
        if node.op_type == "Constant" and (constant := self._constant(node)):
            return constant
        if node in self.graph.broken:
            return (self.unknown,) * len(node.outputs), False
        if node.bodies and node.is_function_call:
            return self._call(node, scope), False
        values = [*map(self.values.get, node.inputs)]
        for slot, value in enumerate(values) if scope.facts.count else ():
            values[slot] = value and self.refine(value, scope)
        may_look_ahead = not final and self.steps_left > 0
        return Application(self, scope, node, self.binding(node), values).outcome(may_look_ahead)

    def binding(self, node: Node) -> Binding:
        """Return the rule, the schema and the attributes of an operator."""
        assert node.operation
        inputs, bindings = node.inputs, node.operation.bindings
        key = (self.rules, tuple(map(bool, inputs)) if "" in inputs else len(inputs))
        binding: Binding | None = bindings.get(key)
        if binding is None:
            binding = bindings[key] = bind(node, self.rules)
        return binding

    def refine(self, value: Value, scope: Scope) -> Value:
        """Return `value` simplified by what `scope` has learnt since it was made."""
        facts = scope.facts
        if not facts.count:
            return value
        if scope.refined_at != facts.count:
            scope.refined, scope.refined_at = {}, facts.count
        if value not in scope.refined:
            kind, contents = map_formulas(value.type, facts.simplify), value.contents
            if isinstance(contents, tuple):
                contents = map_elements(contents, facts.simplify)
            same = kind is value.type and contents == value.contents
            scope.refined[value] = value if same else self.intern(Value(kind, contents))
        return scope.refined[value]

    def _constant(self, node: Node) -> tuple[Outcome, bool] | None:
        """Take the short way for the usual Constant. Exported graphs are a third such nodes."""
        assert node.operation
        attributes = node.operation.example.attribute[:]
        if node.domain or node.inputs or len(node.outputs) != 1 or len(attributes) != 1:
            return None
        if attributes[0].type == onnx.AttributeProto.SPARSE_TENSOR and (
            finding := data_finding(self.graph.file, attributes[0].sparse_tensor, node)
        ):
            self.constant_faults[node] = finding
        if attributes[0].name != "value" or attributes[0].type != onnx.AttributeProto.TENSOR:
            return None
        tensor, file = attributes[0].t, self.graph.file
        shape = TensorShape.unchecked(tuple(tensor.dims[:]), DType.of(tensor.data_type))
        if finding := data_finding(file, tensor, node):
            self.constant_faults[node] = finding
            return (self.intern(Value(TensorShape(None, shape.dtype))),), False
        return (self.intern(Value(shape, read_contents(file, tensor, shape))),), True

    def _call(self, node: Node, scope: Scope) -> Outcome:
        body = node.bodies[""]
        for noun, given, most in (
            ("input", node.inputs, len(body.proto.input)),
            ("output", node.outputs, len(body.outputs)),
        ):
            if len(given) > most:
                message = f"{node.op_type} has {counted(most, noun)}, but its call has {len(given)}"
                scope.record(Fault(WRONG_ARITY, node, message))
        results = [*self.run(body, scope), *[self.unknown] * len(node.outputs)]
        return tuple(results[: len(node.outputs)])

    def _settle(self, test: Condition, nodes: Sequence[Node], scope: Scope) -> None:
        """Try `nodes` with `test` true and false. If just one case fails, require the other."""
        failures: list[tuple[Condition, Fault]] = []
        for case in (test, negate(test)):
            if trial := scope.given(case):
                self._run(nodes, trial, trial=True)
                failures += [(case, fault) for fault in trial.errors[:1]]
        if len(failures) == 1 and failures[0][1].code not in AT_LOAD:
            case, fault = failures[0]
            scope.learn(Requirement(negate(case), fault.node, fault.code, fault.need))
