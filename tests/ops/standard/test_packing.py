import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import shapeir
from shapeir.dims import evaluate
from tests.notation import codes, shape
from tests.ops.operands import shapes
from tests.ops.sliding import LENGTHS
from tests.oracle import Const, data, node_model, with_named_dims

SPELLINGS = st.sampled_from(
    [{"bits": 1}, {"bits": 3}, {"bits": 8}, *({"radix": r, "group_size": 5} for r in (2, 3, 6))]
)


def by_reference(op_type, operands, **attributes):
    """Return the result of onnx's evaluator, as onnxruntime has none of these, once it agrees."""
    model, feeds = node_model(op_type, operands, opset=29, **attributes)
    (truth,) = ReferenceEvaluator(model).run(None, feeds)
    named, sizes = with_named_dims(model, feeds)
    report = shapeir.check(named)
    assert report.contract.accepts({name: x.shape for name, x in feeds.items()})
    assert tuple(evaluate(dim, sizes) for dim in report.graph.type_of("y0")) == truth.shape
    return truth


@given(shapes(1, 2, LENGTHS), SPELLINGS, st.sampled_from([0, -1]), st.sampled_from([2, 12]))
def test_packing_and_unpacking_agree(dims, spelling, axis, word):
    x = data(*dims, dtype=np.uint8)
    packed = by_reference("Pack", [x], axis=axis, output_type=word, **spelling)
    by_reference("Unpack", [packed, Const(dims[axis])], axis=axis, **spelling)


@pytest.mark.parametrize("attributes", ["axis = 0", "bits = 9", "bits = 2, radix = 3", "radix = 3"])
def test_packing_needs_one_spelling(attributes):
    text = f"g (uint8[8] x) => (y) {{ y = Pack <{attributes}> (x) }}"
    assert codes(text, opset=29) == ["invalid-attribute", "opset-version"]


def test_unpacking_needs_the_exact_number_of_words():
    text = "g (uint8[4] x) => (y) <int64 n = {8}> { y = Unpack <bits = 3> (x, n) }"
    assert codes(text, opset=29) == ["dim-mismatch", "opset-version"]


def test_a_payload_holds_whole_blocks():
    node = 'DequantizePacked <format = "gguf:q4_0", shape = [2, 32]> (x)'
    assert shape(f"g (uint8[36] x) => (y) {{ y = {node} }}", opset=29) == "2x32"
    assert codes(f"g (uint8[35] x) => (y) {{ y = {node} }}", opset=29) == [
        "dim-mismatch",
        "opset-version",
    ]


def test_a_bit_cast_keeps_the_width():
    text = "g (float[N] x) => (y) {{ y = BitCast <to = {}> (x) }}"
    assert shape(text.format(6), opset=26) == "[N]"
    assert codes(text.format(7), opset=26) == ["invalid-attribute"]
