"""Every tensor of a model, wherever it is nested."""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, GraphProto, ModelProto, SparseTensorProto, TensorProto


def tensors_in(model: ModelProto) -> Iterator[TensorProto]:
    """Yield the initializers and the tensor attributes of all graphs and functions."""
    graphs = [model.graph]
    for training in model.training_info:
        graphs += training.initialization, training.algorithm
    for function in model.functions:
        yield from _in_attributes(function.attribute_proto, graphs)
        for node in function.node:
            yield from _in_attributes(node.attribute, graphs)
    while graphs:
        graph = graphs.pop()
        yield from graph.initializer
        yield from _parts(graph.sparse_initializer)
        for node in graph.node:
            if attributes := node.attribute:
                yield from _in_attributes(attributes, graphs)


def _in_attributes(
    attributes: Iterable[AttributeProto], graphs: list[GraphProto]
) -> Iterator[TensorProto]:
    """Yield the tensors of `attributes`, and add their subgraphs to `graphs`."""
    for attribute in attributes:
        # Going by the fields that are set also serves old files, whose attributes have no type.
        for field, value in attribute.ListFields():
            match field.name:
                case "t":
                    yield value
                case "tensors":
                    yield from value
                case "sparse_tensor":
                    yield from _parts([value])
                case "sparse_tensors":
                    yield from _parts(value)
                case "g":
                    graphs.append(value)
                case "graphs":
                    graphs += value


def _parts(tensors: Iterable[SparseTensorProto]) -> Iterator[TensorProto]:
    for tensor in tensors:
        yield tensor.values
        yield tensor.indices
