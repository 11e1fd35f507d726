import pickle

import pytest

import shapeir
from shapeir import ShapeirError
from shapeir.analysis import batch as batch_analysis
from tests.command import shapeir as command
from tests.notation import check, codes, finding, model
from tests.saving import saved

SAFE = "g (float[batch,6] x) => (float[batch,6] y) { y = Softmax<axis = 1>(x) }"
MIXING = SAFE.replace("axis = 1", "axis = 0")
STATIC = SAFE.replace("batch", "4")
SECOND_AXIS = "g (float[time,users,6] x) => (float[?,?,?] y) { y = Softmax<axis = 0>(x) }"
MASKED = "g (float[?,6] x, float[?,6] mask) => (float[?,6] y) { y = Mul(x, mask) }"


def verdict(text, **options):
    batch = check(text, **options).batch
    return batch.dim, batch.independent


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ("batch_size,6", "batch_size"),
        ("B,6", "B"),
        ("N,6", "N"),
        ("?,6", "x_dim0"),
        ("time,6", None),
        ("batch", None),
        ("1,6", None),
    ],
)
def test_the_batch_is_guessed(shape, dim):
    text = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"
    assert verdict(text) == (dim, True if dim else None)


def test_a_dim_without_a_telling_name_must_reach_an_output():
    text = "g (float[N,6] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }"
    assert verdict(text) == (None, None)
    assert verdict(text, batch="N") == ("N", False)


@pytest.mark.parametrize("batch", ["users", "x:1", "x:-2", ["users", "x:1"]])
def test_the_batch_may_be_given(batch):
    assert verdict(SECOND_AXIS, batch=batch) == ("users", True)


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ("user", "did you mean 'users'"),
        ("x", "as in x:0"),
        ("z:0", "no input 'z'"),
        ("x:3", "no axis 3"),
        ("", "no dim ''"),
        (0, "the name of a dim"),
    ],
)
def test_a_bad_batch_is_refused(batch, words):
    with pytest.raises(ShapeirError, match=words):
        check(SECOND_AXIS, batch=batch)


def test_the_warning_gives_the_path_of_the_axis():
    found = finding(
        """g (float[batch,6] x) => (float[6,batch] y) {
        r = Relu(x)  t = Transpose(r)  u = Neg(t)  y = Softmax<axis = 1>(u) }"""
    )
    assert (found.code, found.node) == ("batch-mixing", "Softmax:y")
    assert found.cause == (
        "the batch is axis 0 of 'x', Transpose takes it to axis 1 of 't' "
        "and it arrives here as axis 1 of 'u'"
    )
    assert found.marks == (("x", 0), ("r", 0), ("t", 1), ("u", 1))
    assert found.related[0] == "Transpose:t"


@pytest.mark.parametrize(
    "sizes", [{"dim": "batch=8"}, {"dim": "batch=2..8"}, {"shape": "x:8x6"}], ids=str
)
def test_a_given_batch_size_is_set_free(sizes):
    assert verdict(SAFE, **sizes) == ("batch", True)
    assert codes(MIXING, **sizes) == ["batch-mixing"]


def test_a_pinned_batch_without_a_name_is_still_found():
    assert verdict(MIXING.replace("batch", "N"), dim="N=8") == ("N", False)


def test_a_batch_of_one_gets_no_warning():
    assert verdict(MIXING, dim="batch=1") == ("batch", False)
    assert codes(MIXING, dim="batch=1") == []


@pytest.mark.parametrize(
    "sizes", [{}, {"shape": "x:4x6,mask:4x6"}, {"shape": "x:1x6,mask:1x6"}, {"shape": "mask:4x6"}]
)
def test_a_dim_that_broadcasts_with_the_batch_is_tied_to_it(sizes):
    batch = check(MASKED, **sizes).batch
    assert (batch.dim, batch.independent, batch.tied) == ("x_dim0", True, ("mask_dim0",))


def test_a_dim_may_meet_the_batch_through_another():
    text = """g (float[batch,6] x, float[p,6] a, float[q,6] b) => (float[?,?] y) {
        c = Concat<axis = 1>(a, b)  y = Concat<axis = 1>(x, c) }"""
    batch = check(text).batch
    assert (batch.independent, sorted(batch.tied)) == (True, ["p", "q"])


def test_a_dim_that_never_meets_the_batch_is_not_tied():
    text = "g (float[batch,6] x, float[6,n] w) => (float[?,?] y) { y = MatMul(x, w) }"
    assert check(text).batch.tied == ()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("<int64[2] s = {4, 6}> { y = Reshape(x, s) }", "works only with a batch of 4"),
        ("<int64[1] i = {1}> { y = Gather(x, i) }", "does not work with a batch of 1"),
        ("<int64[2] s = {-1, -1}> { y = Reshape(x, s) }", "has errors"),
    ],
)
def test_a_batch_that_is_not_free_is_undecided(body, reason):
    batch = check(f"g (float[batch,6] x) => (float[?,?] y) {body}").batch
    assert batch.independent is None
    assert reason in batch.reason


def test_undecided_fails_strict_only_if_the_batch_was_given():
    assert codes(STATIC, strict=True) == codes(STATIC, batch="x:0") == []
    assert codes(SAFE, batch="x:0", strict=True) == []
    report = check(STATIC, batch="x:0", strict=True)
    assert not report.ok
    assert [found.code for found in report.findings] == ["undecided-batch"]
    assert "fixed at 4" in report.findings[0].message


def test_a_given_batch_is_no_cache():
    text = (
        """g (float[n,6] x, float[2,6] more) => (float[?,6] y) { y = Concat<axis = 0>(x, more) }"""
    )
    assert check(text).contract.accepts({"x": [0, 6]})
    assert not check(text, batch="n").contract.accepts({"x": [0, 6]})


def test_batch_of_one_is_about_the_given_batch():
    text = """g (float[time,users] x) => (float[?] y)
        <int64 i = {1}> { y = Gather<axis = 1>(x, i) }"""
    assert "batch-of-one" not in codes(text)
    assert "batch-of-one" in codes(text, batch="users")


@pytest.mark.parametrize(
    ("body", "cure"),
    [
        ("{ q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z) }", "statically"),
        (
            """<float k = {255}> { m = ReduceMax<keepdims = 0>(x)  s = Div(m, k)
            q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s) }""",
            "statically",
        ),
        (
            """<float[2] w = {1, 1}> {
            y, m, v = BatchNormalization<training_mode = 1>(x, w, w, w, w) }""",
            "model.eval()",
        ),
    ],
)
def test_coupling_by_design_names_the_cure(body, cure):
    report = check(f"g (float[batch,2] x) => (float[?,?] y) {body}")
    (found,) = (found for found in report.passes.findings if found.code == "batch-mixing")
    assert "by design" in found.help
    assert cure in found.help


def test_a_report_keeps_its_batch_through_a_pickle():
    report = check(SECOND_AXIS, batch="time")
    assert report.batch.independent is False
    assert pickle.loads(pickle.dumps(report)).batch == report.batch


def test_infer_does_not_follow_the_rows(monkeypatch):
    monkeypatch.setattr(batch_analysis, "follow_rows", lambda *_: pytest.fail("it was followed"))
    assert shapeir.infer(model(MIXING), batch="batch").graph.output


@pytest.mark.parametrize("form", ["text", "markdown"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SAFE, "batch: the rows along batch are proven independent"),
        (MIXING, "batch: the rows along batch mix at Softmax:y"),
        (STATIC, "not decided whether the rows are independent: axis 0 of input 'x' is fixed at 4"),
    ],
)
def test_check_says_one_of_three_things(tmp_path, form, text, words):
    path = saved(tmp_path / "m.onnx", text)
    assert words in command("check", path, "--batch", "x:0", "--format", form).out


def test_the_config_names_the_batch_and_json_has_it(tmp_path):
    path, config = saved(tmp_path / "m.onnx", SECOND_AXIS), tmp_path / "shapeir.toml"
    config.write_text('batch = "x:1"')
    (found,) = command("check", path, "--config", config, "--format", "json").json["models"]
    assert (found["batch"]["dim"], found["batch"]["independent"]) == ("users", True)
    assert found["outputs"] == {"y": "float32 [time, users, 6]"}


def test_many_outputs_of_one_type_share_a_row(tmp_path):
    outputs = ", ".join(f"float[batch,6] y{index}" for index in range(60))
    nodes = " ".join(f"y{index} = Relu(x)" for index in range(60))
    path = saved(tmp_path / "m.onnx", f"g (float[batch,6] x) => ({outputs}) {{ {nodes} }}")
    assert "outputs\n  y0 and 59 more  float32 [batch, 6]\n\n" in command("check", path).out
