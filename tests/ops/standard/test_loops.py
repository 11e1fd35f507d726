import numpy as np
import pytest

import shapeir
from tests import notation, oracle
from tests.notation import check, codes, shape
from tests.ops.runs import Runs, assert_exact

CONSTANTS = "<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64[1] first = {0}>"
DIVIDING = """
    count = Add(i, one)
    rows = Unsqueeze(count, first)
    rest = Constant <value_ints = [-1]> ()
    target = Concat <axis = 0> (rows, rest)
    parts = Reshape(x, target)"""


def carrying(step, declared="float[]", goes_on="Identity(going)"):
    """Return a loop of `T - 1` trips in which `step` makes `next` of `state`, at first `x`."""
    return f"""g (float[N, 3] x, float[T] t) => (y) {CONSTANTS} {{
        length = Size(t)
        trips = Sub(length, one)
        yes = Less(zero, one)
        y = Loop(trips, yes, x) <
            body = each (int64 i, bool going, {declared} state) => (on, next) {{
                {step}
                on = {goes_on}
            }}>
    }}"""


def collecting(step, declared="float[]"):
    """Return a loop of `T - 1` trips that collects each `row`."""
    return f"""g (float[N, 3] x, float[T] t) => (y) {CONSTANTS} {{
        length = Size(t)
        trips = Sub(length, one)
        y = Loop(trips, "") <body = each (int64 i, bool going) => (on, {declared} row) {{
            on = Identity(going)
            {step}
        }}>
    }}"""


def test_a_shape_that_stays():
    text = carrying("next = Add(state, x)")
    assert shape(text) == shape(text, "next") == "[N, 3]"
    assert len(assert_exact(text, N=[2], T=[1, 3])) == 2


def test_a_shape_that_grows_evenly():
    text = carrying("next = Concat <axis = 1> (state, x)")
    assert shape(text) == "[N, 3*T]"
    assert len(assert_exact(text, N=[2], T=[1, 2, 4])) == 3


def test_a_shape_that_is_replaced_stays_if_there_is_no_trip():
    assert len(assert_exact(carrying("next = Transpose(x)"), N=[2], T=[1, 2, 3])) == 3


@pytest.mark.parametrize(
    "step", ["Concat <axis = 0> (state, state)", "Transpose(state)", "Unsqueeze(state, first)"]
)
def test_other_changes_are_left_open(step):
    runs = Runs(carrying(f"next = {step}"))
    for length in (1, 2, 3):
        assert runs.agree(exact=False, N=2, T=length)
        runs.assert_annotates(N=2, T=length)


def test_an_early_stop_by_data_bounds_the_trips():
    step = "next = Concat <axis = 1> (state, x) top = ReduceMax <keepdims = 0> (state)"
    runs = Runs(carrying(step, goes_on="Cast <to = 9> (top)"))
    assert all(runs.agree(exact=False, x=[[fill] * 3], T=t) for fill in (0, 1) for t in (1, 4))


def test_an_early_stop_by_the_count_is_a_formula():
    text = carrying("next = Concat <axis = 1> (state, x)", goes_on="Less(i, three)")
    assert len(assert_exact(text, N=[2], T=range(1, 8))) == 7


@pytest.mark.parametrize("limit", ['""', "most"])
@pytest.mark.parametrize(("stride", "expected"), [("one", "[N, 3]"), ("three", "[(N + 2)//3, 3]")])
def test_a_while_loop_is_counted_from_what_it_carries(limit, stride, expected):
    text = f"""g (float[N, 3] x) => (y, at) {CONSTANTS} {{
        most = Constant <value_int = 9223372036854775807> ()
        dims = Shape(x)
        n = Gather(dims, zero)
        start = Less(zero, n)
        at, y = Loop({limit}, start, zero) <
            body = each (int64 i, bool going, int64 k) => (on, next, row) {{
                row = Gather(x, k)
                next = Add(k, {stride})
                on = Less(next, n)
            }}>
    }}"""
    assert shape(text) == expected
    assert len(assert_exact(text, N=range(1, 8))) == 7


def test_indices_from_the_iteration_number_limit_the_trips():
    text = collecting("row = Gather(x, i)", "float[3]")
    assert shape(text) == "[T - 1, 3]"
    assert assert_exact(text, N=[2], T=range(1, 6)) == [(2, 1), (2, 2), (2, 3)]


def test_every_trip_of_a_short_loop_must_work():
    text = collecting("row = Constant <value_float = 0.0> ()" + DIVIDING, "float")
    text = text.replace("float[N, 3] x, float[T] t", "float[N] x, float[5] t")
    assert assert_exact(text, N=[4, 8, 12]) == [(12,)]


@pytest.mark.parametrize(
    ("step", "is_decided"),
    [
        ("row = Gather(x, i)", True),
        ("third = Div(i, three) row = Gather(x, third)", True),
        ("turn = Mod(i, three) row = Gather(x, turn)", False),
        ("row = Relu(x)" + DIVIDING, False),
    ],
)
def test_the_ends_of_a_long_loop_settle_only_a_need_that_is_monotonic(step, is_decided):
    assert bool(check(collecting(step)).contract.undecided) != is_decided


def test_a_need_of_the_trips_that_data_allows_stays_undecided():
    step = "row = Gather(x, i) sum = ReduceSum <keepdims = 0> (row) next = Relu(state)"
    assert check(carrying(step, goes_on="Cast <to = 9> (sum)")).contract.undecided


def test_with_no_trip_a_collected_size_is_0_unless_it_is_fixed():
    text = collecting("row = Relu(x)", "float[?, 3]")
    assert len(assert_exact(text, N=[2], T=[1, 2, 3])) == 3
    assert shape(text, dim={"N": 2, "T": 1}) == "[0, unknown_0, 3]"


@pytest.mark.parametrize("step", ["Gather(x, i)", "Slice(x, first, end)"])
def test_with_no_trip_an_undeclared_size_is_left_open(step):
    """onnxruntime can infer the 3 of the Gather at load, and gives 0 for that of the Slice."""
    runs = Runs(collecting(f"end = Shape <end = 1> (x) row = {step}"))
    assert runs.agree(exact=False, N=2, T=1)
    assert runs.agree(N=2, T=3)


def test_collected_results_have_one_shape():
    text = collecting("end = Unsqueeze(i, first) row = Slice(x, first, end)", "float[?, 3]")
    assert assert_exact(text, N=[5], T=[2, 3]) == [(5, 2)]


def test_a_last_chunk_that_is_short_cannot_be_collected():
    step = """at = Unsqueeze(i, first)
        start = Mul(at, three)
        end = Add(start, three)
        row = Slice(x, start, end)"""
    text = collecting(step, "float[?, 3]")
    assert assert_exact(text, N=[7, 9], T=[3, 4]) == [(7, 3), (9, 3), (9, 4)]


def test_a_failing_body_must_not_run():
    text = carrying("target = Constant <value_ints = [0, 4]> () next = Reshape(state, target)")
    assert assert_exact(text, N=[2], T=[1, 2]) == [(2, 1)]


def test_a_need_of_one_iteration_is_not_taken_for_all():
    step = """end = Unsqueeze(i, first)
        head = Slice(t, first, end)
        found = NonZero(head)
        row = Expand(zero, end)
        column = Unsqueeze(row, first)
        both = Concat <axis = 0> (found, column)
        next = Relu(state)"""
    runs = Runs(carrying(step))
    assert all(runs.agree(exact=False, N=2, T=length) for length in (1, 2, 5))


def test_a_sequence_collects_rows():
    text = f"""g (float[N, 3] x, int64 trips) => (y) {CONSTANTS} {{
        none = SequenceEmpty()
        rows = Loop(trips, "", none) <
            body = each (int64 i, bool going, seq(float[]) so_far) => (on, next) {{
                on = Identity(going)
                row = Gather(x, i)
                next = SequenceInsert(so_far, row)
            }}>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (rows)
    }}"""
    assert shape(text) == "[trips, 3]"
    assert assert_exact(text, N=[2], trips=range(-1, 4)) == [(2, 1), (2, 2)]
    ragged = text.replace("Gather(x, i)", "Slice(x, first, end)").replace(", new_axis = 1", "")
    runs = Runs(ragged.replace("row =", "end = Unsqueeze(i, first) row ="))
    assert runs.agree(exact=False, N=2, trips=4)


def test_nested_loops_capture_from_every_level():
    inner = """next = Loop(three, "", state) <
        body = inner (int64 j, bool still, float[] so_far) => (again, longer) {
            again = Identity(still)
            longer = Concat <axis = 1> (so_far, x)
        }>"""
    assert shape(carrying(inner)) == "[N, 9*T - 6]"
    assert len(assert_exact(carrying(inner), N=[2], T=[1, 2, 3])) == 3


def test_a_wrong_rank_on_a_carried_input_is_only_a_warning():
    text = carrying("next = Relu(state)", declared="float[?]")
    assert codes(text) == ["declared-shape"]
    assert Runs(text).agree(N=2, T=3)


def test_the_carried_type_stays():
    text = carrying("next = Cast <to = 7> (state)")
    assert codes(text) == ["dtype-mismatch"]
    assert assert_exact(text, N=[2], T=[2]) == []


def test_the_limit_has_one_element():
    text = carrying("next = Relu(state)").replace("Size(t)", "Shape(x)")
    assert not check(text).ok
    assert assert_exact(text, N=[2], T=[2]) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("int64 i", "int64[] i"), ("bool going", "bool[1] going"), ("trips, yes", 'trips, ""')],
)
def test_where_runtimes_differ(old, new):
    text = carrying("next = Relu(state)", goes_on="Less(one, zero)").replace(old, new)
    assert codes(text) == ["runtimes-differ"]


def test_a_body_that_must_not_run_is_not_annotated_so_the_copy_still_loads():
    text = """g (float[3] x, float[4] w, int64 n) => (float[] y) {
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) {
        d = Identity(c)
        t = Add(s, w) }> }"""
    feeds = {"x": oracle.data(3), "w": oracle.data(4), "n": np.array(0)}
    assert oracle.run(shapeir.infer(notation.model(text)), feeds)["y"].shape == (3,)


def test_an_optional_sequence_ends_as_the_sequence_that_the_body_gives():
    text = """g (int64 n, bool c, optional(seq(float[2])) x) => (seq(float[2]) y, int64 count) {
        y = Loop(n, c, x) <
            body = b (int64 i, bool go, optional(seq(float[2])) s) => (bool on, seq(float[2]) t) {
                on = Identity(go)
                t = OptionalGetElement(s)
            }>
        count = SequenceLength(y)
    }"""
    assert not codes(text)
    assert "declared-type" in codes(text.replace("(seq(float[2]) y", "(optional(seq(float[2])) y"))
