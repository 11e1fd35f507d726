import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import check, codes, shape
from tests.ops.operands import axes_of, near, shapes
from tests.ops.runs import Runs, assert_agrees_at_run_time, assert_exact
from tests.oracle import Const, data


@given(st.data(), shapes(1, 3), shapes(0, 2), st.integers(0, 1))
def test_split_to_sequence_agrees(source, pieces, others, keepdims):
    draw = source.draw
    dims = [*others, sum(pieces)]
    split = draw(st.none() | st.integers(-1, 4) | near(pieces, st.integers(-1, 3)))
    operands = [data(*dims), None if split is None else Const(split)]
    axis = draw(st.just(-1) | axes_of(len(dims)))
    assert_agrees_at_run_time("SplitToSequence", operands, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize("position", range(-3, 4))
@pytest.mark.parametrize("node", ["At(both, at)", "Erase(both, at)", "Insert(both, a, at)"])
def test_positions(node, position):
    text = f"""g (float[N] a, float[M] b) => (y) <int64 at = {{{position}}}> {{
        both = SequenceConstruct(a, b)
        y = Sequence{node}
    }}"""
    assert bool(assert_exact(text, N=[1], M=[2])) == (-2 <= position < 2 + ("Insert" in node))


@pytest.mark.parametrize("new_axis", [0, 1])
@pytest.mark.parametrize("axis", range(-4, 4))
def test_concat_from_sequence(axis, new_axis):
    text = f"""g (float[N, 3] a, float[M, 3] b) => (y) {{
        both = SequenceConstruct(a, b)
        y = ConcatFromSequence <axis = {axis}, new_axis = {new_axis}> (both)
    }}"""
    assert_exact(text, N=[1, 2], M=[2])


def test_unbinding_and_stacking():
    text = """g (float[N, 3] x) => (y, n) {
        rows = SplitToSequence <keepdims = 0> (x)
        n = SequenceLength(rows)
        y = ConcatFromSequence <axis = 1, new_axis = 1> (rows)
    }"""
    assert shape(text) == "[3, N]"
    assert assert_exact(text, N=[1, 4]) == [(1,), (4,)]


def test_the_elements_of_an_input_may_differ():
    text = """g (seq(float[?, 3]) s) => (y, z) <int64 zero = {0}, int64 one = {1}> {
        y = SequenceAt(s, zero)
        z = SequenceAt(s, one)
        joined = ConcatFromSequence <axis = 0> (s)
    }"""
    runs = Runs(text)
    assert runs.agree(exact=False, s=[data(1, 3), data(5, 3)])
    assert not runs.agree(s=[data(1, 3)])


def test_an_element_of_another_type():
    text = "g (float[2] a, int64[2] b) => (y) { s = SequenceConstruct(a) y = SequenceInsert(s, b) }"
    assert codes(text) == ["dtype-mismatch"]


def test_sequence_map_pairs_sequences_and_repeats_tensors():
    text = """g (float[N, 3] a, float[M, 3] b) => (y, z) {
        left = SplitToSequence(a)
        right = SplitToSequence(b)
        y, z = SequenceMap(left, right, b) <
            body = each (float[?, ?] l, float[?, ?] r, float[?, ?] all) => (float[] s, float[] t) {
                s = Add(l, r)
                t = Concat <axis = 0> (l, all)
            }>
    }"""
    assert shape(text, "z") == "sequence of float32 [M + 1, 3]"
    assert assert_exact(text, N=[2, 3], M=[2, 3]) == [(2, 2), (2, 3), (3, 3)]


def test_sequence_map_keeps_sizes_that_differ_apart():
    text = """g (float[N, 3] a, float[M, 3] b) => (y) {
        both = SequenceConstruct(a, b)
        y = SequenceMap(both) <body = each (float[?, ?] x) => (float[] t) { t = Transpose(x) }>
    }"""
    assert shape(text) == "sequence of float32 [3, varies]"
    assert assert_exact(text, N=[1], M=[2])


def test_optionals():
    text = """g (float[N] x) => (y, has) {
        some = Optional(x)
        none = Optional <type = float[2]> ()
        has = OptionalHasElement(none)
        y = OptionalGetElement(some)
    }"""
    assert assert_exact(text, N=[3])
    assert codes(text.replace("Element(some)", "Element(none)")) == ["invalid-operand"]


def test_any_number_of_equal_pieces_have_a_known_size():
    text = """g (float[N, 3] x, float[M] counted) => (y) <int64 first = {0}> {
        count = Shape(counted)
        sizes = ConstantOfShape <value = int64[1] {2}> (count)
        pieces = SplitToSequence(x, sizes)
        y = SequenceAt(pieces, first)
    }"""
    assert len(assert_exact(text, N=[2, 3, 4], M=[1, 2])) == 2


def test_stacking_pieces_that_may_differ_is_undecided():
    text = """g (float[N] x) => (y) <int64 size = {{2}}> {{
        pieces = SplitToSequence(x, size)
        y = ConcatFromSequence <axis = 0, new_axis = {}> (pieces)
    }}"""
    assert [check(text.format(new)).contract.is_partial for new in (0, 1)] == [False, True]
