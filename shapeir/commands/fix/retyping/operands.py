"""Which operands of a node have one type, and whether that may be the narrow one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from networkx.utils import UnionFind

from shapeir.analysis.shapes import Inference
from shapeir.graph import Body, Node
from shapeir.inference import Trait
from shapeir.inference.binding import opset_of
from shapeir.inference.schemas import find_schema
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.containers import innermost
from shapeir_passes.targets.calls import (
    OMITTED,
    Call,
    is_function,
    make_call,
    onnx_schema,
    spell,
    static_sizes,
)
from shapeir_passes.targets.catalogue import catalogue
from shapeir_passes.targets.kernels import Kernels

_TYPE_ATTRIBUTES = ("dtype", "output_dtype", "output_datatype", "value")
_UNKNOWN = "the operator, or a type at it, is not known"


@dataclass(eq=False)
class Operands:
    """The tensors of the wide type that must have one type at a node."""

    node: Node
    slots: list[int] = field(default_factory=list)  # among the inputs of the node
    results: list[tuple[Body, str]] = field(default_factory=list)  # what its bodies return
    outputs: list[str] = field(default_factory=list)  # with the inputs of its bodies
    obstacle: str | None = None  # why the operator cannot have them in the narrow type
    only_copies: bool = False
    attribute: str | None = None  # the one that gives the type of the outputs

    @property
    def inputs(self) -> list[str]:
        return [*(self.node.inputs[slot] for slot in self.slots), *(t for _, t in self.results)]

    @property
    def tensors(self) -> list[str]:
        return [*self.inputs, *self.outputs]


class Signatures:
    """Reads the schemas of onnx and of onnxruntime, and the kernels of its newest release."""

    def __init__(self, inference: Inference, wide: DType, narrow: DType) -> None:
        self._inference, self._wide, self._narrow = inference, wide, narrow
        self._kernels, self._release = Kernels(), catalogue().releases[-1]

    def dtype(self, tensor: str) -> DType:
        return innermost(self._inference.value(tensor).type).dtype

    def is_container(self, tensor: str) -> bool:
        return not isinstance(self._inference.value(tensor).type, TensorShape)

    def of_operator(self, node: Node) -> list[Operands]:
        """Return the operands of each type parameter of a node that has no bodies."""
        slots, outputs = self._wide_slots(node.inputs), self._wide_slots(node.outputs)
        if not slots and not outputs:
            return []
        call = self._call(node, ())
        signature = catalogue().signature(call, self._release)
        if signature is None or not all(map(self.dtype, filter(None, node.inputs + node.outputs))):
            return [Operands(node, slots, [], [node.outputs[slot] for slot in outputs], _UNKNOWN)]
        allowed = signature.types or _allowed(call)
        inputs = _parameters(signature.inputs.parameters, slots)
        results = _parameters(signature.outputs.parameters, outputs)
        holds = any(map(self.is_container, filter(None, node.inputs + node.outputs)))
        found: dict[str, Operands] = {}
        for tensors, parameters in ((node.inputs, inputs), (node.outputs, results)):
            for slot, parameter in parameters.items():
                types = allowed.get(parameter, ())
                # A container and its elements have two parameters, unlike positions in it.
                is_element = holds and any("float" in spelling for spelling in types)
                operands = found.setdefault("" if is_element else parameter, Operands(node))
                if tensors is node.inputs:
                    operands.slots.append(slot)
                else:
                    operands.outputs.append(tensors[slot])
                if self._spelling(tensors[slot], is_narrow=True) not in types:
                    verb = "take" if tensors is node.inputs else "give"
                    operands.obstacle = operands.obstacle or self._lacks(node, verb)
        return [*map(self._described, found.values())]

    def of_borders(self, node: Node) -> Iterator[Operands]:
        """Yield the operands of each value that goes into the bodies of a node, or comes out."""
        control = self._inference.control.of(node)
        sets: UnionFind[object] = UnionFind()
        for state in control.carried:
            sets.union(state.slot, state.argument, (state.body, state.result), state.final or state)
        carried = {state.slot for state in control.carried}
        for entry in control.entries:
            slots = {slot for slot, name in enumerate(node.inputs) if name == entry.source}
            sets.union(entry.target, *slots - carried)
        for leaving in control.exits:
            sets.union((leaving.body, leaving.source), leaving.target or leaving)
        bodies = node.bodies.values()
        given = (*node.outputs, *(source.outputs[0] for body in bodies for source in body.inputs))
        found: dict[object, Operands] = {}
        for slot in [] if node.is_function_call else range(len(node.inputs)):
            found.setdefault(sets[slot], Operands(node)).slots.append(slot)
        for result in ((body, name) for body in bodies for name in body.outputs):
            found.setdefault(sets[result], Operands(node)).results.append(result)
        for name in filter(None, given):
            found.setdefault(sets[name], Operands(node)).outputs.append(name)
        for operands in found.values():
            dtypes = {*map(self.dtype, operands.tensors)}
            if self._wide not in dtypes:
                continue
            if not control.is_described or len(dtypes) > 1:
                operands.obstacle = _UNKNOWN
            elif not operands.results and not (operands.slots and operands.outputs):
                operands.obstacle = f"{node.op_type} counts its trips in {self._wide}"
            operands.only_copies = True
            yield operands

    def refusal(self, node: Node, narrowed: Iterable[Operands]) -> str | None:
        """Return why onnxruntime could not load a node in which these operands are narrow."""
        objection = self._kernels.objection(self._call(node, [*narrowed]), self._release)
        before = objection and self._kernels.objection(self._call(node, ()), self._release)
        if objection is None or (before and before.is_error):  # then it is for another provider
            return None
        return f"onnxruntime has no {node.op_type} for {self._narrow}"

    def _described(self, operands: Operands) -> Operands:
        node, traits = operands.node, self._inference.traits(operands.node)
        schema = find_schema(node.domain, node.op_type, opset_of(node))
        attributes = schema.attributes if schema else {}
        if "to" in attributes:
            operands.obstacle = f"{node.op_type} reads the bits of its input"
        if not operands.slots:
            operands.attribute = next((key for key in _TYPE_ATTRIBUTES if key in attributes), None)
            if not operands.attribute:
                operands.obstacle = self._lacks(node, "give")
        is_between = bool(operands.slots and operands.outputs)
        operands.only_copies = is_between and bool(traits & (Trait.COPIES | Trait.VIEW))
        return operands

    def _lacks(self, node: Node, verb: str) -> str:
        return f"{node.op_type} must {verb} {self._wide}"

    def _wide_slots(self, tensors: Sequence[str]) -> list[int]:
        return [slot for slot, name in enumerate(tensors) if self.dtype(name) is self._wide]

    def _spelling(self, tensor: str, is_narrow: bool) -> str:
        spelling = spell(self._inference.value(tensor).type) if tensor else OMITTED
        wide, narrow = self._wide.name.lower(), self._narrow.name.lower()
        return narrow.join(spelling.rsplit(wide, 1)) if is_narrow else spelling

    def _call(self, node: Node, narrowed: Collection[Operands]) -> Call:
        slots = {slot for operands in narrowed for slot in operands.slots}
        names = {name for operands in narrowed for name in operands.outputs}
        inputs = [self._spelling(name, slot in slots) for slot, name in enumerate(node.inputs)]
        outputs = [self._spelling(name, name in names) for name in node.outputs]
        call = make_call(node.proto, node.domain, node.op_type, node.opset, (*inputs,), (*outputs,))
        if not is_function(node.domain, node.op_type, node.opset):
            return call
        shapes = (self._inference.value(name).shape for name in node.inputs)
        return replace(call, sizes=tuple(map(static_sizes, shapes)))


def _parameters(formals: Sequence[str], slots: Iterable[int]) -> dict[int, str]:
    return {slot: formals[min(slot, len(formals) - 1)] if formals else "" for slot in slots}


def _allowed(call: Call) -> dict[str, Collection[str]]:
    """Return the types of each parameter of a standard operator, as onnxruntime spells them."""
    schema = onnx_schema(call.domain, call.op_type, call.opset)
    return {
        formal.type_str: {name[7:-1] if name[:7] == "tensor(" else name for name in formal.types}
        for formal in (*schema.inputs, *schema.outputs)
    }
