"""Comparing shapeir with what onnxruntime really does."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import shapeir
from shapeir.dims import evaluate
from shapeir.tensor import TensorShape


@dataclass
class Const:
    """An operand that becomes an initializer. A plain array becomes a graph input."""

    value: object
    dtype: object = np.int64


def data(*dims, dtype=np.float32):
    return np.ones(dims, dtype)


def node_model(op_type, operands, outputs=1, opset=21, domain="", **attributes):
    """Return a model of one node, and its feeds. None omits an operand or an attribute."""
    names = ["" if x is None else f"x{slot}" for slot, x in enumerate(operands)]
    while names and not names[-1]:
        names.pop()
    results = [f"y{slot}" for slot in range(outputs)]
    node = helper.make_node(op_type, names, results, "node", domain=domain)
    for name, value in attributes.items():
        if value is not None:
            kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    feeds = {name: x for name, x in zip(names, operands) if isinstance(x, np.ndarray)}
    constants = [
        numpy_helper.from_array(np.array(x.value, x.dtype), name)
        for name, x in zip(names, operands)
        if isinstance(x, Const)
    ]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    declared = [onnx.ValueInfoProto(name=name) for name in results]
    graph = helper.make_graph([node], "g", inputs, declared, constants)
    imports = [helper.make_opsetid(*pair) for pair in {"": 21, domain: opset}.items()]
    return helper.make_model(graph, ir_version=10, opset_imports=imports), feeds


def session(model):
    """Return a session without optimisations, or the exception with which onnxruntime refuses."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception as error:
        return error


def run_session(loaded, feeds):
    """Return each output by name, or the exception with which onnxruntime refuses."""
    if isinstance(loaded, Exception):
        return loaded
    try:
        return dict(zip((output.name for output in loaded.get_outputs()), loaded.run(None, feeds)))
    except Exception as error:
        return error


def run(model, feeds):
    return run_session(session(model), feeds)


def with_named_dims(model, feeds):
    """Return a copy in which each input dim has a name of its own, and the size of each name."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    sizes = {}
    for value in copy.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if size := feeds[value.name].shape[axis]:  # a named dim is assumed not to be 0
                dim.dim_param = f"{value.name}_{axis}"
                sizes[dim.dim_param] = size
    return copy, sizes


def assert_agrees(model, feeds, exact=True):
    """Compare the static shapes, the formulas at these sizes, and whether the model fails.

    Unless `exact`, a dim may be left to the data, within its bounds. Returns whether it ran.
    """
    named, sizes = with_named_dims(model, feeds)
    truth = run(named, feeds)
    ran = not isinstance(truth, Exception)
    assert ran or "NOT_IMPLEMENTED" not in str(truth), truth
    static, symbolic = shapeir.check(model), shapeir.check(named)
    accepted = symbolic.ok and symbolic.contract.accepts({k: v.shape for k, v in feeds.items()})
    for report, verdict in ((static, static.ok), (symbolic, accepted)):
        assert not report.coverage.without_rule, report.findings
        assert verdict == ran, (report.findings, report.contract.lines) if ran else truth
        for name, actual in truth.items() if ran else ():
            if isinstance(actual, np.ndarray):
                _assert_fits(report.graph.type_of(name), actual, sizes, exact)
    return ran


def assert_node_agrees(op_type, operands, exact=True, **details):
    return assert_agrees(*node_model(op_type, operands, **details), exact=exact)


def _assert_fits(shape, actual, sizes, exact):
    assert isinstance(shape, TensorShape)
    assert shape.dtype == helper.np_dtype_to_tensor_dtype(actual.dtype), (shape, actual.dtype)
    if not shape.has_rank and not exact:
        return
    dims = tuple(evaluate(dim, sizes) for dim in shape)
    assert len(dims) == actual.ndim, (shape, actual.shape)
    for dim, size in zip(dims, actual.shape):
        if exact or isinstance(dim, int):
            assert dim == size, (shape, dims, actual.shape)
        else:
            limit = evaluate(getattr(dim, "at_most", None) or size, sizes)
            assert dim.bounds[0] <= size <= dim.bounds[1], (shape, actual.shape)
            assert not isinstance(limit, int) or size <= limit, (shape, actual.shape)
