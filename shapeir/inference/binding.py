"""Matching a node with its rule and its schema. Nodes that differ only in inputs share this."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, cycle
from typing import Any, NamedTuple

from onnx import AttributeProto

from shapeir.findings import Code
from shapeir.findings.operators import INVALID_ATTRIBUTE, UNKNOWN_OPERATOR, WRONG_ARITY
from shapeir.graph import Node
from shapeir.graph.attributes import attribute_value, text
from shapeir.inference.rules import AnyFold, AnyRule, Parameters, RuleBook
from shapeir.inference.schemas import Schema, absence, find_schema, first_opset_with, newest_opsets
from shapeir.tensor import DType, TensorShape, Type
from shapeir.wording import counted, suggestion

_TOLERATE_ANY_ATTRIBUTE = frozenset({"LayerNormalization"})  # as onnx's checker does


class Violation(NamedTuple):
    """A way in which a node does not fit its schema, or the signature of its rule."""

    code: Code
    phrase: str  # it follows the operator's name
    attributes: tuple[str, ...] = ()  # the offending ones


class Typing(NamedTuple):
    """What a schema makes of the dtypes of a node's inputs."""

    outputs: Sequence[DType | None]  # the dtype of each, where that settles it
    need: str | None = None  # what the operator needs of them but does not get
    culprits: tuple[int, ...] = ()


@dataclass(slots=True)
class Binding:
    opset: int
    rule: AnyRule | None
    fold: AnyFold | None
    schema: Schema | None
    attributes: Mapping[str, AttributeProto]
    arguments: Mapping[str, Any]  # the attributes that the rule takes
    fold_arguments: Mapping[str, Any]
    faults: Sequence[Violation]
    is_builtin: bool = True
    is_newer: bool = False  # than the installed onnx, so its schema may have changed
    replaced: Binding | None = None  # what an overriding rule hides, if that has a fold

    def arguments_for(self, parameters: Parameters) -> dict[str, Any]:
        """Return the attributes that another function of the operator's definition takes."""
        return _arguments(parameters, self.attributes, self.schema)

    def typing(self, kinds: Sequence[Type | None], outputs: int) -> Typing:
        dtypes = [kind.dtype if isinstance(kind, TensorShape) else kind for kind in kinds]
        return _typing(None if self.faults else self.schema, self.is_newer, outputs, *dtypes)


@lru_cache(maxsize=4096)
def _typing(
    schema: Schema | None, is_newer: bool, outputs: int, *inputs: DType | Type | None
) -> Typing:
    if schema is None:
        return Typing([None] * outputs)
    kinds = [TensorShape(None, kind) if isinstance(kind, DType) else kind for kind in inputs]
    dtypes = [schema.output_dtype(slot, kinds) for slot in range(outputs)]
    return Typing(dtypes) if is_newer else Typing(dtypes, *_mismatch(schema, kinds))


def _mismatch(schema: Schema, kinds: Sequence[Type | None]) -> tuple[str | None, tuple[int, ...]]:
    """Return the first need that the types do not meet, with the opset that would take them."""
    need, culprits = next(schema.mismatches(kinds), (None, ()))
    if need is None:
        return None, ()

    def takes_them(later: Schema) -> bool:
        slots = (slots for _, slots in later.mismatches(kinds))
        return len(kinds) <= later.input_count[-1] and culprits not in slots

    opset = first_opset_with(schema, takes_them)
    return need + _from_opset(opset), culprits


def _from_opset(opset: int | None) -> str:
    return f", which needs opset {opset} or later" if opset else ""


def opset_of(node: Node) -> int:
    """Return the opset of a node. A domain that is not imported gets the newest."""
    imported = node.opset
    return newest_opsets().get(node.domain, sys.maxsize) if imported is None else imported


def bind(node: Node, rules: RuleBook) -> Binding:
    domain, op_type, opset = node.domain, node.op_type, opset_of(node)
    newest = newest_opsets().get(domain, sys.maxsize)
    rule, schema = rules.rule(domain, op_type, opset), find_schema(domain, op_type, opset)
    if schema and (schema.source.deprecated or (rule and rule.unofficial)):
        schema = None
    if rules.redefines(domain, op_type):
        schema = None
    assert node.operation
    spelt = node.operation.example.attribute[:]
    attributes = {text(attribute.name): attribute for attribute in spelt}
    is_builtin = rule is None or rules.is_builtin(rule)
    beneath = rule and rules.beneath(rule)
    replaced = bind(node, beneath) if beneath else None
    is_ours = rule and (rule.unofficial or not is_builtin)
    faults: list[Violation] = []
    if schema:
        faults += _against_schema(node, schema, attributes)
        if len(attributes) < len(spelt):
            faults.append(Violation(INVALID_ATTRIBUTE, "has two attributes with the same name"))
    elif domain in newest_opsets() and opset <= newest and not is_ours:
        faults.append(Violation(UNKNOWN_OPERATOR, absence(domain, op_type, opset)))
    elif rule:
        faults += _against_signature(node, rule.parameters, attributes)
    fold = rules.fold(domain, op_type, rule)
    arguments = _arguments(rule.parameters, attributes, schema) if rule and not faults else {}
    needed = rule.parameters.required_attributes if rule and not faults else ()
    faults += [_missing(name) for name in needed if name not in arguments]
    is_newer = opset > newest
    if is_newer and faults:  # the operator may well have changed
        return Binding(opset, None, None, None, attributes, {}, {}, ())
    fold_arguments = _arguments(fold.parameters, attributes, schema) if fold else {}
    return Binding(
        opset,
        rule,
        fold,
        schema,
        attributes,
        arguments,
        fold_arguments,
        faults,
        is_builtin,
        is_newer,
        replaced if replaced and replaced.fold else None,
    )


def _arguments(
    parameters: Parameters, attributes: Mapping[str, AttributeProto], schema: Schema | None
) -> dict[str, Any]:
    if not parameters.attributes:
        return {}
    defaults = schema.defaults if schema else {}
    return {
        name: attribute_value(attributes[name]) if name in attributes else defaults[name]
        for name in parameters.attributes
        if name in attributes or name in defaults
    }


def _against_schema(
    node: Node, schema: Schema, attributes: Mapping[str, AttributeProto]
) -> Iterator[Violation]:
    for noun, names, counts, formals in (
        ("input", node.inputs, schema.input_count, schema.inputs),
        ("output", node.outputs, schema.output_count, schema.outputs),
    ):
        if len(names) not in counts:
            yield _miscount(noun, len(names), counts, _first_with_count(schema, noun, len(names)))
        for name, formal in zip(names, chain(formals, cycle(formals[-1:]))) if "" in names else ():
            if not name and (formal.required or (formal.variadic and noun == "input")):
                yield Violation(WRONG_ARITY, f"needs its {noun} {formal.name}, which is omitted")
    yield from (_missing(name) for name in schema.required if name not in attributes)
    for name, attribute in attributes.items():
        if name in schema.attributes:
            yield from _mistyped(name, attribute, schema.attributes[name])
        elif not name.startswith("__") and node.op_type not in _TOLERATE_ANY_ATTRIBUTE:
            hint = _attribute_hint(name, schema)
            phrase = f"has no attribute '{name}' in opset {node.opset}: {hint}"
            yield Violation(INVALID_ATTRIBUTE, phrase, (name,))


def _first_with_count(schema: Schema, noun: str, count: int) -> int | None:
    return first_opset_with(
        schema,
        lambda later: count in (later.input_count if noun == "input" else later.output_count),
    )


def _attribute_hint(name: str, schema: Schema) -> str:
    if any(formal.name == name for formal in schema.inputs):
        return "in that opset it is an input"
    if opset := first_opset_with(schema, lambda later: name in later.attributes):
        return f"it needs opset {opset} or later"
    return suggestion(name, schema.attributes)


def _against_signature(
    node: Node, parameters: Parameters, attributes: Mapping[str, AttributeProto]
) -> Iterator[Violation]:
    most = sys.maxsize - 1 if parameters.variadic else len(parameters.inputs)
    counts = range(max(parameters.required_inputs, default=-1) + 1, most + 1)
    if len(node.inputs) < counts.start or any(node.inputs[most:]):
        yield _miscount("input", len(node.inputs), counts)
    for slot, name in enumerate(node.inputs):
        if not name and slot in parameters.required_inputs:
            yield Violation(
                WRONG_ARITY, f"needs its input {parameters.inputs[slot]}, which is omitted"
            )
    for name, expected in parameters.attributes.items():
        if expected and name in attributes:
            yield from _mistyped(name, attributes[name], expected)


def _miscount(noun: str, count: int, counts: range, opset: int | None = None) -> Violation:
    if len(counts) == 1:
        wanted = counted(counts.start, noun)
    elif count < counts.start:
        wanted = f"at least {counted(counts.start, noun)}"
    else:
        wanted = f"at most {counted(counts[-1], noun)}"
    return Violation(WRONG_ARITY, f"needs {wanted}, but has {count}{_from_opset(opset)}")


def _missing(name: str) -> Violation:
    return Violation(INVALID_ATTRIBUTE, f"needs the attribute '{name}'")


def _mistyped(name: str, attribute: AttributeProto, expected: int) -> Iterator[Violation]:
    if attribute.type != expected:
        wanted, found = map(AttributeProto.AttributeType.Name, (expected, attribute.type))
        phrase = f"needs '{name}' to be {wanted}, but it is {found}"
        yield Violation(INVALID_ATTRIBUTE, phrase, (name,))
