"""Local functions, which are instantiated afresh for each call."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import onnx

from shapeir.errors import UnreadableModelError

MAX_NESTING = 100
MAX_EXPANDED_NODES = 1_000_000

FunctionId = tuple[str, str, str]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(opset.domain): opset.version for opset in imports}


def id_of(function: onnx.FunctionProto) -> FunctionId:
    return domain_of(function.domain), function.name, function.overload


def callee(node: onnx.NodeProto) -> FunctionId:
    return domain_of(node.domain), node.op_type, node.overload


class Functions:
    """A model's functions. Those that reach themselves are `recursive`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.by_id = {id_of(function): function for function in model.functions}
        self.recursive: dict[FunctionId, list[FunctionId]] = {}  # with a cycle that each reaches
        if self.by_id:
            self._measure(model.graph)

    def _measure(self, graph: onnx.GraphProto) -> None:
        """Refuse a model that would expand past the limit, without expanding it."""
        calls = {name: [*map(callee, nested_nodes(f.node))] for name, f in self.by_id.items()}
        sorter = TopologicalSorter({name: {*calls[name]} & calls.keys() for name in calls})
        cycle: list[FunctionId] = []
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
        sizes: dict[FunctionId, int] = {}
        while ready := sorter.get_ready():
            for name in ready:
                size = sum(1 + sizes.get(called, 0) for called in calls[name])
                sizes[name] = min(size, MAX_EXPANDED_NODES + 1)
            sorter.done(*ready)
        self.recursive = {name: cycle for name in calls if name not in sizes}
        if (
            sum(sizes.get(callee(node), 0) for node in nested_nodes(graph.node))
            > MAX_EXPANDED_NODES
        ):
            raise UnreadableModelError(
                f"its functions expand to more than the limit of {MAX_EXPANDED_NODES:,} nodes"
            )


def nested_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from nested_nodes(attribute.g.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Yield the nodes of the graph and of the functions, with those in their subgraphs."""
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from nested_nodes(nodes)


def subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    return (field.g for node in nodes for field in node.attribute if field.HasField("g"))


def instantiate(function: onnx.FunctionProto, call: onnx.NodeProto) -> onnx.FunctionProto:
    """Return `function` with each attribute reference replaced by the call's value or a default."""
    if not any(
        value.ref_attr_name for node in nested_nodes(function.node) for value in node.attribute
    ):
        return function
    values = {value.name: value for value in (*function.attribute_proto, *call.attribute)}
    instance = onnx.FunctionProto()
    instance.CopyFrom(function)
    for node in list(nested_nodes(instance.node)):
        _bind(node, values)
    return instance


def _bind(node: onnx.NodeProto, values: Mapping[str, onnx.AttributeProto]) -> None:
    for index, attribute in reversed(list(enumerate(node.attribute))):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in values and isinstance(name, str):
            attribute.CopyFrom(values[reference])
            attribute.name = name
        elif reference:
            del node.attribute[index]
