"""Running a subgraph that may or may not run, and handing on what it needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx

from shapeir.dims import Condition, Dim, Origin, Symbol, origin_of, symbols_in, symbols_of
from shapeir.findings.operators import AT_LOAD, FAILING_BRANCH, WRONG_ARITY
from shapeir.graph import Body
from shapeir.inference.op import Op
from shapeir.inference.records import Fault, Requirement, Scope
from shapeir.inference.values import Value
from shapeir.tensor import TensorShape, Type
from shapeir.wording import counted


@dataclass(frozen=True)
class Run:
    """What a body gives and needs wherever `guard` holds. Nothing of it counts until adopted."""

    body: Body
    guard: Condition
    scope: Scope
    outputs: Sequence[Value]
    own: frozenset[Symbol]  # the symbols that arose in it

    @property
    def failure(self) -> Fault | None:
        return next(iter(self.scope.errors), None)

    def is_invariant(self, dim: Dim) -> bool:
        """Return whether `dim` is the same each time that the body runs."""
        return self.own.isdisjoint(symbols_of(dim))


class Subgraph:
    """A subgraph attribute of the node that `op` stands for."""

    def __init__(self, op: Op, name: str, inputs: int | None, outputs: int | None = None) -> None:
        """Stop the rule unless the subgraph has that many inputs and outputs."""
        self.op, self.name, self._site = op, name, op.site
        if name not in self._site.node.bodies:
            op.fail(f"the subgraph '{name}'")
        self.body = self._site.node.bodies[name]
        for noun, wanted, found in (
            ("input", inputs, len(self.body.inputs)),
            ("output", outputs, len(self.body.outputs)),
        ):
            if wanted not in (None, found):
                need = f"{name} to have {counted(wanted or 0, noun)}, but it has {found}"
                op.fail(need, code=WRONG_ARITY)

    @property
    def has_time_to_spare(self) -> bool:
        """Whether the body may be run several times to learn more."""
        return self._site.sweep.steps_left > 0

    @property
    def operands(self) -> Sequence[Value]:
        """The values of the node's own inputs."""
        return [value or self._site.sweep.unknown for value in self._site.values]

    def declared_rank(self, slot: int) -> int | None:
        """Return the rank with which an input is declared."""
        declared = self.body.inputs[slot].proto.type.tensor_type
        return len(declared.shape.dim) if declared.HasField("shape") else None

    def declared_output(self, slot: int) -> Sequence[int | None] | None:
        """Return the dims with which an output is declared, with None for all but numbers."""
        assert isinstance(self.body.proto, onnx.GraphProto)
        declared = self.body.proto.output[slot].type.tensor_type
        sizes = [dim.dim_value or None for dim in declared.shape.dim]
        return sizes if declared.HasField("shape") else None

    def counter(self, high: Dim | None) -> Symbol:
        """Return a symbol for the number of an iteration, from 0 to `high`."""
        new = self.op.fresh(0, high)
        self._site.sweep.counters.add(new)
        return new

    def run_surely(self, inputs: Sequence[Value] = ()) -> list[Value]:
        """Run a body that always runs, as a part of the graph around it."""
        return self._site.sweep.run(self.body, self._site.scope, inputs)

    def run(
        self, guard: Condition, inputs: Sequence[Value | Type] = (), own: Sequence[Symbol] = ()
    ) -> Run:
        """Run the body where `guard` holds. An input given as a type may hold anything."""
        sweep, outer = self._site.sweep, self._site.scope
        scope = outer.given(guard) or Scope(outer.facts.copy())
        start = len(sweep.minted)
        values = [x if isinstance(x, Value) else self.op.value_of(x) for x in inputs]
        outputs = [sweep.refine(value, scope) for value in sweep.run(self.body, scope, values)]
        return Run(self.body, guard, scope, outputs, frozenset((*own, *sweep.minted[start:])))

    def skip(self, inputs: Sequence[Value] = ()) -> Sequence[Value]:
        """Look through a body that never runs, for the faults that stop a model from loading."""
        run = self.run(True, inputs)
        self._site.scope.errors += (fault for fault in run.scope.errors if fault.code in AT_LOAD)
        self._forget()
        return run.outputs

    def adopt(self, run: Run) -> bool:
        """Hand on what `run` needs. Return False if it fails, so that it must not be entered."""
        scope = self._site.scope
        scope.warnings += run.scope.warnings
        fault = run.failure
        if fault is None:
            for requirement in run.scope.requirements:
                self.require(requirement.guarded(run.guard))
            return True
        avoidance = Requirement(False, fault.node, fault.code, fault.need, fault.dims, run.guard)
        if any(fault.code in AT_LOAD for fault in run.scope.errors) or not scope.learn(avoidance):
            self.report(run)
            return False
        self._forget()
        if origin_of(*symbols_in(run.guard)) is not Origin.INPUT:
            message = f"{fault.message}, whenever {self._site.node.key} runs its {self.name}"
            scope.warnings.append(
                replace(fault, code=FAILING_BRANCH, message=message, severity=None)
            )
        return False

    def report(self, run: Run) -> None:
        """Make the failures of `run` the model's."""
        self._site.scope.errors += run.scope.errors

    def require(self, requirement: Requirement) -> None:
        scope, node = self._site.scope, requirement.node
        if not scope.learn(requirement):
            message = f"{node.op_type} needs {requirement.need}"
            scope.record(
                Fault(requirement.code, node, message, requirement.dims, (), requirement.holds)
            )

    def _forget(self) -> None:
        """Keep only the dtypes of what never runs, as nothing can be said of its shapes."""
        sweep = self._site.sweep
        bodies = [self.body]
        for body in bodies:
            sweep.skipped.add(body)
            for node in (*body.inputs, *body.nodes):
                if outcome := sweep.outcomes.get(node):
                    sweep.outcomes[node] = tuple(map(sweep.intern, map(_unshaped, outcome)))
                bodies += node.bodies.values()


def _unshaped(value: Value) -> Value:
    if isinstance(value.type, TensorShape):
        return Value(TensorShape(None, value.type.dtype))
    return value
