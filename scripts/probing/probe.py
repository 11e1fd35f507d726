"""A model of one node with its data, and the ways to change one thing about it."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper, numpy_helper

from shapeir_passes.targets.calls import make_call, onnx_schema
from shapeir_passes.targets.probed import Feature, features, is_flag

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
_USUAL_TYPES = ("float", "float16", "bfloat16", "double", "int8", "uint8", "int32", "int64")
_RENAMED = {"constant_value": "value"}
_INVALID = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)


@dataclass(frozen=True)
class Operand:
    type: TypeProto
    data: Any = None  # an array, if it is an input and a tensor
    is_constant: bool = False

    def holding(self, data: Any) -> "Operand":
        dtype = helper.np_dtype_to_tensor_dtype(data.dtype)
        return replace(self, type=helper.make_tensor_type_proto(dtype, data.shape), data=data)

    def cast(self, dtype: int) -> "Operand":
        if self.data is not None:
            is_text = TensorProto.STRING in (dtype, self.type.tensor_type.elem_type)
            data = np.full(self.data.shape, "1") if is_text else self.data
            data = data.astype(float) if is_text and dtype != TensorProto.STRING else data
            data = data if is_text or data.dtype.kind in "iub" else data.astype(float)
            return self.holding(data.astype(helper.tensor_dtype_to_np_dtype(dtype)))
        kind = TypeProto.FromString(self.type.SerializeToString())
        if kind.HasField("tensor_type"):
            kind.tensor_type.elem_type = dtype
        elif kind.HasField("sequence_type"):
            kind.sequence_type.elem_type.tensor_type.elem_type = dtype
        return replace(self, type=kind)


Operands = tuple[Operand | None, ...]


@dataclass(frozen=True)
class Probe:
    domain: str
    op_type: str
    opset: int
    attributes: Mapping[str, Any]
    inputs: Operands
    outputs: Operands  # their types count only where onnx cannot infer them

    @property
    def schema(self) -> Any:
        return onnx_schema(self.domain, self.op_type, self.opset)

    def _build(self, is_closed: bool) -> onnx.ModelProto | None:
        inputs, outputs = (
            [f"{letter}{slot}" if each else "" for slot, each in enumerate(operands)]
            for letter, operands in (("x", self.inputs), ("y", self.outputs))
        )
        node = helper.make_node(self.op_type, inputs, outputs, "n", None, self.domain)
        node.attribute.extend(helper.make_attribute(*pair) for pair in self.attributes.items())
        graph = helper.make_graph([node], "probe", [], [])
        for name, each in zip(inputs, self.inputs):
            if each and each.data is not None and (each.is_constant or is_closed):
                graph.initializer.append(numpy_helper.from_array(each.data, name))
            elif each:
                graph.input.append(helper.make_value_info(name, each.type))
        opsets = [helper.make_opsetid(*x) for x in {"": 17, self.domain: self.opset}.items()]
        ir_version = max(7, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        try:
            found = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            inferred = {value.name: value.type for value in found.graph.value_info}
            for name, each in zip(outputs, self.outputs):
                if each:
                    kind = _completed(inferred.get(name), each.type)
                    model.graph.output.append(helper.make_value_info(name, kind))
            if self.schema:
                onnx.checker.check_model(model)
        except _INVALID:
            return None
        return model

    @cached_property
    def model(self) -> onnx.ModelProto | None:
        """The model, or None if it is invalid."""
        return self._build(is_closed=False)

    @property
    def closed_model(self) -> onnx.ModelProto | None:
        """The model with its data inside, which runs without a feed."""
        return self._build(is_closed=True)

    @cached_property
    def features(self) -> frozenset[Feature]:
        if self.model is None:
            return frozenset()
        node, made = self.model.graph.node[0], {x.name: x.type for x in self.model.graph.output}
        inputs = tuple(_spelt(each.type) if each else "" for each in self.inputs)
        outputs = tuple(_spelt(made[name]) if name else "" for name in node.output)
        call = make_call(node, self.domain, self.op_type, self.opset, inputs, outputs)
        constant = [bool(each and each.is_constant) for each in self.inputs]
        return frozenset(features(call, constant, self.rank))

    @property
    def rank(self) -> int | None:
        first = self.inputs[0] if self.inputs else None
        return None if first is None or first.data is None else int(first.data.ndim)

    def at(self, opset: int) -> "Probe | None":
        """Return it for another opset, in which some inputs may be attributes."""
        old, new = self.schema, onnx_schema(self.domain, self.op_type, opset)
        if old is None or old.since_version == new.since_version:
            return replace(self, opset=opset)
        attributes = {k: v for k, v in self.attributes.items() if k in new.attributes}
        if self.attributes.keys() - attributes.keys() - {"num_outputs"}:
            return None
        olds, news = ([formal.name for formal in schema.inputs] for schema in (old, new))
        inputs: dict[int, Operand] = {}
        for slot, each in enumerate(self.inputs):
            name = olds[slot] if slot < len(olds) else ""
            moved = new.attributes.get(_RENAMED.get(name, name.lower()))
            if each and moved and each.data is not None and each.data.size:
                values = each.data.ravel().tolist()
                attributes[moved.name] = values if moved.type.name.endswith("S") else values[0]
            elif each:
                inputs[news.index(name) if name in news else slot] = each
        operands = tuple(map(inputs.get, range(max(inputs, default=-1) + 1)))
        return replace(self, opset=opset, attributes=attributes, inputs=operands)

    def with_types(self, known: Container[Feature] = ()) -> Iterator["Probe"]:
        """Yield it with each type for one type parameter, apart from those that are `known`."""
        if self.schema is None:
            first = _spelt(self.inputs[0].type) if self.inputs[0] else ""
            names = [[x and _spelt(x.type) for x in xs] for xs in (self.inputs, self.outputs)]
            yield from (self._cast(names, first, dtype) for dtype in _USUAL_TYPES)
            return
        names = [
            [formals[min(slot, len(formals) - 1)].type_str for slot in range(len(operands))]
            for formals, operands in (
                (self.schema.inputs, self.inputs),
                (self.schema.outputs, self.outputs),
            )
        ]
        yield from self._with_tied_types(names)
        for constraint in self.schema.type_constraints:
            allowed = re.findall(r"tensor\((\w+)\)", " ".join(constraint.allowed_type_strs))
            for dtype in sorted({*allowed}, key=lambda name: (name != "float", name)):
                if Feature("type", constraint.type_param_str, dtype) not in known:
                    yield self._cast(names, constraint.type_param_str, dtype)

    def _with_tied_types(self, names: list[list[Any]]) -> Iterator["Probe"]:
        """Change together the parameters that have the first one's type, as a kernel may want."""
        spelt = {name: _spelt(x.type) for name, x in zip(names[0], self.inputs) if x}
        first = next(iter(spelt.values()), "")
        spelt = {name: _spelt(x.type) for name, x in zip(names[1], self.outputs) if x} | spelt
        tied = [name for name in spelt if spelt[name] == first and not name.startswith("tensor")]
        for dtype in _USUAL_TYPES if tied[1:] else ():
            probe = self
            for name in tied:
                probe = probe._cast(names, name, dtype)
            yield probe

    def _cast(self, names: list[list[Any]], parameter: str, dtype: str) -> "Probe":
        number = TensorProto.DataType.Value(dtype.upper())
        inputs, outputs = (
            tuple(x.cast(number) if x and name == parameter else x for name, x in zip(*pair))
            for pair in zip(names, (self.inputs, self.outputs))
        )
        attributes = dict(self.attributes)
        if self.schema and parameter in names[1] and parameter not in names[0]:
            attributes |= {x: number for x in _TYPE_ATTRIBUTES if x in self.schema.attributes}
            if self.op_type == "ConstantOfShape":
                one = np.ones(1).astype(helper.tensor_dtype_to_np_dtype(number))
                attributes["value"] = numpy_helper.from_array(one)
        return replace(self, attributes=attributes, inputs=inputs, outputs=outputs)

    def with_constants(self) -> Iterator["Probe"]:
        """Yield it with one input computed in place of constant, or the reverse."""
        for slot, each in enumerate(self.inputs):
            if slot and each and each.data is not None:
                flipped = replace(each, is_constant=not each.is_constant)
                yield replace(self, inputs=(*self.inputs[:slot], flipped, *self.inputs[slot + 1 :]))

    def with_fewer_outputs(self) -> Iterator["Probe"]:
        for count in range(self.schema.min_output, len(self.outputs)) if self.schema else ():
            if any(self.outputs[:count]):
                yield replace(self, outputs=self.outputs[:count])

    def with_attributes(self) -> Iterator["Probe"]:
        """Yield it with each value of a flag, and each word that an attribute's text quotes."""
        for name, formal in sorted(self.schema.attributes.items() if self.schema else ()):
            values: list[Any] = [0, 1] if is_flag(formal) else []
            if formal.default_value.type == onnx.AttributeProto.FLOAT:
                values = [formal.default_value.f, formal.default_value.f / 2 or 0.5, 0.0]
            if formal.type == onnx.AttributeProto.STRING:
                words = re.findall(r"""["'`(](\w+)["'`)]|\b([A-Z_]{3,})\b""", formal.description)
                known = dict.fromkeys(x for x in map("".join, words) if x != "default")
                values = [word for word in known if word.isupper() == _is_upper(formal, word)]
            for value in values:
                yield replace(self, attributes={**self.attributes, name: value})

    def with_ranks(self) -> Iterator["Probe"]:
        """Yield it with leading axes added to or taken from the inputs of the first one's rank."""
        rank = self.rank
        for wanted in range(7) if rank and self.schema else ():

            def reshaped(each: Operand | None, wanted: int = wanted) -> Operand | None:
                if each is None or each.data is None or each.data.ndim != rank:
                    return each
                sizes = (1,) * wanted + each.data.shape
                return each.holding(np.resize(each.data, sizes[len(sizes) - wanted :]))

            undeclared = tuple(each and Operand(TypeProto()) for each in self.outputs)
            yield replace(self, inputs=tuple(map(reshaped, self.inputs)), outputs=undeclared)


def _is_upper(formal: Any, word: str) -> bool:
    """Return whether an attribute's values are in capitals, as its default shows."""
    return bool((formal.default_value.s.decode() or word).isupper())


def _completed(inferred: TypeProto | None, declared: TypeProto) -> TypeProto:
    """Return an inferred type, with the declared shape if onnx does not find a static one."""
    if inferred is None or not inferred.HasField("tensor_type"):
        return inferred or declared
    tensor = inferred.tensor_type
    if not (tensor.HasField("shape") and all(x.HasField("dim_value") for x in tensor.shape.dim)):
        if not declared.HasField("tensor_type"):
            raise onnx.shape_inference.InferenceError("the shape of an output is not known")
        tensor.shape.CopyFrom(declared.tensor_type.shape)
    return inferred


def _spelt(kind: TypeProto, is_inner: bool = False) -> str:
    """Return a type as `calls.spell` does."""
    if kind.HasField("sequence_type"):
        return f"seq({_spelt(kind.sequence_type.elem_type, True)})"
    if kind.HasField("optional_type"):
        return f"optional({_spelt(kind.optional_type.elem_type, True)})"
    if kind.HasField("map_type"):
        key = TensorProto.DataType.Name(kind.map_type.key_type).lower()
        return f"map({key},{_spelt(kind.map_type.value_type, True)})"
    name = TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()
    return f"tensor({name})" if is_inner else name
