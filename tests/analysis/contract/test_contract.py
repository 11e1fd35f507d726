from pathlib import Path

import pytest

import shapeir
from shapeir.errors import OptionError
from tests.notation import check, codes, contract, finding

MODELS = Path(__file__).parents[3] / "models"

CACHED = """g (float[past] cache, float[sequence] x, float[mask] m) => (float y)
  <int64 zero = {0}, int64 one = {1}, int64[1] rows = {128}> {
  r = Relu(x)
  [append] all = Concat<axis=0>(cache, r)
  n = Size(all)
  positions = Range(zero, n, one)
  table = ConstantOfShape(rows)
  [lookup] p = Gather(table, positions)
  [attend] y = MatMul(all, m) }"""
PATCHES = """g (float[1,1,H,W] x, float[1,1,16,16] w) => (float[?] y) <int64[1] n = {196}> {
  p = Conv<strides=[16,16]>(x, w)
  [flatten] y = Reshape(p, n) }"""
BY_RATE = """g (float[1,1,N] x, int64 sr, float[1,1,512] long, float[1,1,256] short)
  => (float[?,?,?] y) <int64 wide = {16000}> {
  is_wide = Equal(sr, wide)
  y = If(is_wide) <then_branch = t () => (float[?,?,?] a) { [wide] a = Conv(x, long) },
                   else_branch = e () => (float[?,?,?] b) { [narrow] b = Conv(x, short) }> }"""


def line_of(report, dim):
    return next(line for line in report.contract.lines if dim in line.dims)


def test_a_position_table_is_a_range():
    line = line_of(shapeir.check(MODELS / "transformer_block.onnxtxt"), "sequence")
    assert (line.statement, line.reason, line.node) == (
        "1..512",
        "position table",
        "/embed/positions",
    )
    assert (line.failing, line.nearest) == ({"sequence": 513}, (512,))


def test_skip_connections_come_out_as_one_line():
    line = line_of(shapeir.check(MODELS / "unet.onnxtxt"), "height")
    assert (line.dims, line.statement) == (("height", "width"), "multiples of 16")
    assert (line.reason, line.failing, line.nearest) == (
        "skip connection",
        {"height": 100},
        (96, 112),
    )


def test_a_pyramid_is_a_periodic_set():
    assert contract("""g (float[1,1,H] x, float[1,1,1] w) => (float[?,?,?] y)
      <float[3] four = {1, 1, 4}> {
      fine = Conv<strides=[8]>(x, w)
      coarse = Conv<strides=[4]>(fine, w)
      grown = Resize(coarse, "", four)
      y = Concat<axis=1>(grown, fine) }""") == {"H": "25..32, 57..64, 89..96, ... (every 32)"}


def test_equalities_and_sums_between_inputs():
    assert contract(CACHED) == {
        "mask": "= past + sequence",
        "past, sequence": "past + sequence <= 128",
    }


def test_what_cannot_be_reduced_stays_a_formula_with_sizes_that_fail():
    report = check(PATCHES)
    (line,) = [line for line in report.contract.lines if line.is_formula]
    assert line.statement == "(H//16)*(W//16) == 196"
    assert not check(PATCHES, dim=line.failing).ok
    assert report.contract.accepts({"x": [1, 1, 112, 448]})


def test_a_product_that_must_divide_is_solved():
    assert contract("""g (float[B,S] x) => (float[?,?] y) <int64[2] nines = {-1, 9}> {
      rows = Reshape(x, nines)
      y = Concat<axis=1>(rows, x) }""") == {"B": "any", "S": "9"}


def test_a_limit_that_rests_on_a_value_is_shown_with_its_guard():
    lines = [(each.statement, each.guard, each.node) for each in check(BY_RATE).contract.lines]
    assert lines == [("256 or more", None, "narrow"), ("512 or more", "sr == 16000", "wide")]
    assert contract(BY_RATE, value="sr=16000") == {"N": "512 or more"}


def test_a_limit_that_rests_on_data_is_undecided():
    report = check("""g (float[N] x, float[3] w) => (float[?] y) {
      i = NonZero(x)
      f = Cast<to=1>(i)
      [product] y = MatMul(f, w) }""")
    assert [clause.node for clause in report.contract.undecided] == ["product"]
    assert report.contract.is_partial
    assert not report.contract.accepts({"x": [2]})


@pytest.mark.parametrize(
    ("shapes", "accepted"),
    [
        ({"cache": [0], "x": [128], "m": [128]}, True),
        ({"cache": [1], "x": [128], "m": [129]}, False),
        ({"cache": [1], "x": [2], "m": [4]}, False),
        ({"x": [100]}, True),
        ({"x": [129]}, False),
        ({"m": [129]}, False),
        ({"x": [1, 1]}, False),
        ({"x": [0]}, False),
    ],
)
def test_accepts_judges_all_or_some_inputs(shapes, accepted):
    assert check(CACHED).contract.accepts(shapes) is accepted


def test_accepts_suggests_the_right_input():
    with pytest.raises(OptionError, match="did you mean 'cache'"):
        check(CACHED).contract.accepts({"cahce": [1]})


def test_a_broken_model_accepts_nothing():
    report = shapeir.check(MODELS / "cnn_wrong_channels.onnxtxt")
    assert not report.contract.accepts({"image": [1, 3, 64, 64]})


def test_a_frozen_axis_names_the_constant():
    (found,) = shapeir.check(MODELS / "cnn_baked_batch.onnxtxt").findings
    assert (found.code, found.node) == ("frozen-dim", "flatten")
    assert found.related[0] == "initializer:traced_shape"


def test_the_cause_of_a_frozen_axis_is_where_its_one_size_comes_from():
    (found,) = check("""g (float[S, 8] x) => (y)
    <int64[1] traced = {7}, int64[2] heads = {2, 4}> {
        target = Concat <axis = 0> (traced, heads)
        y = Reshape(x, target)
    }""").findings
    assert found.cause == "the 7 comes from initializer:traced"


@pytest.mark.parametrize(("other", "may_be_empty"), [("new", True), ("rest", False)])
def test_a_cache_behind_a_sliding_window_may_be_empty(other, may_be_empty):
    contract = check(f"""g (float[past] cache, float[S] new) => (y)
    <int64[1] back = {{-15}}, int64[1] front = {{0}}, int64[1] end = {{9223372036854775807}}> {{
        window = Slice(cache, back, end)
        rest = Slice(cache, front, back)
        y = Concat <axis = 0> (window, {other})
    }}""").contract
    assert contract.accepts({"cache": [0]}) == may_be_empty


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("two, two", "size fixed in a Reshape"),
        ("quarter, two", "Reshape"),
        ("half, rest", "sizes of 1 or more next to the -1"),
    ],
)
def test_a_reshape_is_called_fixed_only_if_it_holds_a_size(target, reason):
    (line,) = check(f"""g (float[S] x) => (y)
    <int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] rest = {{-1}}> {{
        size = Shape(x)
        half = Div(size, two)
        quarter = Div(half, two)
        cut = Slice(x, zero, half)
        target = Concat <axis = 0> ({target})
        y = Reshape <allowzero = {int("rest" not in target)}> (cut, target)
    }}""").contract.lines
    assert line.reason == reason


def test_an_axis_that_only_broadcasting_lets_be_1_is_frozen_too():
    assert codes(
        "g (float[S] x, float[9] m = {1,1,1,1,1,1,1,1,1}) => (float[?] y) { y = Add(x, m) }"
    ) == ["frozen-dim"]


class TestGivenSizes:
    def test_a_range_that_fails_gives_a_counter_example_and_the_nearest_sizes(self):
        path = MODELS / "transformer_block.onnxtxt"
        (found,) = shapeir.check(path, dim="sequence=1..4096").findings
        assert (found.code, found.node) == ("input-size", "/embed/positions")
        assert found.message.startswith("the model fails at sequence=513")
        assert found.help == "the nearest that work: sequence=512"

    def test_a_pinned_size_that_fails_gives_the_nearest_sizes(self):
        report = shapeir.check(MODELS / "unet.onnxtxt", dim="height=100")
        assert [each.help for each in report.findings] == [
            "the nearest that work: height=96 or 112"
        ]

    @pytest.mark.parametrize(
        ("sizes", "ok"), [("32..1024:32", True), ("32..1024:8", False), ("16..:16", True)]
    )
    def test_a_step(self, sizes, ok):
        assert shapeir.check(MODELS / "unet.onnxtxt", dim={"height": sizes}).ok is ok

    @pytest.mark.parametrize(
        ("dim", "ok"),
        [
            ("sequence=1..128", True),
            ("sequence=1..129", False),
            ("sequence=1..64,past=0..64", True),
            ("sequence=1..64,past=0..65", False),
            ("mask=1..128", True),
            ("mask=1..129", False),
            ("mask=1..8,sequence=1..8", True),
            ("mask=1..8,sequence=1..9", False),
        ],
    )
    def test_every_combination_must_work_for_some_size_of_the_other_dims(self, dim, ok):
        assert check(CACHED, dim=dim).ok is ok

    def test_what_the_other_dims_must_satisfy_stays_in_the_contract(self):
        assert contract(CACHED, dim="past=100")["sequence"] == "1..28"

    def test_other_dims_are_searched_for_each_size(self):
        assert check(PATCHES, dim="H=16..47").ok
        assert "H=48" in finding(PATCHES, dim="H=16..64").message

    def test_a_range_too_large_to_try_is_undecided(self):
        text = """g (float[A,B] x) => (float[?,?] y)
          <int64[1] one = {1}, int64[2] pairs = {-1, 2}> {
          a = Shape<end=1>(x)
          b = Shape<start=1>(x)
          s = Add(a, b)
          t = Add(s, one)
          n = Mul(s, t)
          z = ConstantOfShape(n)
          y = Reshape(z, pairs) }"""
        assert check(text, dim="A=1..100,B=1..100").ok
        assert codes(text, dim="A=1..100000,B=1..100000") == ["undecided-range"]


def test_the_failing_sizes_of_a_sum_lie_at_its_limit():
    (line,) = [line for line in check(CACHED).contract.lines if line.is_formula]
    assert sum(line.failing.values()) == 129
