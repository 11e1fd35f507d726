import pytest

from tests.notation import check, codes, finding, shape
from tests.ops.runs import Runs, assert_exact

LONG = "c = Greater(n, four)"
BY_DATA = "top = ReduceMax <keepdims = 0> (x) c = Cast <to = 9> (top)"
FAILS = "Reshape(x, wider)"


def branches(condition, then, otherwise, after=""):
    return f"""g (float[N, 3] x, float[M, 3] other) => (y, m)
    <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] four = {{4}},
     int64[2] wider = {{0, 4}}, int64[2] pairs = {{2, -1}}> {{
        n = Shape <end = 1> (x)
        m = Shape <end = 1> (other)
        {condition}
        y = If(c) <
            then_branch = yes () => (t) {{ t = {then} }},
            else_branch = no () => (e) {{ e = {otherwise} }}>
        {after}
    }}"""


def test_a_condition_that_the_shapes_decide_picks_a_branch():
    text = branches("c = Greater(n, zero)", "Transpose(x)", FAILS)
    assert (shape(text), codes(text)) == ("[3, N]", [])
    assert assert_exact(text, N=[1, 2], M=[1]) == [(1, 1), (2, 1)]


def test_a_given_size_picks_a_branch():
    text = branches(LONG, "Transpose(x)", "Relu(x)")
    assert [shape(text, dim={"N": n}) for n in (4, 5)] == ["4x3", "3x5"]


def test_branches_join_to_a_formula():
    text = branches(LONG, "Slice(x, zero, four)", "Relu(x)")
    assert shape(text) == "[min(N, 4), 3]"
    assert len(assert_exact(text, N=[1, 4, 5], M=[1])) == 3


def test_branches_that_data_picks_join_to_a_symbol():
    runs = Runs(branches(BY_DATA, "Relu(other)", "Relu(x)"))
    assert runs.report.graph.type_of("y")[1] == 3
    for element in (0, 1):
        assert runs.agree(exact=False, x=[[element] * 3], M=2)
        runs.assert_annotates(x=[[element] * 3], M=2)


def test_values_pass_through():
    text = branches(LONG, "Add(n, one)", "Identity(four)", "z = ConstantOfShape(y)")
    assert len(assert_exact(text, N=[1, 4, 5, 9], M=[1])) == 4


def test_a_requirement_holds_only_where_its_branch_runs():
    text = branches(LONG, "Reshape(x, pairs)", "Relu(x)")
    assert [n for n, _ in assert_exact(text, N=range(1, 9), M=[1])] == [1, 2, 3, 4, 6, 8]


def test_what_both_branches_need_is_needed_whatever_the_data():
    text = branches(BY_DATA, "Concat <axis = 1> (x, other)", "Concat <axis = 1> (other, x)")
    assert assert_exact(text, N=[1, 2], M=[2]) == [(2, 2)]


def test_a_failing_branch_limits_the_sizes():
    text = branches(LONG, FAILS, "Relu(x)")
    assert (shape(text), codes(text)) == ("[N, 3]", [])
    assert assert_exact(text, N=[4, 5], M=[1]) == [(4, 1)]


def test_a_failing_branch_that_data_picks_is_a_warning():
    text = branches(BY_DATA, FAILS, "Relu(x)")
    assert (shape(text), codes(text)) == ("[N, 3]", ["failing-branch"])
    assert [Runs(text).agree(False, x=[[fill] * 3], M=1) for fill in (0, 1)] == [True, False]


@pytest.mark.parametrize("condition", [LONG, BY_DATA])
def test_two_failing_branches_are_an_error(condition):
    text = branches(condition, FAILS, FAILS)
    assert set(codes(text)) == {"reshape-size"}
    assert assert_exact(text, N=[1, 5], M=[1]) == []


def test_ranks_that_differ_leave_the_rank_open():
    runs = Runs(branches("c = Equal(n, one)", "Squeeze(x, zero)", "Relu(x)"))
    assert not runs.report.graph.type_of("y").has_rank
    for n in (1, 2):
        assert runs.agree(exact=False, N=n, M=1)
        runs.assert_annotates(N=n, M=1)


def test_what_follows_may_settle_the_rank():
    after = "z = Transpose <perm = [1, 0]> (y)"
    text = branches("c = Equal(n, one)", "Squeeze(x, zero)", "Relu(x)", after)
    assert shape(text, "z") == "[3, N]"
    assert assert_exact(text, N=[1, 2], M=[1]) == [(2, 1)]


def test_a_sequence_that_may_be_empty():
    text = branches(LONG, "SequenceConstruct(x, x)", "SequenceEmpty()")
    assert shape(text) == "sequence of float32 [N, 3]"
    assert len(assert_exact(text, N=[1, 5], M=[1])) == 2


@pytest.mark.parametrize("condition", [LONG, "c = Greater(n, zero)"])
@pytest.mark.parametrize("otherwise", ["Shape(x)", "SequenceConstruct(x)"])
def test_branches_are_of_one_type_even_if_one_never_runs(condition, otherwise):
    text = branches(condition, "Relu(x)", otherwise)
    assert finding(text).code == "dtype-mismatch"
    assert assert_exact(text, N=[5], M=[1]) == []


def test_a_condition_has_one_element():
    text = branches("c = Cast <to = 9> (pairs)", "Relu(x)", "Relu(x)")
    assert not check(text).ok
    assert assert_exact(text, N=[1], M=[1]) == []
