import numpy as np
import onnx
import onnxruntime
import pytest

import shapeir
from tests.notation import model
from tests.oracle import run

SQUEEZES_ONE_ROW = """g (float[{},4] x) => (float[?,?] y)
    <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
    {}
    rows = Shape<end=1>(h)
    single = Equal(rows, one)
    y = If(single) <
        then_branch = t () => (float[?,?] a) {{ q = Squeeze(h, zero)  a = Unsqueeze(q, zero) }},
        else_branch = e () => (float[?,?] b) {{ b = Neg(h) }}>
}}"""
OPAQUE = "s = Shape(x)  t = Abs(s)  k = Reshape(x, t)  h = Relu(k)"


def dims(graph):
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def test_formulas_replace_stale_claims_and_the_given_model_is_untouched():
    text = """g (float[n,4] x) => (float[1,1] y) <float[7,7] h>
        { h = Concat<axis=0>(x, x)  y = Transpose(h) }"""
    given = model(text)
    annotated = shapeir.infer(given)
    assert dims(annotated.graph) == {"x": ["n", 4], "h": ["2*n", 4], "y": [4, "2*n"]}
    assert (given, annotated.graph.node) == (model(text), given.graph.node)
    assert shapeir.infer(annotated) == annotated
    onnx.checker.check_model(annotated, full_check=True)


def test_no_formula_is_spelt_like_the_name_of_an_input_dim():
    annotated = shapeir.infer(
        model("""g (float[a] x, float[b] z, float["a + b"] w) => (float[?] y)
            { y = Concat<axis=0>(x, z) }""")
    )
    assert dims(annotated.graph)["y"] == ["a+b"]


def test_branches_are_annotated():
    annotated = shapeir.infer(model(SQUEEZES_ONE_ROW.format("n", "h = Relu(x)")))
    branches = {each.name: each.g for each in annotated.graph.node[-1].attribute}
    assert dims(branches["then_branch"])["q"] == [4]
    assert dims(branches["else_branch"])["b"] == ["n", 4]


@pytest.mark.parametrize(
    ("rows", "start", "sizes"),
    [(2, OPAQUE, {}), ("n", "h = Relu(x)", {"dim": "n=2"}), ("n", OPAQUE, {"dim": "n=2"})],
)
def test_a_branch_that_never_runs_does_not_stop_the_copy_from_loading(rows, start, sizes):
    given = model(SQUEEZES_ONE_ROW.format(rows, start))
    annotated = shapeir.infer(given, **sizes)
    feeds = {"x": np.ones((2, 4), "f")}
    assert np.array_equal(run(annotated, feeds)["y"], run(given, feeds)["y"])
    onnxruntime.InferenceSession(annotated.SerializeToString())  # with optimisation on
    assert dims(annotated.graph)["y"] == [2, 4]
    assert shapeir.infer(annotated) == annotated
    if sizes:
        assert dims(annotated.graph)["h"] == [2, 4]
    else:
        then = annotated.graph.node[-1].attribute[0].g
        assert then.node == given.graph.node[-1].attribute[0].g.node


def test_an_annotated_normalizer_keeps_its_signs():
    body = 'a = Neg(x) b = ai.onnx.ml.Normalizer<norm="L2">(a) y = Neg(b)'
    original = model(f"g (float[N,2] x) => (float[N,2] y) {{ {body} }}", ml=3)
    result = run(shapeir.infer(original), {"x": np.array([[3, 4]], np.float32)})
    assert np.allclose(result["y"], [[0.6, 0.8]])
