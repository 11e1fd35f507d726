import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import shapeir

SQUARE = """<ir_version: 9, opset_import: ["": 18]>
g (float[n, 4] x) => (float[n, 4] y) { y = Mul(x, x) }"""


def test_a_tensor_knows_its_producer_uses_and_type():
    graph = shapeir.load(onnx.parser.parse_model(SQUARE))
    x, y = graph.tensor("x"), graph.tensor("y")
    assert x.uses == [(y.producer, 0), (y.producer, 1)]
    assert y.uses == [(graph.outputs[0], 0)]
    assert (x.producer.op_type, str(x.type)) == ("input", "[n, 4]")
    assert (x.is_constant, x.data()) == (False, None)
    assert x == graph.tensor("x") != y
    with pytest.raises(KeyError):
        graph.tensor("z")


@pytest.mark.parametrize("external", [False, True])
def test_large_weights_are_read_only_on_request(tmp_path, external):
    weights = np.arange(600_000, dtype=np.float32).reshape(-1, 4)
    model = onnx.parser.parse_model(SQUARE)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external)
    graph = shapeir.load(tmp_path / "m.onnx")
    assert graph.tensor("w").is_constant
    np.testing.assert_array_equal(graph.tensor("w").data(), weights)
    assert graph.small_constant("w") is None


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([1, 2], [[0, 5], [7, 0]]),
        ([[0, 1], [1, 1]], [[0, 5], [0, 7]]),
        ([1, 4], None),
        ([-1, 0], None),
        ([[0, 2], [1, 1]], None),
        ([0, 1, 2], None),
    ],
)
def test_a_sparse_constant_is_made_dense(indices, expected):
    model = onnx.parser.parse_model(SQUARE)
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 2])
    model.graph.sparse_initializer.append(sparse)
    found = shapeir.load(model).constant("w")
    assert (None if found is None else found.tolist()) == expected
