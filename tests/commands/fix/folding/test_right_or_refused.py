"""A folded copy relies only on what it enforces, and only this call's own flags pin it."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import shapeir
from shapeir.commands.fix.changes import RepairError
from shapeir.errors import OptionError
from tests import command, notation, oracle
from tests.commands.fix.folding.folded import assert_same

MODELS = Path(__file__).parent / "models"
RATE = """g (float[n] x, int64 sr) => (y) <int64 high = {16000}> {
    is_high = Equal(sr, high)
    y = If(is_high) <then_branch = t () => (a) { a = Neg(x) },
                     else_branch = e () => (b) { b = Abs(x) }>
}"""
COLLECTS = """g (float[n] x, int64 trips) => (y) {
    y = Loop(trips, "") <body = b (int64 i, bool go) => (on, ROW) {
        on = Identity(go)  s = Shape(x)  row = ConstantOfShape(s)
    }>
}"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ones(*dims):
    return np.ones(dims, np.float32)


def long_and_empty(size):
    return np.zeros((0, size), np.uint8)


def saved(source):
    """Save a model, given by its name or as text."""
    is_text = "=>" in source
    text = "" if is_text else (MODELS / f"{source}.onnxtxt").read_text()
    model = notation.model(source) if is_text else onnx.parser.parse_model(text)
    onnx.save(model, "model.onnx")
    return model


def fix(*flags):
    return command.shapeir("fix", "model.onnx", "-o", "out.onnx", *flags)


def assert_folds_alike(source, *trials, flags=()):
    model = saved(source)
    result = fix("--fold", *flags)
    assert result.status == 0, result
    copy = onnx.load("out.onnx")
    for feeds in trials:
        assert_same(oracle.run(model, feeds), copy, feeds)
    return copy


def inputs():
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in onnx.load("out.onnx").graph.input
    }


def operators(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("size", ['"1..512"', "100"])
def test_a_config_pins_nothing(size):
    Path("shapeir.toml").write_text(f"dim = {{ seq = {size} }}")
    assert_folds_alike("long_inputs_take_another_branch", {"x": ones(1, 600)}, {"x": ones(1, 9)})


def test_a_range_changes_nothing():
    flags = ("--dim", "seq=1..512")
    assert_folds_alike("long_inputs_take_another_branch", {"x": ones(1, 600)}, flags=flags)


@pytest.mark.parametrize("flags", [(), ("--dim", "batch=1")])
def test_dims_of_one_name_may_differ(flags):
    feeds = {"src": ones(1, 2, 4), "tgt": ones(1, 6, 4)}
    assert_folds_alike("two_lengths_share_a_name", feeds, flags=flags)


def test_a_tie_changes_nothing():
    text = "g (float[a] x, float[b] z) => (y) { n = Shape(x)  m = Shape(z)  y = Sub(n, m) }"
    assert_folds_alike(text, {"x": ones(2), "z": ones(5)}, flags=("--dim", "b=a"))


def test_a_guard_for_empty_input_stays():
    assert_folds_alike("guard_for_no_boxes", {"boxes": ones(0, 4)}, {"boxes": ones(2, 4)})


def test_concat_says_nothing_of_an_empty_part():
    text = """g (float[a,b] x, float[c,d] z) => (j, y) {
        j = Concat<axis=1>(x, z)  n = Shape<end=1>(x)  m = Shape<end=1>(z)  y = Sub(n, m) }"""
    assert_folds_alike(text, {"x": ones(2, 0), "z": ones(3, 4)})


def test_random_nodes_stay_apart():
    assert operators(assert_folds_alike("two_dropouts")).count("Dropout") == 2


def test_dropouts_that_do_not_train_are_shared():
    text = """g (float[n] x) => (y) <float ratio = {0.5}, bool training = {0}> {
        s = Shape(x)  v = ConstantOfShape(s)
        p = Dropout(v, ratio, training)  q = Dropout(v, ratio, training)  y = Sub(p, q) }"""
    assert operators(assert_folds_alike(text, {"x": ones(2)})).count("Dropout") == 1


@pytest.mark.parametrize("flags", [(), ("--dim", "n=46341")])
def test_int32_wraps(flags):
    assert_folds_alike("size_wraps_in_int32", {"x": ones(46341)}, flags=flags)


@pytest.mark.parametrize(
    ("nodes", "size"),
    [
        ("f = Cast<to=1>(n)  back = Cast<to=7>(f)  y = Equal(back, n)", 2**24 + 1),
        ("f = Cast<to=6>(n)  back = Cast<to=7>(f)  y = Equal(back, n)", 2**31),
        ("f = Cast<to=10>(n)  g = Cast<to=10>(n)  y = Less(f, g)", 2049),
        ("c = Slice(x, zero, n, one)  m = Shape<start=1>(c)  y = Equal(m, n)", 2**62 + 1),
        ("square = Mul(n, n)  y = GreaterOrEqual(square, n)", 2**32),
        ("c = Slice(x, zero, far, one)  m = Shape<start=1>(c)  y = Equal(m, n)", 2**30),
        (
            "r, t = Split<axis=1, num_outputs=2>(x)  m = Shape<start=1>(r)"
            "  k = Shape<start=1>(t)  y = Less(m, k)",
            2**24 + 1,
        ),
    ],
)
def test_large_sizes_wrap_and_round(nodes, size):
    text = f"""g (uint8[k,length] x) => (y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] far = {{1000000000}}> {{
        n = Shape<start=1>(x)  {nodes} }}"""
    assert_folds_alike(text, {"x": long_and_empty(size)}, {"x": long_and_empty(6)})


def test_onnxruntime_takes_any_rank_for_a_scalar():
    text = "g (float[2] x, float t) => (y) { p = Mul(x, t)  y = Shape(p) }"
    assert_folds_alike(text, {"x": ones(2), "t": ones()}, {"x": ones(2), "t": ones(3, 1)})


def test_a_pinned_copy_checks_a_scalar_and_folds_the_sizes_after_it():
    text = "g (float[n] x, float t) => (y) { p = Mul(x, t)  s = Shape(p)  y = Expand(p, s) }"
    copy = assert_folds_alike(text, {"x": ones(2), "t": ones()}, flags=("--dim", "n=2"))
    assert "Shape" not in operators(copy)
    assert isinstance(oracle.run(copy, {"x": ones(2), "t": ones(3, 1)}), Exception)


def test_a_scalar_that_only_gives_a_shape_is_not_taken_on_trust():
    text = "g (float[n] x, float t) => (y) { p = Mul(x, t)  y = Shape(p) }"
    assert_folds_alike(text, {"x": ones(2), "t": ones(3, 1)}, flags=("--dim", "n=2"))


def test_a_loop_without_trips_keeps_the_shape_of_its_result():
    text = COLLECTS.replace("ROW", "row").replace("[n]", "[2]")
    assert_folds_alike(text, *({"x": ones(2), "trips": np.array(n)} for n in (0, 3)))


def test_a_pin_that_changes_an_empty_result_is_refused():
    with pytest.raises(RepairError, match="no trips"):
        shapeir.fix(saved(COLLECTS.replace("ROW", "row")), "out.onnx", fold=True, dim={"n": 2})
    feeds = {"x": ones(2), "trips": np.array(0)}
    assert_folds_alike(COLLECTS.replace("ROW", "float[2] row"), feeds, flags=("--dim", "n=2"))


def test_a_value_from_a_config_is_not_folded_in():
    Path("shapeir.toml").write_text("value = { sr = 16000 }")
    assert_folds_alike(RATE, {"x": ones(2), "sr": np.array(8000)})


@pytest.mark.parametrize("declared", ["int64 sr", "int64 sr = {8000}"])
def test_an_input_whose_value_is_folded_in_is_removed(declared):
    saved(RATE.replace("int64 sr", declared))
    assert fix("--fold", "--value", "sr=16000").status == 0
    copy = onnx.load("out.onnx")
    assert (inputs(), operators(copy), [*copy.graph.initializer]) == ({"x": ["n"]}, ["Neg"], [])
    assert isinstance(oracle.run(copy, {"x": ones(2), "sr": np.array(8000)}), Exception)


def test_a_removed_input_may_be_an_output():
    saved("g (float[n] x, float[2] gain) => (y, float[2] gain) { y = Neg(x) }")
    assert fix("--fold", "--value", "gain=0.5").status == 0
    assert oracle.run(onnx.load("out.onnx"), {"x": ones(1)})["gain"].tolist() == [0.5, 0.5]


def test_an_unknown_dim_is_refused():
    saved("no_dim_called_batch")
    result = fix("--fold", "--dim", "batch=1", "--dim", "height=28")
    assert (result.status, "no dim 'batch'" in result.err) == (2, True)
    assert not Path("out.onnx").exists()


def test_a_dim_that_is_a_formula_of_pins_is_pinned():
    saved("total_follows_from_the_pins")
    result = fix("--fold", "--dim", "batch=1,seq=1,past=127", "--format=json").json
    assert (inputs()["mask"], result["findings"], result["not_static"]) == ([1, 128], [], [])


def test_a_given_size_wins_over_the_formula():
    saved("total_follows_from_the_pins")
    assert fix("--fold", "--dim", "seq=1,past=127,total=200").status == 0
    assert inputs()["mask"] == ["batch", 200]


def test_a_dim_with_only_a_bound_stays_dynamic_and_is_named_without_a_warning():
    saved("""g (float[a] x, float[b] table) => (y) <int64 zero = {0}, int64 one = {1}> {
        n = Size(x)  at = Range(zero, n, one)  row = Gather(table, at)  y = Mul(x, row) }""")
    result = fix("--fold", "--dim", "a=128")
    assert inputs() == {"x": [128], "table": ["b"]}
    assert "not static: b (pin with --dim)" in result.out
    assert "no finding left" in result.out
    assert fix("--fold", "--dim", "b=1").status == 0
    assert inputs() == {"x": ["a"], "table": [1]}


@pytest.mark.parametrize("flags", [("--dim", "n=2"), ("--shape", "x:2"), ("--value", "sr=8000")])
def test_sizes_that_nothing_uses_are_refused_with_the_command(flags):
    saved(RATE)
    result = fix(*flags)
    assert result.status == 2
    assert f"shapeir fix model.onnx -o out.onnx {' '.join(flags)} --fold" in result.err
    assert not Path("out.onnx").exists()


def test_python_refuses_them_too_but_not_those_of_a_config():
    with pytest.raises(OptionError, match="fold=True"):
        shapeir.fix(saved(RATE), "out.onnx", dim={"n": 2})
    Path("shapeir.toml").write_text("dim = { n = 2 }")
    assert fix().status == 0
    assert shapeir.fix("model.onnx", "out.onnx", fold=True, config="shapeir.toml") == []
    assert inputs()["x"] == ["n"]


def test_a_corrected_output_declares_no_size_that_only_holds_if_it_is_filled():
    saved("""g (float[n] x) => (float[5] first, count) <int64[1] zero = {0}, int64[1] one = {1}> {
        first = Slice(x, zero, one)  count = Shape(first) }""")
    assert "declared-shape" in fix().out
    assert not onnx.load("out.onnx").graph.output[0].type.tensor_type.shape.dim[0].dim_value


def test_real_runs_leave_out_an_input_that_was_removed():
    saved(RATE)
    result = fix("--fold", "--verify", "--value", "sr=16000", "--dim", "n=3")
    assert (result.status, "the result agrees" in result.out) == (0, True)


def test_a_transpose_stays_if_only_an_assumed_rank_makes_it_needless():
    model = saved("g (float[2] x, float t) => (y) { p = Mul(x, t)  y = Transpose(p) }")
    assert fix().status == 0
    feeds = {"x": ones(2), "t": ones(3, 1)}
    assert_same(oracle.run(model, feeds), onnx.load("out.onnx"), feeds)


def test_a_size_from_data_is_never_pinned():
    saved("""g (int64[a] x, float[b] z) => (y) <int64[1] first = {0}> {
        found = NonZero(z)  at = Squeeze(found, first)  y = MatMul(at, x) }""")
    assert fix("--fold", "--dim", "a=3").status == 0
    assert inputs() == {"x": [3], "z": ["b"]}
