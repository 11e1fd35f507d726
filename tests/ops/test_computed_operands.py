"""Operands that are computed from sizes, and so can be wrong at only some of them."""

import pytest

from shapeir.dims import evaluate, symbol
from shapeir.dims.facts import Facts
from shapeir.dims.solving import fit_staircase
from tests.notation import check, codes, shape
from tests.ops.runs import Runs, assert_exact

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "back": -1, "end": 99, "start": -99}


def graph(statements):
    """Return a model in which `n` is the size of `x`, and `positions` counts up to it."""
    constants = ", ".join(f"int64[1] {name} = {{{number}}}" for name, number in NUMBERS.items())
    return f"""g (float[N] x, float[4] table) => (y)
        <{constants}, int64 s0 = {{0}}, int64 s1 = {{1}}> {{
        n = Shape (x)
        count = Squeeze (n)
        positions = Range (s0, count, s1)
        {statements}
    }}"""


def working(statements):
    """Return the sizes from 1 to 7 that run. The contract must accept just those."""
    runs = Runs(graph(statements))
    sizes = [size for size in range(1, 8) if runs.agree(exact=False, N=size)]
    accepts = runs.report.contract.accepts
    assert [size for size in range(1, 8) if accepts({"x": [size], "table": [4]})] == sizes
    return sizes


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod <fmod = 1>"])
def test_an_integer_divisor_is_never_0(operator):
    text = graph(f"d = Sub (n, three) q = {operator} (n, d) a = Abs (q) y = ConstantOfShape (a)")
    assert assert_exact(text, N=range(1, 7)) == [(1,), (2,), (4,), (5,), (6,)]
    assert "invalid-operand" in codes(graph(f"y = {operator} (n, zero)"))


def test_no_position_of_a_range_may_be_a_divisor_of_0():
    assert working("d = Sub (positions, three) y = Div (n, d)") == [1, 2, 3]


def test_a_float_may_be_divided_by_0():
    assert len(working("d = Sub (n, three) f = Cast <to = 1> (d) y = Div (x, f)")) == 7


@pytest.mark.parametrize(
    "use",
    [
        "y = Slice (x, zero, end, zero, d)",
        "s = Squeeze (d) y = Range (s0, count, s)",
        "s = Squeeze (d) f = Cast <to = 1> (s) a = Cast <to = 1> (count) y = Range (a, a, f)",
    ],
)
def test_a_step_is_never_0(use):
    assert working(f"d = Sub (n, three) {use}") == [1, 2, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("indices", "most"),
    [
        ("i = Slice (positions, one, end)", 4),
        ("i = Slice (positions, zero, back)", 5),
        ("i = Slice (positions, one, end, zero, two)", 5),
        ("i = Slice (positions, back, start, zero, back)", 4),
        ("h = Div (positions, two) g = Add (h, two) i = Slice (g, one, end)", 4),
        ("d = Sub (n, end) a = Abs (d) s = Sign (a) k = Squeeze (s) i = Range (s0, count, k)", 4),
        ("d = Sub (two, n) i = Mul (positions, d)", 3),
        ("d = Sub (n, one) b = Cast <to = 2> (d) i = Cast <to = 7> (b)", 4),
        ("f = Cast <to = 1> (n) r = Sqrt (f) k = Cast <to = 7> (r) i = Add (k, two)", 3),
    ],
)
def test_computed_indices_lie_in_their_table(indices, most):
    assert working(f"{indices} y = Gather (table, i)") == [*range(1, most + 1)]


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_a_running_total_of_sizes_is_followed(exclusive, reverse):
    text = graph(f"""sizes = Concat <axis = 0> (n, two, three)
        sums = CumSum <exclusive = {exclusive}, reverse = {reverse}> (sizes, s0)
        y = ConstantOfShape (sums)""")
    assert len(assert_exact(text, N=[1, 4])) == 2


def test_a_target_that_sizes_decide_by_no_formula_is_checked_at_each_size():
    root = "f = Cast <to = 1> (n) r = Sqrt (f) k = Cast <to = 7> (r)"
    assert working(f"{root} d = Add (k, two) y = Reshape (table, d)") == [4, 5, 6, 7]


@pytest.mark.parametrize("amount", [0, 1])
def test_wrap_padding_needs_an_input_that_is_not_empty(amount):
    statements = f"""tail = Slice (x, two, end) row = Unsqueeze (tail, zero)
        pads = Constant <value_ints = [{amount}, 0, 0, 0]> () y = Pad <mode = "wrap"> (row, pads)"""
    assert working(statements) == [3, 4, 5, 6, 7]


def test_a_size_less_an_open_start_does_not_overflow():
    size = symbol("n", 1)
    length = size // 2 + (size + 1) // 2 + 2**64
    assert fit_staircase(length, size, Facts().values_of(size)) in (None, size + 2**64)


def test_the_two_zeros_of_floats_stay_apart():
    text = """g (float[1] x) => (y)
        <float[1] plus = {0.0}, float[1] minus = {-0.0}, int64[1] two = {2}, int64[1] six = {6}> {
        inverse = Reciprocal (minus)
        is_negative = Less (inverse, plus)
        size = Where (is_negative, two, six)
        y = Expand (x, size)
    }"""
    assert shape(text) == "[2]"


def test_a_size_scaled_in_float32_has_no_formula_where_that_drifts():
    text = graph("""f = Cast <to = 1> (n) rate = Constant <value = float {0.91875}> ()
        m = Mul (f, rate) k = Cast <to = 7> (m) y = ConstantOfShape (k)""")
    (dim,) = check(text).graph.type_of("y")
    assert evaluate(dim, {"N": 1001}) == 919
    assert not isinstance(evaluate(dim, {"N": 285477}), int)
    assert shape(text, dim={"N": 285477}) == "[262282]"
