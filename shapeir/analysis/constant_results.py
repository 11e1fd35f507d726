"""Finding the results that cannot depend on the inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from shapeir.analysis.dependence import Dependence
from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges.single_values import combined_sizes, single_values
from shapeir.analysis.states import WRITTEN_ONCE, copied_from, fed_back_by_name
from shapeir.findings import Finding, Severity
from shapeir.findings.inputs import CONSTANT_OUTPUT
from shapeir.graph import Node
from shapeir.inference import Trait
from shapeir.inference.control import closure
from shapeir.inference.values import has_at_most
from shapeir.tensor.containers import innermost
from shapeir.wording import listed


def constant_results(analyses: Analyses) -> Sequence[Finding]:
    """Find constant outputs, states that are never written, and nodes that cut the data off."""
    graph = analyses.graph
    is_whole = all(node.inputs[0] in graph.producers for node in graph.outputs)
    if analyses.inference.fails or graph.broken or not is_whole:
        return ()
    found, sizes = [*_Search(analyses).findings()], analyses.sizes
    if found and (sizes.dims or sizes.values or sizes.shapes):
        # What is constant only at the sizes that were given is no fault of the model.
        return analyses.at(sizes.unpinned()).get(_at_any_size)
    return found


def _at_any_size(analyses: Analyses) -> Sequence[Finding]:
    return () if analyses.inference.fails else [*_Search(analyses).findings()]


class _Search:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses, self._graph = analyses, analyses.graph
        self._inference = analyses.inference
        self._outputs = [node.inputs[0] for node in self._graph.outputs]
        self._inputs = [node.outputs[0] for node in self._graph.inputs]
        self._single: Mapping[Node, float] = analyses.get(single_values)
        self._fixed = {node.outputs[0] for node in self._single} | {*self._same_either_way()}

    def findings(self) -> Iterator[Finding]:
        dependence = self._dependence
        cuts = [node for node in self._single if self._cuts_data_off(node)]
        varies = (dependence.is_from_data(x) or dependence.is_random(x) for x in self._outputs)
        if self._outputs and not any(varies):
            if not self._has_other_inputs() and (cuts or not self._works_on_sizes()):
                yield self._all_constant(cuts)
            return
        for node in cuts:
            yield CONSTANT_OUTPUT.at(node.key, f"{self._always(node)}, so its input has no effect")
        states = self._analyses.get(fed_back_by_name)
        for output in self._outputs:
            if output in states and (how := self._unwritten(output, states[output])):
                message = f"the state '{states[output]}' is never written: '{output}' {how}"
                yield self._at_output(output, message)
            elif dependence.is_constant(output):
                yield self._at_output(output, f"the output '{output}' is a constant", Severity.INFO)

    def _same_either_way(self) -> Iterator[str]:
        """Yield the outputs of branches that all give the same constant."""
        inference, control = self._inference, self._inference.control
        for node in control.owners:
            for name in node.outputs if control.of(node).branches else ():
                sources = control.sources(name)
                if all(map(inference.dependence.is_constant, sources)):
                    first, *others = map(self._contents, sources)
                    if all(other == first for other in others):
                        yield name

    def _contents(self, constant: str) -> object:
        """Return what two constants share only if they are equal."""
        value, node = self._inference.value(constant), self._graph.producers.get(constant)
        if value.elements is not None and None not in value.elements:
            return value.type, value.elements
        if node and node.op_type == "Identity" and node.inputs:
            return value.type, node.inputs[0]
        return value.type, constant

    @cached_property
    def _dependence(self) -> Dependence:
        """What each tensor is made from, if a node with one value passes nothing on."""
        inference = self._inference
        if not self._fixed:
            return inference.dependence
        return Dependence(inference.definitions, self._inputs, self._fixed)

    def _all_constant(self, cuts: Sequence[Node]) -> Finding:
        names = listed([f"'{name}'" for name in self._outputs], most=3)
        message = f"no output depends on the values of any input: other data gives the same {names}"
        if not self._inputs:
            message = f"the model has no inputs, so it always gives the same {names}"
        if cuts:
            related = [node.key for node in cuts[1:5]]
            return CONSTANT_OUTPUT.at(
                cuts[0].key,
                message,
                cause=self._always(cuts[0]),
                related=related,
                culprits=[cuts[0].key],
            )
        return self._at_output(self._outputs[0], message)

    def _at_output(self, output: str, message: str, severity: Severity | None = None) -> Finding:
        """Return a finding at the node that gives an output, with the constants that it copies."""
        origins = (self._graph.producers[name] for name in copied_from(self._inference, output))
        stored = [node.key for node in origins if self._graph.tensor(node.outputs[0]).is_constant]
        key = self._graph.producers[output].key
        related = [other for other in stored if other != key][:3]
        cause = f"its values come from {listed(related)}" if related else None
        return CONSTANT_OUTPUT.at(
            key, message, related=related, cause=cause, culprits=stored, severity=severity
        )

    def _always(self, node: Node) -> str:
        if Trait.ELEMENTWISE in self._inference.traits(node):
            return f"{node.op_type} always gives {self._single[node] + 0:g}"
        result = "its bias" if len(node.inputs) > 2 else f"{self._single[node] + 0:g}"
        is_one = {*combined_sizes(self._inference, node, 0)} == {1}
        return f"{node.op_type} always gives {result}" + " on an axis of size 1" * is_one

    def _has_other_inputs(self) -> bool:
        """Return whether data may come from inputs with defaults, or from an unknown operator."""
        return bool(self._inference.unchecked or (self._graph.declared and not self._inputs))

    def _works_on_sizes(self) -> bool:
        """Return whether the outputs are shapes, or are made from sizes without a stored result."""
        inference, graph = self._inference, self._graph
        shapes = [inference.value(name).shape for name in self._outputs]
        if all(not x.dtype.is_float and x.is_static and x.rank <= 1 for x in shapes):
            makers = (graph.producers[name] for name in self._live)
            return any(x.is_operator and inference.definitions.measured_slots(x) for x in makers)
        dtypes = {shape.dtype for shape in shapes}
        copied = {name for output in self._outputs for name in copied_from(self._inference, output)}
        stored = {x: inference.value(x).shape for x in self._live if graph.tensor(x).is_constant}
        has_result = any(
            (shape.dtype in dtypes or name in copied) and not has_at_most(shape, 1)
            for name, shape in stored.items()
        )
        return not has_result and not all(map(self._dependence.is_constant, self._outputs))

    def _unwritten(self, output: str, state: str) -> str | None:
        dependence = self._dependence
        if not (dependence.is_from_data(output) or dependence.is_random(output)):
            is_count = not innermost(self._inference.value(output).type).dtype.is_float
            return None if is_count and not dependence.is_constant(output) else "is a constant"
        # Lengths and masks are handed on as they are.
        is_float = innermost(self._inference.value(state).type).dtype.is_float
        if not is_float or len(self._outputs) == 1 or WRITTEN_ONCE.search(output):
            return None
        origins = filter(dependence.is_from_data, copied_from(self._inference, output))
        return "is only a copy of it" if {*origins} == {state} else None

    def _cuts_data_off(self, node: Node) -> bool:
        """Return whether a node with one value matters, and is no way to write zeros or a guard."""
        inference = self._inference
        # A share that is always 1 is the fault, even if an earlier step of it was constant too.
        dependence = inference.dependence if self._single[node] == 1 else self._dependence
        is_from_data = dependence.is_from_data
        read = [*filter(is_from_data, self._operands(node))]
        if not read or node.outputs[0] not in self._live:
            return False
        is_float = inference.value(node.outputs[0]).shape.dtype.is_float
        if is_float and Trait.ELEMENTWISE not in inference.traits(node):
            return not self._weighs_one_item(node)
        origins = (name for tensor in read for name in copied_from(self._inference, tensor))
        is_lost = any(is_from_data(x) and x not in self._live for x in origins)
        return is_lost and not self._weighs_one_item(node)

    def _weighs_one_item(self, node: Node) -> bool:
        """Return whether a 1 is the weight in a sum of one term, as in attention over one key."""
        inference, sums = self._inference, []

        def onward(tensor: str) -> Iterator[str]:
            for reader, slot in inference.control.uses(tensor):
                if not reader.is_operator or not inference.reads_data(reader, slot):
                    continue
                if inference.traits(reader) & (Trait.ELEMENTWISE | Trait.COPIES | Trait.VIEW):
                    yield from filter(None, reader.outputs)
                else:
                    sums.append({*combined_sizes(inference, reader, slot)} == {1})

        if self._single[node] == 1:
            closure(node.outputs[:1], onward)
        return bool(sums) and all(sums)

    def _operands(self, node: Node) -> list[str]:
        return [node.inputs[slot] for slot in self._inference.data_slots(node)]

    @cached_property
    def _live(self) -> set[str]:
        """The tensors whose values reach an output."""
        control = self._inference.control

        def earlier(tensor: str) -> Iterator[str]:
            yield from (transfer.source for transfer in control.into(tensor))
            if (node := self._graph.producers.get(tensor)) is None:
                return
            if node.is_operator and tensor not in self._fixed:
                yield from control.of(node).deciders if node.bodies else self._operands(node)

        return self._graph.producers.keys() & closure(self._outputs, earlier)
