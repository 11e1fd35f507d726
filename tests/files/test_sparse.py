"""A fault of a sparse tensor is an error just where onnxruntime refuses the model."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import shapeir


def sparse_model(indices, values, is_constant=False, dims=(2, 3)):
    sparse = onnx.SparseTensorProto(values=numpy_helper.from_array(np.float32(values), "w"))
    sparse.dims.extend(dims)
    if indices is not None:
        sparse.indices.CopyFrom(numpy_helper.from_array(np.asarray(indices), "i"))
    nodes = [helper.make_node("Constant", [], ["w"], sparse_value=sparse)] * is_constant
    nodes.append(helper.make_node("Add", ["x", "w"], ["y"]))
    x, y = ([helper.make_tensor_value_info(name, 1, dims)] for name in "xy")
    graph = helper.make_graph(nodes, "g", x, y, sparse_initializer=[sparse] * (not is_constant))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def faults(model):
    return [finding for finding in shapeir.check(model).findings if finding.code == "tensor-data"]


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("indices", "values", "severity", "phrase"),
    [
        ([0, 5], [1, 2], None, ""),
        ([[0, 2], [1, 0]], [1, 2], None, ""),
        (np.int64([]), [], None, ""),
        ([4, 0], [1, 2], "warning", "index 0 out of order"),
        ([[1, 0], [0, 2]], [1, 2], "warning", "index [0, 2] out of order"),
        ([4, 4], [1, 2], "warning", "index 4 twice"),
        (np.int32([0, 4]), [1, 2], "warning", "type int32"),
        ([0, 6], [1, 2], "error", "index 6, which is outside its 6 elements"),
        ([4, 0, -1], [1, 2, 3], "error", "index -1"),
        ([[0, 1], [0, 4]], [1, 2], "error", "index [0, 4], which is outside its dims [2, 3]"),
        ([0], [1, 2], "error", "shape [1], but needs [2] or [2, 2]"),
        ([[0], [1]], [1, 2], "error", "shape [2, 1]"),
        (np.uint8([0, 4]), [1, 2], "error", "type uint8"),
        ([0, 1], [[1], [2]], "error", "values of rank 2"),
        (None, [1, 2], "error", "no indices"),
    ],
)
def test_faults(indices, values, severity, phrase, is_constant):
    model = sparse_model(indices, values, is_constant)
    found = [(finding.severity, phrase in finding.message) for finding in faults(model)]
    assert found == ([(severity, True)] if severity else [])
    if severity != "error":
        onnxruntime.InferenceSession(model.SerializeToString())


def test_indices_that_stay_in_the_file_are_read_across_chunks(tmp_path):
    dims = (40, 40, 40)
    indices = np.argwhere(np.ones(dims))
    onnx.save(sparse_model(indices, np.ones(len(indices)), dims=dims), tmp_path / "m.onnx")
    assert faults(tmp_path / "m.onnx") == []
    first_of_chunk = (1 << 20) // 24
    indices[first_of_chunk] = indices[first_of_chunk - 1]
    onnx.save(sparse_model(indices, np.ones(len(indices)), dims=dims), tmp_path / "m.onnx")
    assert "twice" in faults(tmp_path / "m.onnx")[0].message
