"""What a runtime answered when `scripts/probing` asked it about models of one node.

A data file has, under "probed", rows for each operator: its first and last version, and either
`false`, if no form was taken, or the values that were tried for each feature. A value after `!` was
refused. What is not listed was not probed, and is unknown.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import onnx
from onnx import AttributeProto, helper

from shapeir.plugin import Graph, Node, listed
from shapeir_passes.targets.calls import (
    UNKNOWN,
    Call,
    call_of,
    is_newer_than_onnx,
    onnx_schema,
    readable,
)
from shapeir_passes.targets.operands import Origins
from shapeir_passes.targets.tables import table_key

REFUSED = "!"
DEFAULT, OTHER = "default", "other"
_OPTIONS = onnx.defs.OpSchema.FormalParameterOption
_FREE_TEXT = ("equation", "pattern", "delimiter", "locale", "default_string")
_NUMBERS = ("axis", "dim", "group", "size", "type", "num_", "seed", "precision", "default_", "_id")


class Feature(NamedTuple):
    """One thing about a node on which a runtime's answer may rest."""

    kind: Literal["type", "attribute", "input", "output", "count", "rank"]
    name: str
    value: str

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}".strip()


@dataclass(frozen=True)
class Answer:
    """Why a runtime refuses a node, in words that follow the operator's name, or if it takes it."""

    refusal: str | None = None
    feature: Feature | None = None  # the one that is refused, or the type that was not probed
    is_known: bool = True


@dataclass(frozen=True)
class Probed:
    rows: Mapping[str, Sequence[Sequence[Any]]]

    def _rows(self, call: Call) -> Sequence[Sequence[Any]]:
        return self.rows.get(table_key(call.domain, call.op_type), ())

    def _tried(self, call: Call) -> Any:
        return next((row[2] for row in self._rows(call) if row[0] <= call.version <= row[1]), None)

    def has(self, call: Call) -> bool:
        """Return whether this version of the operator was probed."""
        return self._tried(call) is not None and not is_newer_than_onnx(call.domain, call.opset)

    def lack(self, call: Call) -> str | None:
        """Return the refusal, if no form of this version of the operator was taken."""
        if self._tried(call) is not False:
            return None
        if all(row[2] is False for row in self._rows(call)):
            return "is not supported"
        return f"has no kernel for its version {call.version}"

    def answer_for(self, graph: Graph, origins: Origins, node: Node) -> Answer:
        shape = graph.shape(node.inputs[0]) if node.inputs and node.inputs[0] else None
        rank = shape.rank if shape is not None and shape.has_rank else None
        constant = [name in origins.constant for name in node.inputs]
        return self.answer(call_of(graph, node), constant, rank)

    def answer(self, call: Call, constant: Sequence[bool] = (), rank: int | None = None) -> Answer:
        """Judge a call. It is unknown if its operator, version or a type was not probed."""
        if not self.has(call):
            return Answer(is_known=False)
        if lack := self.lack(call):
            return Answer(lack)
        answer, tried = Answer(), self._tried(call)
        for feature in features(call, constant, rank):
            values = tried.get(feature.key, "").split()
            if REFUSED + feature.value in values:
                taken = [value for value in values if not value.startswith(REFUSED)]
                return Answer(_refusal(feature, taken), feature)
            if feature.kind == "type" and feature.value not in values:
                answer = Answer(feature=feature, is_known=False)
        return answer


def features(call: Call, constant: Sequence[bool], rank: int | None) -> Iterator[Feature]:
    """Yield the features of a call, given which inputs are constant and the rank of the first."""
    schema = onnx_schema(call.domain, call.op_type, call.opset)
    if schema is None:
        yield from (Feature("type", "T", spelling) for spelling in call.inputs[:1])
        texts = (each for each in call.proto.attribute if each.type == AttributeProto.STRING)
        yield from (Feature("attribute", each.name, _word(each.s)) for each in texts)
        return
    yield from _types(call, schema)
    yield from _attributes(call, schema)
    yield from _operands(call, schema, constant)
    if rank is not None:
        yield Feature("rank", "", str(rank))


def _types(call: Call, schema: Any) -> Iterator[Feature]:
    open_types = {x.type_param_str for x in schema.type_constraints if x.allowed_type_strs[1:]}
    types: dict[str, str] = {}
    for formal, spelling in (*zip(schema.inputs, call.inputs), *zip(schema.outputs, call.outputs)):
        if spelling and types.get(formal.type_str, UNKNOWN) == UNKNOWN:
            types[formal.type_str] = spelling
    return (Feature("type", name, value) for name, value in types.items() if name in open_types)


def is_flag(formal: Any) -> bool:
    is_number = any(part in formal.name for part in _NUMBERS) or formal.name in ("to", "k")
    return formal.type == AttributeProto.INT and not is_number and not formal.required


def _attributes(call: Call, schema: Any) -> Iterator[Feature]:
    given = {each.name: each for each in call.proto.attribute if not each.ref_attr_name}
    for name, formal in sorted(schema.attributes.items()):
        attribute = given.get(name, formal.default_value)
        if name == "dilations":
            value = OTHER if {*attribute.ints} - {1} else "1"
        elif formal.type == AttributeProto.STRING and name not in _FREE_TEXT:
            value = _word(attribute.s)
        elif is_flag(formal) and attribute.type == AttributeProto.INT:
            value = str(attribute.i)
        elif formal.default_value.type == attribute.type == AttributeProto.FLOAT:
            usual = helper.get_attribute_value(formal.default_value)
            value = f"{attribute.f:g}" if attribute.f in (usual, 0) else OTHER
        else:
            continue
        yield Feature("attribute", name, value)


def _word(text: bytes) -> str:
    return "_".join(text.decode(errors="replace").split()) or DEFAULT


def _operands(call: Call, schema: Any, constant: Sequence[bool]) -> Iterator[Feature]:
    for slot, formal in enumerate(schema.inputs):
        if formal.option == _OPTIONS.Variadic:
            count = len(call.inputs)
            yield Feature("count", "", str(count) if count < 3 else "more")
        elif not any(call.inputs[slot : slot + 1]):
            yield Feature("input", formal.name, "omitted")
        elif 0 < slot < len(constant):
            yield Feature("input", formal.name, "constant" if constant[slot] else "computed")
    for slot, formal in enumerate(schema.outputs):
        if formal.option == _OPTIONS.Optional:
            is_given = any(call.outputs[slot : slot + 1])
            yield Feature("output", formal.name, "given" if is_given else "omitted")


def _refusal(feature: Feature, taken: Sequence[str]) -> str:
    kind, name, value = feature
    if kind == "type":
        return f"does not take {readable(value)}"
    if kind == "rank":
        return f"does not take an input of rank {value}"
    if kind == "count":
        counts = {"1": "one input alone", "2": "2 inputs", "more": "more than 2 inputs"}
        return f"does not take {counts[value]}"
    if kind == "output":
        return f"needs its output {name} to be {listed(taken, 'or')}"
    if kind == "input":
        wanted = [each for each in taken if each != "omitted"] or taken
        return f"needs {name} to be {listed(wanted, 'or')}"
    if not taken or OTHER in taken:
        return f"does not take {name}={value}"
    return f"needs {name} to be {listed(taken, 'or')}" + (f", not {value}" * (value != OTHER))
