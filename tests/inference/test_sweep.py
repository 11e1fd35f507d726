import pytest

from shapeir.inference.application import MAX_FORMULA_SIZE
from tests.notation import check, codes, contract, finding, shape


def test_an_unknown_operator_is_named_and_the_rest_is_still_inferred():
    report = check("""g (float[N,4] x) => (float[?,?] y, float[?,?] z) {
      y = local.Secret(x)
      z = Transpose(x) }""")
    assert report.ok
    assert report.coverage.without_rule == {"local.Secret": 1}
    assert report.contract.is_partial
    assert str(report.graph.shape("z")) == "[4, N]"


def test_a_newer_opset_is_checked_by_the_newest_known():
    text = "g (float[N,4] x) => (float[?,?] y) { y = Transpose(x) }"
    assert codes(text, opset=999) == ["newer-opset", "opset-version"]
    assert shape(text, opset=999) == "[4, N]"


def test_an_operator_of_a_newer_opset_is_no_error():
    assert check("g (float[4] x) => (float[4] y) { y = NextYear(x) }", opset=999).ok


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("Gelu(x)", 17, "Gelu first appears in opset 20, but the model imports opset 17"),
        ("Frobnicate(x)", 17, "Frobnicate is not an ONNX operator"),
        ("Add(x)", 17, "Add needs 2 inputs, but has 1"),
        (
            "Softmax<axes=1>(x)",
            17,
            "Softmax has no attribute 'axes' in opset 17: did you mean 'axis'?",
        ),
        (
            "Squeeze<axes=[0]>(x)",
            13,
            "Squeeze has no attribute 'axes' in opset 13: in that opset it is an input",
        ),
        ("Softmax<axis=1.0>(x)", 17, "Softmax needs 'axis' to be INT, but it is FLOAT"),
        ("Not(x)", 17, "Not needs X to be bool, but gets float32"),
    ],
)
def test_the_schema_is_checked(node, opset, message):
    assert finding(f"g (float[1,4] x) => (float[?,?] y) {{ y = {node} }}", opset).message == message


def test_like_nodes_on_different_data_never_share_a_symbol():
    graph = check("""g (float[N] a, float[N] b) => (int64[?,?] p, int64[?,?] q, int64[?,?] r) {
      p = NonZero(a)
      q = NonZero(b)
      r = NonZero(a) }""").graph
    assert graph.shape("p") == graph.shape("r") != graph.shape("q")


def test_a_size_that_data_gives_is_one_symbol_wherever_it_is_used():
    graph = check("""g (int64[N] lengths) => (int64[?] a, float[?,?] y)
      <int64 zero = {0}, int64 one = {1}> {
      longest = ReduceMax<keepdims=0>(lengths)
      a = Range(zero, longest, one)
      n = Shape(a)
      s = Concat<axis=0>(n, n)
      y = ConstantOfShape(s) }""").graph
    assert graph.shape("y").dims == graph.shape("a").dims * 2


def test_a_cache_may_be_empty_and_other_inputs_may_not():
    accepts = check("""g (float[B,P] past, float[B,S] x) => (float[?,?] y) {
      r = Relu(x)
      y = Concat<axis=1>(past, r) }""").contract.accepts
    assert accepts({"past": [1, 0], "x": [1, 3]})
    assert not accepts({"past": [1, 2], "x": [1, 0]})


def test_a_node_that_nothing_reads_still_counts():
    text = "g (float[N] x, float[3] w) => (float[N] y) {\n unread = MatMul(x, w)\n y = Relu(x) }"
    assert contract(text) == {"N": "3"}


def test_a_formula_that_grows_without_measure_gives_way_to_a_symbol():
    steps = "\n".join(f"h{i} = Div(n{i}, three)\nn{i + 1} = Mul(h{i}, n{i})" for i in range(40))
    report = check(f"""g (float[N] x) => (float[?] y) <int64 three = {{3}}> {{
      n0 = Shape(x)
      {steps}
      y = ConstantOfShape(n40) }}""")
    assert report.ok
    assert report.graph.shape("y")[0].size <= MAX_FORMULA_SIZE


def test_a_wide_concat_keeps_its_whole_sum():
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(500))
    names = ", ".join(f"x{i}" for i in range(500))
    text = f"g ({inputs}) => (float[?] y) {{\n c = Concat<axis=0>({names})\n y = Relu(c) }}"
    assert shape(text).count("+") == 499
