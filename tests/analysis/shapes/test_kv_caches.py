import pytest

from tests.notation import check


def may_be_empty(text):
    return {name for name, dim in check(text).inference.dims.items() if dim.bounds[0] == 0}


def joined(a, b, axis):
    return f"g (float{a} a, float{b} b) => (float[?,?] y) {{ y = Concat<axis={axis}>(a, b) }}"


@pytest.mark.parametrize(
    ("a", "b", "axis"),
    [("[batch,4]", "[2,4]", 0), ("[N,4]", "[N,4]", 0), ("[2,C]", "[2,C]", 1)],
)
def test_a_batch_or_a_stack_of_equal_parts_is_no_cache(a, b, axis):
    assert may_be_empty(joined(a, b, axis)) == set()


def test_a_cache_may_stand_on_the_first_axis():
    assert may_be_empty(joined("[past,4]", "[1,4]", 0)) == {"past"}


def test_what_only_one_branch_of_a_merged_decoder_reads_may_be_empty():
    text = """g (float[B,S] enc, float[B,P] past, bool cached) => (float[?,?] y) {
      z = Relu(enc)
      y = If(cached) <then_branch = a () => (float[?,?] t) { t = Relu(past) },
                      else_branch = b () => (float[?,?] e) { e = Neg(z) }> }"""
    assert may_be_empty(text) == {"P"}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("old = Gather(cache, zero)", {"past"}),
        ("k, v = Split<num_outputs=2>(cache)  old = Squeeze(v, first)", {"past"}),
        ("k = Gather(cache, zero)  old = Slice(k, back, end)", {"past"}),
        ("k = Gather(cache, zero)  old = Cast<to=1>(k)", {"past"}),
        ("k = Gather(cache, zero)  old = Slice(k, first, back)", set()),
        ("k = Gather(cache, zero)  old = Relu(k)", set()),
    ],
)
def test_a_cache_is_followed_while_it_is_only_unpacked_or_cut_to_a_window(nodes, expected):
    text = f"""g (float[2,past,4] cache, float[1,4] x) => (float[?,?] y)
      <int64 zero = {{0}}, int64[1] first = {{0}}, int64[1] back = {{-7}},
       int64[1] end = {{9223372036854775807}}> {{ {nodes}  y = Concat<axis=0>(old, x) }}"""
    assert may_be_empty(text) == expected
