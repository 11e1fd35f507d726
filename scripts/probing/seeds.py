"""The probes to start from: onnx's operator tests, and `seeds.onnxtxt` for what they lack."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from probing.probe import Operand, Probe

_HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>'
_HAVE_WEIGHTS = ("Conv", "Norm", "LSTM", "GRU", "RNN", "PRelu", "uantize", "QLinear", "NBits")
_SKIPPED = ("Constant",)  # runtimes read it as an initializer


def seeds() -> dict[tuple[str, str], list[Probe]]:
    """Return the seeds of each operator, the plainest first. Those with a body are left out."""
    found = defaultdict(list)
    for model, data in (*_written(), *sorted(_tests(), key=lambda pair: _oddity(pair[0]))):
        node = model.graph.node[0]
        has_body = any(each.type == each.GRAPH for each in node.attribute)
        if not has_body and node.op_type not in _SKIPPED:
            found[node.domain, node.op_type].append(_probe(model, data))
    return dict(sorted(found.items()))


def _oddity(model: onnx.ModelProto) -> tuple[bool, bool, int, int, str]:
    graph = model.graph
    tensors = [value.type.tensor_type for value in (*graph.input[:1], *graph.output)]
    is_degenerate = any(
        not x.shape.dim or not all(d.dim_value for d in x.shape.dim) for x in tensors
    )
    is_degenerate |= any(not d.dim_value for x in graph.input for d in x.type.tensor_type.shape.dim)
    is_float = tensors[0].elem_type == onnx.TensorProto.FLOAT
    return not is_float, is_degenerate, len(graph.node[0].attribute), len(graph.output), graph.name


def _tests() -> Iterator[tuple[onnx.ModelProto, Sequence[Any]]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases()
    for test in tests:
        if len(test.model.graph.node) == 1 and "_expanded" not in test.name:
            yield test.model, test.data_sets[0][0]


def _written() -> Iterator[tuple[onnx.ModelProto, Sequence[Any]]]:
    for text in Path(__file__).with_suffix(".onnxtxt").read_text("utf-8").strip().split("\n\n"):
        model = onnx.parser.parse_model(_HEADER + text)
        yield model, [_ones(value.type.tensor_type) for value in model.graph.input]


def _ones(tensor: onnx.TypeProto.Tensor) -> Any:
    if not tensor.elem_type:
        return None
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return np.full([x.dim_value for x in tensor.shape.dim], "1" if dtype.kind == "O" else 1, dtype)


def _probe(model: onnx.ModelProto, data: Sequence[Any]) -> Probe:
    """Return a model as an exporter would write it, with its weights and small operands stored."""
    graph, node = model.graph, model.graph.node[0]
    has_weights = any(part in node.op_type for part in _HAVE_WEIGHTS)
    operands = {value.name: Operand(value.type) for value in graph.output}
    for slot, (value, given) in enumerate(zip(graph.input, data)):
        array = numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given
        if value.type.HasField("tensor_type"):
            array = np.asarray(array)
            is_small = array.ndim <= 1 and array.size <= 16
            operands[value.name] = Operand(
                value.type, array, slot > 0 and (has_weights or is_small)
            )
        else:
            operands[value.name] = Operand(value.type)
    for stored in graph.initializer:
        operands[stored.name] = Operand(onnx.TypeProto(), None, True).holding(
            numpy_helper.to_array(stored)
        )
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return Probe(
        node.domain,
        node.op_type,
        next(each.version for each in model.opset_import if each.domain == node.domain),
        {name: value for name, value in values.items() if value != []},
        tuple(map(operands.get, node.input)),
        tuple(map(operands.get, node.output)),
    )
