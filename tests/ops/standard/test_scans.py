import pytest

from tests.notation import codes, finding, shape
from tests.ops.runs import assert_exact


def scanning(step, attributes="", declared="float[?]"):
    return f"""g (float[N] start, float[T, M] x) => (last, y) {{
        last, y = Scan(start, x) <num_scan_inputs = 1, {attributes}
            body = each ({declared} state, float[?] row) => (next, out) {{
                next = {step}
                out = Relu(row)
            }}>
    }}"""


@pytest.mark.parametrize("inner", [-3, -1, 0, 2])
@pytest.mark.parametrize("outer", [-3, -1, 0, 2])
def test_axes(inner, outer):
    axes = f"scan_input_axes = [{inner}], scan_output_axes = [{outer}],"
    working = assert_exact(scanning("Relu(state)", axes), N=[2], T=[3], M=[4])
    assert bool(working) == (min(inner, outer) >= -2 and max(inner, outer) < 2)


def test_a_state_keeps_its_shape():
    text = scanning("Add(state, row)")
    assert (shape(text, "last"), shape(text)) == ("[N]", "[T, M]")
    assert assert_exact(text, 9, N=[1, 3], T=[2], M=[1, 3]) == [(1, 2, 1), (3, 2, 1), (3, 2, 3)]


def test_a_state_that_grows_is_an_error():
    text = scanning("Concat <axis = 0> (state, row)")
    assert finding(text).message.endswith("keep their shape, but [N] becomes [M + N]")
    assert assert_exact(text, N=[1], T=[1], M=[1]) == []


def test_scanned_inputs_are_equally_long():
    text = """g (float[S, 2] a, float[T, 2] b) => (y) {
        y = Scan(a, b) <num_scan_inputs = 2,
            body = each (float[2] p, float[2] q) => (sum) { sum = Add(p, q) }>
    }"""
    assert assert_exact(text, S=[2, 3], T=[3]) == [(3, 3)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (scanning("Relu(state)", "scan_input_directions = [0, 1],"), "invalid-attribute"),
        (scanning("Relu(state)", "scan_output_axes = [0, 1],"), "invalid-attribute"),
        (scanning("Relu(state)").replace("inputs = 1", "inputs = 3"), "invalid-attribute"),
        (scanning("Shape(state)"), "dtype-mismatch"),
        (scanning("Relu(state)", declared="float[?, ?]"), "declared-type"),
    ],
)
def test_what_onnxruntime_refuses(text, code):
    assert codes(text) == [code]
    assert assert_exact(text, N=[2], T=[2], M=[2]) == []


def test_an_empty_axis_is_allowed_by_the_spec_alone():
    assert codes(scanning("Relu(state)").replace("[T, M]", "[0, M]")) == ["runtimes-differ"]


def test_opset_8_has_a_batch_axis():
    text = """g (int64[L] lengths, float[B, 3] start, float[C, T, 3] x) => (last, y) {
        last, y = Scan(lengths, start, x) <num_scan_inputs = 1,
            body = each (float[3] state, float[3] row) => (next, out) {
                next = Add(state, row)
                out = Relu(next)
            }>
    }"""
    assert shape(text, opset=8) == "[L, T, 3]"
    assert assert_exact(text, 8, L=[1, 2], B=[1, 2], C=[2], T=[4]) == [(2, 2, 2, 4)]
