import shapeir
from shapeir.analysis.shapes import Inference, Sizes
from shapeir.inference import RuleBook
from shapeir.ops import builtin_rules, rule_book
from tests.notation import check, model


def infer_without(op_types, text):
    """Infer as if some operators had no rule."""

    def catalogue(domain, op_type):
        if op_type in op_types.split():
            return []
        rules = [each for each in builtin_rules() if op_type in each.op_types]
        fold = rule_book().fold(domain, op_type, next(iter(rules), None))
        return [each for each in (*rules, fold) if each and each.domain == domain]

    return Inference(shapeir.load(model(text)), RuleBook(catalogue), Sizes())


def shape_of(inference, tensor="y"):
    return str(inference.value(tensor).shape)


def test_a_function_body_gives_formulas_and_requirements():
    found = infer_without(
        "GreaterOrEqual", "g (float[N] a, float[4] b) => (y) { y = GreaterOrEqual(a, b) }"
    )
    assert (shape_of(found), str(found.value("y").shape.dtype)) == ("[4]", "bool")
    assert [each.node.key for each in found.requirements] == ["GreaterOrEqual:y"]
    assert [*found.facts.values_of(found.dims["N"])] == [1, 4]
    assert found.findings == []


def test_a_body_that_depends_on_the_node_takes_default_attributes():
    text = "g (float[N, 8] x, float[8] s) => (y, mean) { y, mean = LayerNormalization(x, s) }"
    found = infer_without("LayerNormalization", text)
    assert (shape_of(found), shape_of(found, "mean"), found.findings) == ("[N, 8]", "[N, 1]", [])


def test_a_fault_in_the_body_is_put_down_to_the_operator():
    text = "g (float[3] a, float[4] b) => (y) { y = GreaterOrEqual(a, b) }"
    found = infer_without("GreaterOrEqual", text).findings[0]
    assert (found.code, found.node) == ("broadcast-mismatch", "GreaterOrEqual:y")
    assert found.message.startswith("inside GreaterOrEqual, ")


def test_the_style_of_a_body_is_not_reported():
    text = "g (float[2, 2, 3] t) => (y) <int64[4] s = {2, 3, 5, 6}> { y = AffineGrid(t, s) }"
    found = infer_without("AffineGrid", text)
    assert (shape_of(found), found.findings) == ("2x5x6x2", [])


def test_without_a_body_onnx_is_asked_and_the_node_is_named():
    text = "g (float[N, 3] x) => (y) { a = Concat <axis = 0> (x, x) y = Transpose(a) }"
    found = infer_without("Transpose", text)
    assert shape_of(found) == "[3, 2*N]"
    assert [node.key for node in found.unchecked] == ["Transpose:y"]
    assert [each.code for each in found.findings] == ["unchecked-operator"]


def test_onnx_is_given_the_known_values():
    text = "g (float[2, 3] x) => (y) { s = Shape(x) y = Tile(x, s) }"
    assert shape_of(infer_without("Tile", text)) == "4x9"


def test_what_onnx_cannot_tell_stays_unknown():
    found = infer_without("Concat", "g (float[N] x) => (y) { y = Concat <axis = 0> (x, x) }")
    assert shape_of(found) == "[unknown_0]"
    text = "g (float[2, 3] x) => (y) { y = Transpose <perm = [0, 5]> (x) }"
    assert shape_of(infer_without("Transpose", text)) == "[...]"


def test_inference_goes_on_after_an_operator_that_nobody_knows():
    report = check("""g (float[N, 3] x) => (y, z) <int64[2] s = {4, 5}> {
        secret = local.Secret(x)
        y = Reshape(secret, s)
        z = Transpose(x)
    }""")
    assert [str(report.graph.type_of(name)) for name in "yz"] == ["4x5", "[3, N]"]
    assert report.ok and report.contract.is_partial
    assert report.coverage.without_rule == {"local.Secret": 1}
