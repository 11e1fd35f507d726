import pytest

from tests.notation import check, codes, finding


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
        ("k = Gather(cache, zero)  old = Mul(k, k)", {"past"}),
        ("k = Gather(cache, zero)  old = Softmax<axis=0>(k)", set()),
    ],
)
def test_a_cache_is_followed_while_it_is_unpacked_scaled_or_cut_to_a_window(nodes, expected):
    text = f"""g (float[2,past,4] cache, float[1,4] x) => (float[?,?] y)
      <int64 zero = {{0}}, int64[1] first = {{0}}, int64[1] back = {{-7}},
       int64[1] end = {{9223372036854775807}}> {{ {nodes}  y = Concat<axis=0>(old, x) }}"""
    assert may_be_empty(text) == expected


CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] nine = {9},
  int64[3] split = {0, 2, 2}, int64[1] flat = {-1}, float half = {0.5}>"""
HANDLED = [
    "old = Reshape(a, split)",
    "n = Shape<end=1>(a)  t = Concat<axis=0>(n, two, two)  old = Reshape<allowzero=1>(a, t)",
    "u = Unsqueeze(a, zero)  old = Transpose<perm=[1,0,2]>(u)",
    "h = Cast<to=10>(a)  i = Identity(h)  old = Cast<to=1>(i)",
    "old = local.Keep(a)",
    """old = If(flag) <then_branch = t () => (float[?,?] p) { p = Identity(a) },
       else_branch = e () => (float[?,?] q) { q = Slice(b, zero, zero) }>  r = Neg(a)""",
]
ALSO_DONE_TO_IMAGES = ["old = Mul(a, half)", "old = Slice(a, zero, nine)", "old = Reshape(a, flat)"]


def appended(nodes, last, name="L"):
    return f"""g (float[{name},4] a, float[1,4] b, bool flag) => (y) {CONSTANTS} {{
      {nodes}  size = Shape<start=1>(old)  target = Concat<axis=0>(flat, size)
      row = Neg(b)  new = Reshape(row, target)  all = Concat<axis=0>(old, new)  y = {last}(all) }}
    <domain: "local", opset_import: ["" : 21]> Keep (x) => (z) {{ z = Identity(x) }}"""


@pytest.mark.parametrize("nodes", HANDLED)
def test_a_cache_that_is_only_rearranged_before_its_concat_may_be_empty(nodes):
    assert may_be_empty(appended(nodes, "ReduceSum")) == {"L"}


@pytest.mark.parametrize("nodes", ALSO_DONE_TO_IMAGES)
def test_what_is_scaled_or_cut_is_a_cache_if_it_is_returned_or_so_named(nodes):
    assert may_be_empty(appended(nodes, "ReduceSum")) == set()
    assert may_be_empty(appended(nodes, "Identity")) == {"L"}
    assert may_be_empty(appended(nodes, "ReduceSum", "past_length")) == {"past_length"}


@pytest.mark.parametrize("nodes", ["old = MatMul(a, w)", "old = LayerNormalization(a, half)"])
def test_a_named_cache_may_be_projected_or_normalised_before_its_concat(nodes):
    nodes = f"w = Constant<value=float[4,1] {{1,2,3,4}}>()  {nodes}"
    assert may_be_empty(appended(nodes, "ReduceSum", "past_length")) == {"past_length"}
    assert may_be_empty(appended(nodes, "ReduceSum")) == set()


def test_the_new_tokens_are_no_cache():
    text = """g (float[P,4] a, float[S,4] b) => (float[?,4] y)
      { new = Relu(b)  y = Concat<axis=0>(a, new) }"""
    assert may_be_empty(text) == {"P"}


def test_a_batch_that_only_the_outputs_show_is_no_cache():
    text = """g (float[N,4] a, float[2,4] b) => (float[?,4] y, float[?,4] z)
      { y = Concat<axis=0>(a, b)  z = Relu(a) }"""
    assert may_be_empty(text) == set()


MERGED = """g (float[2,P,4] a, float[1,2,1,4] new, bool[1] cached) => (float[1,2,?,4] present)
  <int64[2] lead = {1,2}, int64[1] width = {4}> {
  p = Shape<start=1, end=2>(a)
  t = Concat<axis=0>(lead, p, width)
  present = If(cached) <
    then_branch = later () => (float[1,2,?,4] u) {
      [unfold] r = Reshape<allowzero=0>(a, t)
      u = Concat<axis=2>(r, new) },
    else_branch = first () => (float[1,2,?,4] v) {
      r0 = Reshape<allowzero=0>(a, t)
      v = Concat<axis=2>(r0, new) }> }"""


def test_a_merged_decoder_that_fails_on_its_empty_cache_is_warned_of():
    found = finding(MERGED)
    assert (found.code, found.node) == ("fails-on-empty", "unfold")
    assert not check(MERGED, dim="P=0..8").ok
    assert codes(MERGED, dim="P=1..") == []
    assert codes(MERGED.replace("allowzero=0", "allowzero=1")) == []


def test_a_branch_that_the_sizes_choose_does_not_make_a_padded_input_a_cache():
    text = """g (float[n] x) => (float y) <float[1] pad = {0}, int64 one = {1}, int64 most = {8}> {
      padded = Concat<axis=0>(x, pad)  count = Size(x)  is_short = Less(count, most)
      y = If(is_short) <
        then_branch = short () => (float u) { u = Gather(padded, one) },
        else_branch = long () => (float v) { v = Gather(padded, most) }> }"""
    assert "fails-on-empty" not in codes(text)


@pytest.mark.parametrize(("name", "expected"), [("past_key", ["fails-on-empty"]), ("points", [])])
def test_outside_a_branch_only_the_name_says_that_an_empty_input_is_ordinary(name, expected):
    text = f"""g (float[P,4] {name}, float[1,4] new) => (float[?,4] y, float[4] last)
      <int64 end = {{-1}}> {{ y = Concat<axis=0>({name}, new)  last = Gather({name}, end) }}"""
    assert codes(text) == expected


def looping(name, step, after):
    return f"""g (float[L,4] {name}, float[1,4] new, int64 n) => (float[?,4] y) {{
      out = Loop(n, "", {name}) <body = b (int64 i, bool go, float[?,4] s) =>
        (bool on, float[?,4] next) {{ on = Identity(go)  next = {step} }}>  y = {after} }}"""


@pytest.mark.parametrize(
    ("name", "step", "after", "expected"),
    [
        ("a", "Identity(s)", "Concat<axis=0>(out, new)", {"L"}),
        ("a", "Softmax<axis=0>(s)", "Concat<axis=0>(out, new)", set()),
        ("past_key", "Concat<axis=0>(s, new)", "Identity(out)", {"L"}),
        ("tokens", "Concat<axis=0>(s, new)", "Identity(out)", set()),
    ],
)
def test_a_cache_may_be_carried_through_a_loop(name, step, after, expected):
    assert may_be_empty(looping(name, step, after)) == expected
