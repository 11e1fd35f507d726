import numpy as np
import onnx
import pytest

import shapeir
from shapeir.commands.verify import stepping, storage
from shapeir.commands.verify.recording import Recording, record
from shapeir.commands.verify.runtime import new_runtime
from shapeir.commands.verify.sessions import model_run
from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.tensor import DType
from tests.notation import model

X = np.array([1, 2], "f")
LOOP = """g (float[2] x, int64 n) => (float[2] y, float[?,2] all)
    <float two = {2}, float top = {50}> {
    yes = Constant<value = bool {1}>()
    y, all = Loop(n, yes, x) <body = b (int64 i, bool go, float[2] v)
        => (bool more, float[2] w, float[2] each) {
        w = Mul(v, two)  each = Neg(w)  most = ReduceMax<keepdims = 0>(w)
        more = Less(most, top) }> }"""


@pytest.fixture(scope="module")
def runtime():
    with new_runtime() as runtime:
        yield runtime


@pytest.fixture
def seen(runtime):
    def run(text, **feeds):
        inference = shapeir.check(model(text) if isinstance(text, str) else text).inference
        with record(inference, feeds, runtime) as recording:
            assert recording.failure is None
            return {(e.tensor, *e.trips): recording.array(e).tolist() for e in recording}

    return run


def test_feeds_and_weights_come_first_and_then_what_the_nodes_make():
    text = """g (float[2] x) => (float[2] y) <float[2] w = {3, 4}> {
        c = Constant<value_float = 2.0>()  a = Add(x, w)  y = Mul(a, c) }"""
    with record(shapeir.check(model(text)).inference, {"x": X}) as recording:
        found = [(entry.tensor, recording.array(entry).tolist()) for entry in recording]
    assert found == [("x", [1, 2]), ("w", [3, 4]), ("c", 2), ("a", [4, 6]), ("y", [8, 12])]


@pytest.mark.parametrize(("flag", "made", "y"), [(True, "a", [-1, -2]), (False, "b", [2, 4])])
def test_only_the_branch_that_runs_is_seen(seen, flag, made, y):
    text = """g (float[2] x, bool c) => (float[2] y) { y = If(c) <
        then_branch = t () => (float[2] a) { a = Neg(x) },
        else_branch = e () => (float[2] b) { b = Add(x, x) }> }"""
    found = seen(text, x=X, c=np.array(flag))
    assert found == {("x",): [1, 2], ("c",): flag, (made,): y, ("y",): y}


@pytest.mark.parametrize(("limit", "trips"), [(0, 0), (3, 3), (1000, 5)])
def test_a_loop_is_seen_until_its_limit_or_its_condition_ends_it(seen, limit, trips):
    found = seen(LOOP, x=X, n=np.array(limit))
    assert [value for key, value in found.items() if key[0] == "i"] == [*range(trips)]
    assert [value for key, value in found.items() if key[0] == "each"] == found["all",]
    assert found["y",] == (X * 2**trips).tolist()


@pytest.mark.parametrize(("limit", "value"), [("MAX_TRIPS", 2), ("MAX_STEPS", 8)])
def test_past_the_limit_of_trips_the_outputs_are_still_whole(runtime, monkeypatch, limit, value):
    monkeypatch.setattr(stepping, limit, value)
    inference = shapeir.check(model(LOOP)).inference
    with record(inference, {"x": X, "n": np.array(4)}, runtime) as recording:
        assert [entry.trips for entry in recording if entry.tensor == "w"] == [(0,), (1,)]
        assert [*recording][-1].shape == (4, 2)


def test_a_scan_is_seen_along_its_axis_and_in_its_direction(seen):
    text = """g (float[2] x, float[2,3] rows) => (float[2] y) {
        y = Scan(x, rows) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            body = b (float[2] s, float[2] r) => (float[2] t) { t = Sub(r, s) }> }"""
    found = seen(text, x=X, rows=np.arange(6, dtype="f").reshape(2, 3))
    assert [found["r", trip] for trip in range(3)] == [[2, 5], [1, 4], [0, 3]]
    assert found["t", 2] == found["y",] == [0, 2]


def test_a_node_that_loads_only_with_its_constants_gets_them(seen):
    text = """g (float[2] x, float[3,1,2] rows) => (float[2] y, float[3,2] all)
        <int64[1] axes = {0}> {
        y, all = Scan(x, rows) <num_scan_inputs = 1, body = b (s, r) => (t, each) {
            each = Squeeze(r, axes)  t = Add(s, each) }> }"""
    assert seen(text, x=X, rows=np.ones((3, 1, 2), "f"))["y",] == [4, 5]


def test_loops_nest_in_functions_and_call_them(seen):
    proto = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 18, "my": 1]>
        g (float[2] x, int64 n) => (float[2] y) { [call] y = my.Outer(x, n) }
        <domain: "my", opset_import: ["": 18, "my": 1]> Outer (a, m) => (z) {
            z = Loop(m, "", a) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
                on = Identity(go)
                w = Loop(m, "", v) <body = c (int64 j, bool k, float[2] p) => (bool l, float[2] q) {
                    l = Identity(k)  q = my.Plus(p, a) }> }> }
        <domain: "my", opset_import: ["": 18]> Plus (a, b) => (sum) { sum = Add(a, b) }"""
    )
    found = seen(proto, x=X, n=np.array(2))
    sums = {key[1:]: value[0] for key, value in found.items() if key[0].endswith("> sum")}
    assert sums == {(0, 0): 2, (0, 1): 3, (1, 0): 4, (1, 1): 5}
    assert found["y",] == [5, 10]


def test_sequences_optionals_and_strings_pass_between_nodes(seen):
    text = """g (float[2] x) => (float[?] y, float[2] back, bool has) {
        none = SequenceEmpty()  one = SequenceInsert(none, x)  n = Neg(x)
        two = SequenceInsert(one, n)
        mapped = SequenceMap(two, x) <body = b (float[2] e, float[2] f) => (float[2] p) {
            p = Mul(e, f) }>
        y = ConcatFromSequence<axis = 0>(mapped)
        words = Cast<to = 8>(x)  back = Cast<to = 1>(words)
        maybe = Optional(x)  has = OptionalHasElement(maybe) }"""
    found = seen(text, x=X)
    assert (found["p", 0], found["p", 1], found["y",]) == ([1, 4], [-1, -4], [1, 4, -1, -4])
    assert (found["back",], found["has",]) == ([1, 2], True)


@pytest.mark.parametrize(
    ("dtype", "rounded"),
    [(DType.FLOAT16, 100.125), (DType.BFLOAT16, 100), (DType.FLOAT8E4M3FN, 104), (DType.INT8, 100)],
)
def test_narrow_types_keep_their_own_values(seen, dtype, rounded):
    if dtype not in ARRAY_DTYPES:
        pytest.skip("this onnx has no arrays of the type")
    text = (
        f"g (float[1] x) => (float[1] y) {{ n = Cast<to = {int(dtype)}>(x)  y = Cast<to = 1>(n) }}"
    )
    found = seen(text, x=np.array([100.125], "f"))
    assert found["n",] == found["y",] == [rounded]


def test_float16_overflows_as_the_graph_says(seen):
    text = "g (float16[1] x) => (float16[1] y) { square = Mul(x, x)  y = Sqrt(square) }"
    assert seen(text, x=np.array([300], "e"))["y",] == [np.inf]


def test_a_run_that_fails_keeps_what_it_made(runtime):
    text = """g (float[2] x, int64[1] i) => (float[1] y) { a = Neg(x)  [pick] y = Gather(a, i) }"""
    inference = shapeir.check(model(text)).inference
    with record(inference, {"x": X, "i": np.array([7])}, runtime) as recording:
        assert recording.failure.startswith("at pick: indices element out of data bounds")
        assert recording.array([*recording][-1]).tolist() == [-1, -2]


@pytest.mark.parametrize("where", ["inline", "external", "replaced"])
def test_weights_are_read_where_they_are(runtime, tmp_path, where):
    weight = np.arange(20_000, dtype="f").reshape(2, -1)
    proto = model("g (float[2] x) => (float[10000] y) <float w = {0}> { y = MatMul(x, w) }")
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(proto, path := tmp_path / "model.onnx", save_as_external_data=where == "external")
    inference = shapeir.check(path).inference
    if where == "replaced":
        (tmp_path / "other").write_bytes(bytes(100_000))
        (tmp_path / "other").replace(path)
    with record(inference, {"x": X}, runtime) as recording:
        _, w, y = map(recording.array, recording)
        assert np.array_equal(w, weight)
        assert np.array_equal(y, X @ weight)
        assert (recording.path.stat().st_size > weight.nbytes) == (where == "replaced")


def test_a_runtime_keeps_its_model_while_it_records(runtime, seen):
    graph = shapeir.check(model("g (float[2] x) => (float[2] y) { y = Neg(x) }")).inference.graph
    run = model_run(runtime, graph)
    runtime.close()  # as after a crash
    seen(LOOP, x=X, n=np.array(1))
    assert run({"x": X})["y"].tolist() == [-1, -2]


def test_a_comparison_says_why_it_names_no_node(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 1)
    ours, theirs = (f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}" for op in ("Neg", "Abs"))
    findings = shapeir.verify(model(ours), model(theirs), inputs={"x": X}).findings
    messages = {finding.code: finding.message for finding in findings}
    assert messages.keys() == {"outputs-differ", "not-verified"}
    assert "take more than the limit" in messages["not-verified"]


def test_arrays_are_copied_until_the_limit_of_disk(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 30)
    array = np.arange(6, dtype="f").reshape(2, 3).T
    with Recording() as recording:
        entry = recording.add("first", array, (3,))
        array += 1
        recording.add("second", array)
        assert [*recording] == [entry]
        assert recording.array(entry).tolist() == [[0, 3], [1, 4], [2, 5]]
        assert "more than the limit" in recording.failure
    assert not recording.path.exists()
