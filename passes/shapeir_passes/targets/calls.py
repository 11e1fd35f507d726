"""An operator as a runtime looks it up: its name, its opset and the types of its operands."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import onnx
from onnx import defs

from shapeir.plugin import DType, Graph, MapType, Node, OptionalType, TensorShape, Type, innermost

OMITTED, UNKNOWN = "", "?"
Sizes = tuple[int | None, ...] | None

_SPELLINGS = {dtype: dtype.name.lower() if dtype else UNKNOWN for dtype in DType}
_NEWEST = 2**31 - 1
_ONNX_OPSETS = defs.C.schema_version_map()


@dataclass(frozen=True)
class Call:
    """Nodes that make equal calls get the same answer. Types are spelt as in onnx's schemas."""

    domain: str
    op_type: str
    opset: int | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[str, ...]
    # The attributes' values and the static sizes count only where a function body rests on them.
    settings: tuple[bytes, ...]
    sizes: tuple[Sizes, ...]
    proto: onnx.NodeProto = field(compare=False)

    @property
    def operator(self) -> str:
        return f"{self.domain}.{self.op_type}".lstrip(".")

    @property
    def version(self) -> int:
        """The version of the operator in its opset, which is 1 for one that onnx does not have."""
        schema = onnx_schema(self.domain, self.op_type, self.opset)
        return int(schema.since_version) if schema else 1


def call_of(graph: Graph, node: Node) -> Call:
    def spellings(names: list[str]) -> tuple[str, ...]:
        return tuple([spell(graph.type_of(name)) if name else OMITTED for name in names])

    operands = spellings(node.inputs), spellings(node.outputs)
    call = make_call(node.proto, node.domain, node.op_type, node.opset, *operands)
    schema = onnx_schema(node.domain, node.op_type, node.opset)
    if schema and schema.has_context_dependent_function:
        return replace(call, sizes=tuple(static_sizes(graph.shape(name)) for name in node.inputs))
    return call


def static_sizes(shape: TensorShape) -> Sizes:
    return tuple(dim if isinstance(dim, int) else None for dim in shape) if shape.has_rank else None


def make_call(
    proto: onnx.NodeProto,
    domain: str,
    op_type: str,
    opset: int | None,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> Call:
    attributes = proto.attribute[:]
    names = tuple([str(attribute.name) for attribute in attributes])
    settings: tuple[bytes, ...] = ()
    if names and is_function(domain, op_type, opset):
        settings = tuple(attribute.SerializeToString() for attribute in attributes)
    return Call(domain, op_type, opset, inputs, outputs, names, settings, (), proto)


def spell(kind: Type) -> str:
    """Return a type such as `float` or `seq(tensor(float))`, or `UNKNOWN`."""
    if isinstance(kind, TensorShape):
        return _SPELLINGS[kind.dtype]
    if not innermost(kind).dtype:
        return UNKNOWN
    inner = kind.value if isinstance(kind, MapType) else kind.element
    held = f"tensor({spell(inner)})" if isinstance(inner, TensorShape) else spell(inner)
    if isinstance(kind, MapType):
        return f"map({kind.key.name.lower()},{held})"
    return f"{'optional' if isinstance(kind, OptionalType) else 'seq'}({held})"


def readable(spelling: str) -> str:
    """Return a type as other messages write it, with `float32` for `float`."""
    return re.sub(r"\b(float|double)\b", lambda name: str(DType.parse(name[0])), spelling)


@lru_cache(maxsize=4096)
def onnx_schema(domain: str, op_type: str, opset: int | None) -> Any:
    """Return the schema that an opset has for an operator, or None."""
    if not (domain + op_type).isascii():
        return None
    try:
        return defs.get_schema(
            op_type, _NEWEST if opset is None else min(max(opset, 0), _NEWEST), domain
        )
    except defs.SchemaError:
        return None


def is_newer_than_onnx(domain: str, opset: int | None) -> bool:
    """Return whether the installed onnx lacks the schemas of an opset of one of its domains."""
    return opset is not None and opset > _ONNX_OPSETS.get(domain, (0, opset))[1]


def is_function(domain: str, op_type: str, opset: int | None) -> bool:
    schema = onnx_schema(domain, op_type, opset)
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))
