from tests.notation import codes, shape

FLEX = """<ir_version: 10, opset_import: ["": 23, "ai.onnx.preview": 1]>
g (float[B,{},L,8] q, float[B,2,S,8] k, float[B,2,S,6] v) => (y) {{
    y = ai.onnx.preview.FlexAttention <score_mod = change (s) => (t) {{ t = {} (s) }}> (q, k, v)
}}"""


def test_the_result_has_the_width_of_the_values():
    assert shape(FLEX.format(4, "Tanh")) == "[B, 4, L, 6]"


def test_query_heads_come_in_groups():
    assert codes(FLEX.format(3, "Tanh")) == ["invalid-size"]


def test_a_subgraph_must_keep_the_shape_of_the_scores():
    assert codes(FLEX.format(4, "Flatten")) == ["rank-mismatch"]
