import pytest

from tests.saving import found

TABLE = """g (float[n] x) => (float[n] y)
    <int64[1] size = {{{}}}, int64 zero = {{0}}, int64 one = {{1}}, float[1] half = {{0.5}}> {{
    table = Expand(half, size)
    count = Size(x)
    positions = Range(zero, count, one)
    y = Gather(table, positions)
    {}
}}"""
PLAIN = "g (float[n,m] x) => (float[?,?] y) { a = Neg(x)  b = Relu(a)  y = Abs(b) }"
NESTED = """g (float[n,m] x, bool on) => (float[?,?] y) <int64 trips = {3}> {
    y = If(on) <
        then_branch = t () => (float[?,?] a) { a = local.Twice(x) },
        else_branch = e () => (float[?,?] b) {
            b, counts = Loop(trips, , x) <body = l (int64 i, bool go, float[?,?] v)
                => (bool more, float[?,?] w, int64 count) {
                more = Identity(go)
                w = Concat<axis=0>(v, x)
                hits = NonZero(w)
                wrong = Abs(w)
                count = Size(hits)
            }>
        }>
}
<domain: "local", opset_import: ["": 21]>
Twice (p) => (q) { r = Relu(p)  q = Add(r, r) }"""


@pytest.fixture
def plugin(tmp_path):
    def write(op_type, body):
        path = tmp_path / "wrong.py"
        path.write_text(
            "from shapeir.plugin import *\n"
            f"@rule({op_type!r}, overrides=True)\n"
            f"def wrong(op, x):\n    {body}\n"
        )
        return "--plugin", path

    return write


def runs(result):
    return [(run["place"], *run["sizes"].values(), run["result"]) for run in result.json["runs"]]


def test_the_edges_run_and_the_next_size_fails(verify):
    result = verify(TABLE.format(512, ""))
    assert (result.status, found(result)) == (0, [])
    assert runs(result)[0] == ("small", 1, "agrees")
    assert runs(result)[-2:] == [("edge", 512, "agrees"), ("outside", 513, "refused")]
    assert result.json["compared"] == result.json["tensors"] == 4


def test_an_edge_too_large_to_run_is_said(verify):
    square = "shape = Shape(x)  both = Concat<axis=0>(shape, shape)  big = ConstantOfShape(both)"
    result = verify(TABLE.format(100_000, square))
    assert (result.status, {*found(result)}) == (0, {"warning not-verified"})
    assert ("edge", 100_000, "skipped") in runs(result)


def test_a_failure_that_data_decides_is_only_a_warning(verify):
    result = verify("""g (int64[n] gaps) => (float[n] y) <float[3] rows = {1, 2, 3}, int64 a = {0}>
        { positions = CumSum(gaps, a)  y = Gather(rows, positions) }""")
    assert (result.status, found(result)) == (0, ["warning not-verified"])
    assert [run[-1] for run in runs(result)] == ["agrees", "agrees", "failed"]


def test_larger_sizes_are_tried_when_contents_fit_no_small_one(verify):
    result = verify("""g (float[n] x, int64[2,1] ids) => (float[2,1] y) <int64 skip = {10}>
        { places = Max(ids, skip)  y = Gather(x, places) }""")
    assert (result.status, runs(result)[-1]) == (0, ("small", 24, "agrees"))


def test_no_run_at_all_is_no_pass(verify):
    result = verify(PLAIN, "--shape", "x:100000x100000")
    assert (result.status, found(result)[0]) == (2, "error not-verified")


@pytest.mark.parametrize(
    ("text", "op_type", "body", "node"),
    [
        (PLAIN, "Relu", "return x.with_dims(x[1], x[0])", "Relu:b"),
        (PLAIN, "Relu", "return x.with_dims(*x, 1)", "Relu:b"),
        (PLAIN, "Relu", "return x.with_dims(op.fresh(0, x[0] - 1), x[1])", "Relu:b"),
        (PLAIN, "Relu", "return x.with_dims(*[op.fresh()] * 2)", "Relu:b"),
        (PLAIN, "Relu", "return x.with_dims(2 * op.fresh(), x[1])", "Relu:b"),
        (NESTED, "Abs", "return x.with_dims(x[0] + 1, x[1])", "Abs:wrong"),
        (NESTED, "Relu", "return x.with_dims(x[0], 2 * x[1])", "Relu:r"),
    ],
)
def test_a_wrong_rule_is_caught_at_its_node_alone(verify, plugin, text, op_type, body, node):
    result = verify(text, *plugin(op_type, body))
    assert (result.status, found(result)) == (1, ["error wrong-formula"])
    assert result.json["findings"][0]["node"].endswith(node)


def test_a_wrong_dtype_is_caught(verify, plugin):
    text = "g (float[n] x) => (float[n] y) { odd = Cast<to=9>(x)  y = Relu(x) }"
    result = verify(text, *plugin("Cast", "return x"))
    assert result.status == 1
    message = "'odd' is tensor(bool), but was inferred as tensor(float)"
    assert result.json["findings"][0]["message"] == message


def test_a_rule_that_asks_too_much_is_caught(verify, plugin):
    result = verify(PLAIN, *plugin("Relu", "op.require(le(x[0], 9), 'few rows'); return x"))
    assert (result.status, found(result)) == (1, ["error wrong-contract"])
    assert "runs at n=10" in result.json["findings"][0]["message"]


def test_a_rule_that_asks_too_little_is_caught(verify, plugin):
    text = "g (float[n,m] x) => (float y) { y = Det(x) }"
    result = verify(text, *plugin("Det", "return x.with_dims()"))
    assert (result.status, found(result)) == (1, ["error run-failed"])
    assert result.json["findings"][0]["node"] == "Det:y"


def test_branches_loops_and_functions_are_seen_into(verify):
    result = verify(NESTED)
    assert (result.status, found(result)) == (0, [])
    assert result.json["compared"] == result.json["tensors"]


def test_a_model_with_a_fault_is_not_run(verify):
    result = verify("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }")
    assert (result.status, found(result), runs(result)) == (1, ["error broadcast-mismatch"], [])


def test_a_model_that_the_runtime_cannot_load(verify):
    result = verify("g (float[2] x) => (float[2] y) { y = local.Secret(x) }")
    assert (result.status, found(result)[0]) == (1, "error run-failed")
    assert "does not load" in result.json["findings"][0]["message"]
