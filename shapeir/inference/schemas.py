"""What onnx's schemas say of arity, attributes and dtypes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, cast

from onnx import defs

from shapeir.graph.attributes import attribute_value
from shapeir.tensor import DType, MapType, OptionalType, SequenceType, TensorShape, Type
from shapeir.tensor.containers import describe, innermost
from shapeir.wording import listed

Spelling = tuple[str, ...]
"""A type without its shape, such as `("seq", "float")`."""

_Option = defs.OpSchema.FormalParameterOption
_DTYPES: dict[Spelling, DType] = {(dtype.name.lower(),): dtype for dtype in DType}
_SPELLINGS = {dtype: spelling for spelling, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class Formal:
    name: str
    parameter: str | None  # operands that share one must be of one type
    allowed: frozenset[Spelling]
    required: bool
    variadic: bool


@dataclass(frozen=True, eq=False)
class Schema:
    source: defs.OpSchema
    inputs: tuple[Formal, ...]
    outputs: tuple[Formal, ...]
    input_count: range
    output_count: range
    attributes: Mapping[str, int]  # with their types
    required: tuple[str, ...]
    defaults: Mapping[str, Any]

    def input(self, slot: int) -> Formal:
        return self.inputs[min(slot, len(self.inputs) - 1)]

    def mismatches(self, kinds: Sequence[Type | None]) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield what the operator needs of its inputs' types but does not get, with their slots."""
        first: dict[str, tuple[int, Spelling]] = {}
        for slot, kind in enumerate(kinds):
            if kind is None or (spelling := spell(kind)) is None:
                continue
            formal = self.input(slot)
            earlier, expected = slot, spelling
            if formal.parameter:
                earlier, expected = first.setdefault(formal.parameter, (slot, spelling))
            if expected != spelling:
                names = listed(dict.fromkeys((self.input(earlier).name, formal.name)))
                both = f"{_dtype_text(kinds[earlier])} and {_dtype_text(kind)}"
                yield f"one type for {names}, but gets {both}", (slot, earlier)
            elif spelling not in formal.allowed:
                options = listed(sorted(map(_spelling_text, formal.allowed)), "or")
                yield f"{formal.name} to be {options}, but gets {_dtype_text(kind)}", (slot,)

    def output_dtype(self, slot: int, kinds: Sequence[Type | None]) -> DType | None:
        """Return the dtype of an output, if the schema and the inputs settle it."""
        formal = self.outputs[min(slot, len(self.outputs) - 1)]
        for index, kind in enumerate(kinds if formal.parameter else ()):
            is_known = isinstance(kind, TensorShape) and kind.dtype
            if is_known and self.input(index).parameter == formal.parameter:
                assert isinstance(kind, TensorShape)
                return kind.dtype
        return _DTYPES.get(next(iter(formal.allowed))) if len(formal.allowed) == 1 else None


def spell(kind: Type) -> Spelling | None:
    """Return the spelling of `kind`, or None if its dtype is not known."""
    if isinstance(kind, TensorShape):
        return _SPELLINGS[kind.dtype] if kind.dtype else None
    if isinstance(kind, MapType):
        inner = spell(kind.value)
        return inner and ("map", kind.key.name.lower(), *inner)
    inner = spell(kind.element)
    return inner and ("optional" if isinstance(kind, OptionalType) else "seq", *inner)


def _dtype_text(kind: Type | None) -> str:
    if isinstance(kind, SequenceType | MapType | OptionalType):
        return f"a {describe(kind).split()[0]} of {innermost(kind).dtype}"
    return str(kind and kind.dtype)


def _spelling_text(spelling: Spelling) -> str:
    return " of ".join(str(_DTYPES.get((word,), word)) for word in spelling)


@cache
def newest_opsets() -> Mapping[str, int]:
    """Return the newest version of each domain that the installed onnx defines."""
    return {domain: last for domain, (_, last) in defs.C.schema_version_map().items()}


@lru_cache(maxsize=4096)
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    """Return an operator's schema in an opset, even if it is deprecated there."""
    if domain not in newest_opsets() or not op_type.isascii():
        return None
    try:
        source = defs.get_schema(op_type, max(0, min(opset, newest_opsets()[domain])), domain)
    except defs.SchemaError:
        return None
    return _summary(domain, op_type, source.since_version)


@cache
def _summary(domain: str, op_type: str, version: int) -> Schema:
    source = defs.get_schema(op_type, version, domain)
    attributes = source.attributes
    return Schema(
        source,
        tuple(map(_formal, source.inputs)),
        tuple(map(_formal, source.outputs)),
        range(source.min_input, source.max_input + 1),
        range(source.min_output, source.max_output + 1),
        {name: int(cast(int, attribute.type)) for name, attribute in attributes.items()},
        tuple(name for name, attribute in attributes.items() if attribute.required),
        {
            name: attribute_value(default)
            for name, attribute in attributes.items()
            if (default := attribute.default_value).type
        },
    )


def _formal(source: defs.OpSchema.FormalParameter) -> Formal:
    variadic = source.option == _Option.Variadic
    shared = source.is_homogeneous or not variadic
    parameter = source.type_str if shared and "(" not in source.type_str else None
    allowed = _spellings(frozenset(source.types))
    return Formal(source.name, parameter, allowed, source.option == _Option.Single, variadic)


@cache
def _spellings(type_texts: frozenset[str]) -> frozenset[Spelling]:
    return frozenset(map(_parse, type_texts))


@cache
def _parse(type_text: str) -> Spelling:
    return tuple(word for word in re.findall(r"\w+", type_text) if "tensor" not in word)


def first_opset_with(schema: Schema, suits: Callable[[Schema], bool]) -> int | None:
    """Return the first later opset in which an operator's schema `suits`, if there is one."""
    domain, op_type = schema.source.domain, schema.source.name
    for opset in range(schema.source.since_version + 1, newest_opsets()[domain] + 1):
        later = find_schema(domain, op_type, opset)
        if later and not later.source.deprecated and suits(later):
            return opset
    return None


def absence(domain: str, op_type: str, opset: int) -> str:
    """Return why an opset of onnx does not have an operator."""
    later = range(max(opset, 0) + 1, newest_opsets()[domain] + 1)
    found = ((version, find_schema(domain, op_type, version)) for version in later)
    first = next(
        (version for version, schema in found if schema and not schema.source.deprecated), None
    )
    if first:
        return f"first appears in opset {first}, but the model imports opset {opset}"
    if schema := find_schema(domain, op_type, opset):
        return f"was removed in opset {schema.source.since_version}, and the model imports {opset}"
    return "is not an ONNX operator"
