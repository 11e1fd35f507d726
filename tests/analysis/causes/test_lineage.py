"""In each model, a number, a rank or a dtype equals one that has nothing to do with the fault."""

from pathlib import Path

import pytest

import shapeir
from tests.notation import check, codes, finding

MODELS = Path(__file__).parents[3] / "models"


def cause_of_y(inputs, nodes, constants="float unused = {0}"):
    """Return where the last size of `t` comes from, which clashes with a 7."""
    text = f"g ({inputs}, float[7] seven) => (y) <{constants}> {{ {nodes}  y = Add(t, seven) }}"
    (found,) = (found for found in check(text).findings if found.severity == "error")
    return found.cause.removesuffix(", and the 7 from input:seven")


@pytest.mark.parametrize(
    ("inputs", "nodes", "constants", "expected"),
    [
        (
            "float[1,2,6,6] x, float[4,2,3,3] w",
            "[halve] t = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)",
            "float unused = {0}",
            "the 3 comes from halve",
        ),
        (
            "float[6] x",
            "[cut] t = Slice(x, start, end)",
            "int64[1] start = {3}, int64[1] end = {99}",
            "the 3 comes from cut",
        ),
        (
            "float[6] x",
            "t = Slice(x, start, end)",
            "int64[1] start = {0}, int64[1] end = {3}",
            "the 3 comes from initializer:end",
        ),
        (
            "float[2] x",
            "[twice] t = Tile(x, count)",
            "int64[1] count = {2}",
            "the 4 comes from twice",
        ),
        (
            "float[4,2,2] x",
            "[merge] t = Reshape(x, target)",
            "int64[2] target = {0, -1}",
            "the 4 comes from merge",
        ),
        (
            "float[3] a, float[3] b",
            """p = Shape(a)  q = Shape(b)  both = Concat<axis=0>(p, q)
               n = Gather(both, second)  t = ConstantOfShape(n)""",
            "int64[1] second = {1}",
            "the 3 comes from input:b",
        ),
        (
            "float[9] x",
            "s = Shape(x)  n = Div(s, three)  [fill] t = ConstantOfShape(n)",
            "int64[1] three = {3}",
            "the 3 comes from fill",
        ),
    ],
)
def test_a_size_is_traced_by_how_it_is_made(inputs, nodes, constants, expected):
    assert cause_of_y(inputs, nodes, constants) == expected


def test_a_size_enters_a_node_on_the_axis_that_its_rule_reads():
    found = finding("g (float[3,3] a, float[4,4] b) => (y) { y = MatMul(a, b) }")
    assert found.marks == (("a", 1), ("b", 0))
    found = finding("g (float[3,3] a, float[4,4] b) => (y) { y = Concat<axis=1>(a, a, b) }")
    assert found.marks == (("a", 0), ("b", 0))


def test_a_size_that_a_rule_computes_is_traced_to_its_factor():
    found = finding("g (float[1,6,5,5] x, float[8,4,1,1] w) => (y) { y = Conv<group=2>(x, w) }")
    assert set(found.marks) == {("x", 1), ("w", 1)}


@pytest.mark.parametrize("table", ["float16", "float"])
def test_a_cast_is_the_cause_of_its_dtype_whatever_it_reads(table):
    found = finding(f"""g (int64[S] ids, {table}[2,2] table, float16 eps) => (y) {{
      e = Gather(table, ids)
      [widen] c = Cast<to=1>(e)
      p = Pow(c, eps)
      y = Add(p, eps) }}""")
    assert found.cause == "the float16 comes from input:eps, and the float32 from widen"


def test_a_dtype_that_an_operator_fixes_is_not_its_inputs():
    found = finding("""g (int64[3] ids, float[1] x) => (y) {
      [size] n = Shape(ids)
      y = Add(n, x) }""")
    assert found.cause == "the float32 comes from input:x, and the int64 from size"


@pytest.mark.parametrize(
    ("shape", "node", "sizes"),
    [("2,6", "Reshape", "[2] s = {3, 4}"), ("1,3,4", "Squeeze", "[1] s = {0}")],
)
def test_a_rank_comes_from_the_node_that_sets_it(shape, node, sizes):
    found = finding(f"""g (float[{shape}] x) => (y) <int64{sizes}> {{
      [sets] r = {node}(x, s)
      y = Softmax<axis=2>(r) }}""")
    assert found.cause == "the rank comes from sets"


def test_a_baked_batch_names_its_constant():
    report = shapeir.check(MODELS / "cnn_baked_batch.onnxtxt", dim="batch=1..8")
    (found,) = (found for found in report.findings if found.severity == "error")
    assert found.cause == "the 2 comes from input:image, and the 1 from initializer:traced_shape"


def test_a_fault_is_not_dropped_because_an_earlier_one_had_the_same_number():
    assert codes("""g (float[3,3] a, float[4,5] b, float[2,1] c) => (y) {
      p = MatMul(a, b)
      y = Add(p, c) }""") == ["dim-mismatch", "broadcast-mismatch"]


def flattened(shape):
    return f"""g (float[{shape}] x, float[8,3] w) => (float[?,3] y) <int64[1] rest = {{-1}}> {{
      [one] a = Constant<value=int64[1] {{1}}>()  [join] t = Concat<axis=0>(a, rest)
      r = Reshape(x, t)  y = Gemm(r, w) }}"""


@pytest.mark.parametrize("shape", ["N,8", "N,8,1,1"])
def test_a_baked_batch_in_a_joined_target_names_its_constant(shape):
    assert finding(flattened(shape)).cause == "the 1 comes from one"
    related = finding(flattened(shape.replace("N", "2"))).related
    assert "one" in related
    assert "join" not in related


@pytest.mark.parametrize(
    "carry",
    [
        """out = Loop(n, "", t) <body = b (int64 i, bool go, float[?,?,?] s) =>
           (bool on, float[?,?,?] next) { on = Identity(go)  next = Relu(s) }>""",
        "out = Scan(t) <num_scan_inputs=1, body = b (float[?,?] s) => (z) { z = Relu(s) }>",
    ],
)
def test_a_size_is_followed_through_a_loop(carry):
    found = finding(f"""g (float[2,4,6] x, float[6,3] w) => (float[?,?,?] y) <int64 n = {{3}}> {{
      [swap] t = Transpose<perm=[0,2,1]>(x)  {carry}  y = MatMul(out, w) }}""")
    assert found.cause.startswith("the 4 comes from swap")


@pytest.mark.parametrize(
    ("weight", "maker"),
    [("v = ConstantOfShape(dims)", "initializer:dims"), ("[flip] v = Transpose(stored)", "flip")],
)
def test_a_computed_weight_is_followed_to_what_decides_its_size(weight, maker):
    found = finding(f"""g (float[4,2] x, float[4,5] b) => (float[?,?] y)
      <int64[2] dims = {{2,3}}, float[3,2] stored = {{1,2,3,4,5,6}}> {{
      {weight}  w = Neg(v)  h = MatMul(x, w)  y = Add(h, b) }}""")
    assert found.cause.startswith(f"the 3 comes from {maker},")
