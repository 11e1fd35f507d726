"""Models without their annotations, beside the shapes that they really produce."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from benchmarks.grading import Run, Seen

Feed = Mapping[str, np.ndarray]

_LONGEST_PARAMETER = 10  # the pads of a tensor of rank 5


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    runs: Sequence[Run]


def without_annotations(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with no `value_info`, and no shape on the output tensors of any graph."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [bare.graph, *bare.functions]
    while pending:
        body = pending.pop()
        body.ClearField("value_info")
        attributes = (attribute for node in body.node for attribute in node.attribute)
        pending += (attribute.g for attribute in attributes if attribute.HasField("g"))
        for output in body.output if isinstance(body, onnx.GraphProto) else ():
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
    return bare


def observed(name: str, model: onnx.ModelProto, feeds: Sequence[Feed]) -> Case:
    """Run a model in onnxruntime, and record what each node but a Constant produces."""
    computed = [node for node in model.graph.node if node.op_type != "Constant"]
    tensors = [tensor for node in computed for tensor in node.output if tensor]
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.ClearField("output")
    exposed.graph.output.extend(onnx.ValueInfoProto(name=tensor) for tensor in tensors)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        exposed.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    runs = [
        Run(_sizes(model, feed), dict(zip(tensors, map(_seen, session.run(tensors, feed)))))
        for feed in feeds
    ]
    return Case(name, model, runs)


def operator_tests() -> Iterator[Case]:
    """Yield the operator tests of the onnx package, with the outputs that they expect."""
    from onnx.backend.test.case.node import collect_testcases

    for test in collect_testcases():
        if test.model and test.data_sets:
            inputs, outputs = test.data_sets[0]
            model = without_annotations(test.model)
            _fix_parameters(model, _arrays(model.graph.input, inputs))
            expected = _arrays(model.graph.output, outputs)
            seen = {name: _seen(array) for name, array in expected.items()}
            yield Case(test.name, model, [Run({}, seen)])


def with_named_dims(case: Case) -> Case:
    """Return a static case with a name of its own in place of each size of an input tensor."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    sizes: dict[str, int] = {}
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.HasField("dim_value"):
                name = f"size{len(sizes)}"
                sizes[name], dim.dim_param = dim.dim_value, name
    return Case(case.name, model, [Run(sizes, run.tensors) for run in case.runs])


def _fix_parameters(model: onnx.ModelProto, feed: Feed) -> None:
    """Make initializers of scalars and short vectors: no tool can know axes that are inputs."""
    fixed = {
        name: array
        for name, array in feed.items()
        if array.ndim < 2 and array.size <= _LONGEST_PARAMETER and array.dtype.kind in "biuf"
    }
    for value in [declared for declared in model.graph.input if declared.name in fixed]:
        model.graph.input.remove(value)
        model.graph.initializer.append(numpy_helper.from_array(fixed[value.name], value.name))
    # Before version 4, an initializer had to be an input as well.
    model.ir_version = max(4, model.ir_version)


def _arrays(values: Sequence[onnx.ValueInfoProto], data: Sequence[object]) -> Feed:
    return {
        value.name: numpy_helper.to_array(item)
        if isinstance(item, onnx.TensorProto)
        else np.asarray(item)
        for value, item in zip(values, data)
        if value.type.HasField("tensor_type")
    }


def _seen(array: np.ndarray) -> Seen:
    return Seen(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def _sizes(model: onnx.ModelProto, feed: Feed) -> dict[str, int]:
    return {
        dim.dim_param: size
        for value in model.graph.input
        for dim, size in zip(value.type.tensor_type.shape.dim, feed[value.name].shape)
        if dim.dim_param
    }
