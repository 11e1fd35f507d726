"""Following an engine's tables through a graph."""

from collections.abc import Iterator, Sequence

from shapeir.analysis.layout.engines import Engine, Operand, Step
from shapeir.analysis.layout.plan import Reorder
from shapeir.analysis.schedule import Schedule
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.tensor import Layout, TensorShape

_NEVER_FOLDED = ("DequantizeLinear",)
"""Engines keep these, so as to see that the node after them is quantised."""


class Placement:
    """The layout of each blocked tensor, and the reorders. No layout crosses into a subgraph."""

    def __init__(self, inference: Inference, engine: Engine) -> None:
        self._inference, self._engine = inference, engine
        graph = inference.graph
        self._schedule = Schedule(inference)
        self._failed = {fault.node for fault in inference.errors} | graph.broken
        # An engine sees the sizes that the file declares, not those that were given.
        self._sees_sizes = not inference.given
        returned = self._schedule.sources([node.inputs[0] for node in graph.outputs])
        self._ends = dict(zip(returned, graph.outputs))
        self.layouts: dict[str, Layout] = {}
        self.reorders: list[Reorder] = []
        self.steps: list[Step] = []
        for body in graph.bodies:
            if body.owner is None or not body.owner.is_function_call:
                self._place(body.initializers, body.nodes, body.outputs)
        returned = [name for node in inference.control.owners for name in node.outputs]
        for name, source in zip(returned, self._schedule.sources(returned)):
            if source in self.layouts:  # a call's output is what its function returns
                self.layouts[name] = self.layouts[source]

    def _place(self, stored: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[str]) -> None:
        operands = {"": Operand("", TensorShape(None), is_constant=True)}
        for node in stored:
            self._operand(operands, node.outputs[0], is_constant=not node.declared)
        steps = [*self._steps(operands, nodes)]
        returned = self._schedule.sources(outputs)
        for name in returned:
            self._operand(operands, name).is_output = True
        for table in self._engine.fusions:
            for step in steps:
                if step.outputs and (fusion := table.get(step.operator)):
                    self._engine.apply(fusion, step)
        self._choose([step for step in steps if step.outputs], returned, operands)
        for name, operand in operands.items():
            if _resolved(operand).is_blocked:
                self._record(name, operand.order)

    def _operand(self, known: dict[str, Operand], name: str, is_constant: bool = False) -> Operand:
        if name not in known:
            elements = self._inference.value(name).elements if is_constant else None
            known[name] = Operand(name, self._inference.final_shape(name), is_constant, elements)
        return known[name]

    def _steps(self, operands: dict[str, Operand], nodes: Sequence[Node]) -> Iterator[Step]:
        for node in self._schedule.running(nodes):
            inputs = [self._operand(operands, name) for name in self._schedule.reads(node)]
            is_folded = self._is_folded(node, inputs)
            outputs = [self._operand(operands, name, is_folded) for name in node.outputs if name]
            if is_folded or not outputs:
                continue
            is_sound = inputs and node not in self._failed
            operator = node.operator if is_sound else ""
            step = Step(node, operator, [], outputs, self._engine.layout.multiple)
            step.set_inputs(inputs)
            for operand in outputs:
                operand.producer = step
            yield step

    def _is_folded(self, node: Node, inputs: Sequence[Operand]) -> bool:
        if node.op_type == "Shape" and inputs and self._sees_sizes and inputs[0].shape.is_static:
            return True
        is_kept = node.op_type in _NEVER_FOLDED or not self._schedule.is_pure(node)
        return not is_kept and all(operand.is_constant for operand in inputs)

    def _choose(self, steps: list[Step], outputs: Sequence[str], known: dict[str, Operand]) -> None:
        copied: set[Operand] = set()

        def need(x: Operand, blocked: bool, node: Node) -> None:
            if x.is_blocked != blocked and not x.is_constant and x not in copied:
                copied.add(x)
                self._reorder(x, node)

        for step in steps:
            if self._is_exit(step):
                self._reorder(step.inputs[0], step.node, step.outputs[0].shape)
                continue
            slots = self._engine.choose(step)
            for slot, x in enumerate(step.inputs):
                need(x, slot in (slots or ()), step.node)
            for x in step.outputs:
                x.is_blocked = slots is not None
        for name in outputs:
            if (x := _resolved(known[name])).producer:
                need(x, False, self._ends.get(name, x.producer.node))
        self.steps += steps

    def _is_exit(self, step: Step) -> bool:
        is_candidate = step.operator == "Transpose" and step.inputs[0].is_blocked
        return is_candidate and step.node.attribute("perm") == self._engine.exit_order

    def _reorder(self, x: Operand, node: Node, result: TensorShape | None = None) -> None:
        blocked = x.shape.with_layout(self._engine.layout)
        source, target = (blocked, result or x.shape) if x.is_blocked else (x.shape, blocked)
        self.reorders.append(Reorder(x.name, node, source, target))

    def _record(self, name: str, order: tuple[int, ...]) -> None:
        layout = self._engine.layout
        axis = layout.channel_axis(len(order))
        self.layouts[name] = layout if axis is None else layout.on_axis(order.index(axis))


def _resolved(operand: Operand) -> Operand:
    while operand.merged_into:
        operand = operand.merged_into
    return operand
