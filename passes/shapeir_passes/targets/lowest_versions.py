"""The lowest IR version and opset that say the same of a model."""

from collections.abc import Iterable, Iterator

from onnx import helper

from shapeir.plugin import Graph, innermost
from shapeir_passes.targets.calls import onnx_schema
from shapeir_passes.targets.catalogue import catalogue

_LOWEST_IR = 8
"""It has functions, optionals and sparse tensors, and every known release reads it."""

_LAST_DTYPES = {8: 16, 9: 20, 10: 22, 11: 23, 12: 24, 13: 26}
"""For each IR version, the highest number of an element type that it has."""


def assumed_opset(domain: str, op_types: Iterable[str]) -> int:
    """Return the lowest opset in which operators mean what they do in onnxruntime's newest."""
    newest = catalogue().releases[-1].opsets.get(domain, 1)
    schemas = [onnx_schema(domain, op_type, newest) for op_type in op_types]
    return max((schema.since_version if schema else newest for schema in schemas), default=newest)


def needed_ir_version(graph: Graph) -> int:
    """Return the lowest IR version that has all that a model uses."""
    return max(_LOWEST_IR, *_of_opsets(graph), _of_dtypes(graph), *_of_fields(graph))


def _of_opsets(graph: Graph) -> Iterator[int]:
    releases = catalogue().releases
    for domain, opset in {pair for body in graph.bodies for pair in body.opsets.items()}:
        readers = (release for release in releases if release.opsets.get(domain, opset) >= opset)
        first_reader = next(readers, releases[-1])
        yield helper.OP_SET_ID_VERSION_MAP.get(
            (domain or "ai.onnx", opset), first_reader.ir_version
        )


def _of_dtypes(graph: Graph) -> int:
    kinds = (kind for node in graph.by_key.values() for kind in node.shapes if kind)
    numbers = [int(innermost(kind).dtype) for kind in kinds]
    numbers += (getattr(node.proto, "values", node.proto).data_type for node in graph.stored)
    numbers += (node.proto.type.tensor_type.elem_type for node in graph.inputs)
    highest = max(numbers, default=0)
    versions = (version for version, last in _LAST_DTYPES.items() if highest <= last)
    return next(versions, graph.file.proto.ir_version)


def _of_fields(graph: Graph) -> Iterator[int]:
    model = graph.file.proto
    if any(function.attribute_proto for function in model.functions):
        yield 9
    messages = [*model.functions, *(node.proto for node in graph.by_key.values())]
    for _, proto in graph.graph_protos():
        messages += (proto, *proto.value_info)
    has_metadata = any(getattr(message, "metadata_props", None) for message in messages)
    if has_metadata or any(entry.overload or entry.value_info for entry in model.functions):
        yield 10
    if getattr(model, "configuration", None):
        yield 11
