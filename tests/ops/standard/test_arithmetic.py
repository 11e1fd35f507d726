import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.tensor import DType
from tests.notation import shape
from tests.ops.runs import Runs, assert_exact
from tests.oracle import Const, node_model

INTEGERS = st.integers(-9, 9) | st.sampled_from([127, -128, 2**31 - 1, 2**31, 2**40, -(2**40)])
FLOATS = st.sampled_from([0, 1, -1, 2, 0.5, -2.5, 0.7, 3, 196, 1e-3, 1e20, np.inf])
SHARED = ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "GreaterOrEqual"]


def assert_folds(op_type, operands, **attributes):
    runs = Runs(node_model(op_type, operands, **attributes)[0])
    assert runs.agree()
    return runs.inference.value("y0").elements


def sized(steps, kind="float"):
    """Return a model whose output is as long as `result`, which `steps` make of the size `n`."""
    return f"""g (float[N] x) => (y) {{
        size = Shape(x)
        n = Cast <to = {int(DType.parse(kind))}> (size)
        {steps}
        length = Cast <to = 7> (result)
        y = ConstantOfShape(length)
    }}"""


@given(
    st.sampled_from([*SHARED, "Mod"]),
    st.lists(INTEGERS, min_size=1, max_size=3),
    INTEGERS,
    st.sampled_from([np.int64, np.int32]),
    st.integers(0, 1),
)
def test_integers_fold_as_they_run(op_type, left, right, dtype, fmod):
    a, b = (np.array(side).astype(dtype) for side in (left, right))
    if op_type in ("Div", "Mod") and b in (0, -1):  # these can end onnxruntime's process
        b = dtype(-2)
    attributes = {"fmod": fmod} if op_type == "Mod" else {}
    assert assert_folds(op_type, [Const(a, dtype), Const(b, dtype)], **attributes)


@given(st.sampled_from([*SHARED, "Pow"]), FLOATS, FLOATS, st.sampled_from([np.float32, np.float64]))
def test_floats_fold_as_they_run(op_type, a, b, dtype):
    assert_folds(op_type, [Const(a, dtype), Const(b, dtype)])


@given(st.sampled_from(["Abs", "Neg", "Floor", "Ceil", "Round", "Sqrt", "Reciprocal"]), FLOATS)
def test_unary_floats_fold_as_they_run(op_type, a):
    assert None not in assert_folds(op_type, [Const(a, np.float32)])


@given(INTEGERS.map(Const) | FLOATS.map(lambda a: Const(a, np.float32)), st.integers(1, 13))
def test_casts_fold_as_they_run(number, to):
    assert_folds("Cast", [number], to=to)


def test_an_exact_root_is_folded():
    assert assert_folds("Pow", [Const(196, np.float32), Const(0.5, np.float32)]) == (14.0,)


@given(
    st.sampled_from(["float", "double"]),
    st.sampled_from(["Floor", "Ceil"]),
    st.sampled_from(["Mul", "Div"]),
    st.sampled_from([0.5, 1 / 3, 7.0]) | st.integers(1, 200).map(lambda n: n / 100),
)
def test_a_scaled_size_is_exact_or_left_open(kind, rounding, operator, factor):
    steps = f"""factor = Constant <value = {kind} {{{factor}}}> ()
        scaled = {operator}(n, factor)
        result = {rounding}(scaled)"""
    runs = Runs(sized(steps, kind))
    assert all(runs.agree(exact=factor in (0.5, 7), N=n) for n in (1, 7, 30, 33, 50, 90, 100, 700))


@pytest.mark.parametrize(
    ("steps", "kind", "expected"),
    [
        ("k = Constant <value = float {32}> () q = Div(n, k) result = Floor(q)", "float", "N//32"),
        ("k = Constant <value = float {2}> () result = Pow(n, k)", "float", "N*N"),
        ("k = Constant <value = int32 {4}> () result = Mod(n, k)", "int32", "N%4"),
        ("k = Constant <value = int64 {9}> () result = Clip(n, , k)", "int64", "min(N, 9)"),
    ],
)
def test_formulas_stay_short(steps, kind, expected):
    assert shape(sized(steps, kind)).replace(" % ", "%") == f"[{expected}]"


def test_a_size_that_may_wrap_around_is_left_open():
    assert Runs(sized("result = Identity(n)", "uint8")).agree(exact=False, N=300)
    steps = "k = Constant <value = uint8 {4}> () m = Cast <to = 2> (n) result = Sub(m, k)"
    bounded = "four = Constant <value = int64 {4}> () n = Mod(size, four)"
    text = sized(steps, "int64").replace("n = Cast <to = 7> (size)", bounded)
    assert Runs(text).agree(exact=False, N=1)


@pytest.mark.parametrize("divisor", [2, 14, 32])
@pytest.mark.parametrize(
    "steps",
    [
        "result = Clip(q, low, high)",
        "result = Clip(q, , high)",
        "d = Sub(q, high) result = Relu(d)",
        "d = Sub(q, high) result = Abs(d)",
        "result = Round(q)",
        "d = Sub(low, q) r = Round(d) result = Add(r, high)",
        "f = Floor(q) both = Concat <axis = 0> (f, n) result = ReduceMin(both)",
    ],
)
def test_sizes_are_followed_through_floats(steps, divisor):
    constants = {"k": divisor, "low": 2, "high": 99}
    given = " ".join(f"{k} = Constant <value = float {{{v}}}> ()" for k, v in constants.items())
    runs = Runs(sized(f"{given} q = Div(n, k) {steps}"))
    assert all(runs.agree(N=n) for n in (1, 3, 5, 7, 16, 21, 35, 48, 80, 199, 201))


def test_an_old_clip_has_its_bounds_as_attributes():
    runs = Runs(sized("result = Clip <min = 3.0> (n)"), opset=10)
    assert runs.agree(N=1)
    assert runs.agree(N=5)


@pytest.mark.parametrize(
    "steps",
    [
        "starts = Mul(column, width) at = Add(starts, row)",
        "at = Sub(row, column)",
        "offsets = Sub(row, column) at = Clip(offsets, zero, two)",
    ],
)
def test_a_grid_of_indices_limits_the_sizes(steps):
    text = f"""g (float[H, W] x, float[N] table) => (y)
    <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] last = {{1}}> {{
        size = Shape(x)
        height = Gather(size, zero)
        width = Gather(size, one)
        rows = Range(zero, height, one)
        column = Unsqueeze(rows, last)
        row = Range(zero, width, one)
        {steps}
        y = Gather(table, at)
    }}"""
    assert 0 < len(assert_exact(text, H=[1, 2, 4], W=[1, 3, 4], N=[1, 2, 3, 11, 12])) < 45


def test_indices_that_move_together_set_no_limit():
    text = """g (float[N] x, float[1] table) => (y) <int64 zero = {0}, int64 one = {1}> {
        n = Size(x)
        positions = Range(zero, n, one)
        at = Sub(positions, positions)
        y = Gather(table, at)
    }"""
    assert Runs(text).agree(N=5)


def test_many_offsets_from_one_size_limit_it():
    text = """g (float[N] x, float[9] table) => (y) <int64[6] offsets = {3, 5, 0, 1, 2, 4}> {
        n = Size(x)
        at = Add(offsets, n)
        y = Gather(table, at)
    }"""
    assert len(assert_exact(text, N=[1, 3, 4])) == 2
