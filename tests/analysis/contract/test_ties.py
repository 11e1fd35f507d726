import onnx
import pytest

import shapeir
from shapeir.errors import OptionError
from tests.command import shapeir as run
from tests.notation import check, codes, finding, model

# Nothing in the graph ties `total` to the others.
LOOSE = """g (float[past] cache, float[sequence] x, float[total] mask) => (float[?] y, float[?] z) {
  y = Concat<axis=0>(cache, x)
  z = Relu(mask) }"""
# `total` must be the sum, or else 1, and the sum is at most 128.
IMPLIED = """g (float[past] cache, float[sequence] x, float[total] mask) => (float[?] y)
  <int64 zero = {0}, int64 one = {1}, int64[1] rows = {128}> {
  all = Concat<axis=0>(cache, x)
  n = Size(all)
  positions = Range(zero, n, one)
  table = ConstantOfShape(rows)
  p = Gather(table, positions)
  masked = Add(all, mask)
  y = MatMul(masked, p) }""".replace("(float[?] y)", "(float y)")
TIE = "total=past+sequence"


def renamed(text, **names):
    proto = model(text)
    for value in proto.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.dim_param = names.get(dim.dim_param, dim.dim_param)
    return proto


def saved(tmp_path, text, name="model.onnx"):
    onnx.save(model(text), tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize(
    ("dim", "total"),
    [
        (TIE, 11),
        ({"total": "past + sequence"}, 11),
        ("total=2*past", 16),
        ("total=(past + 1)//2,sequence=1..9", 4),
        ("total=past%5", 3),
        ("sequence=3,total=max(past, sequence),past=0..9", 8),
        ("total=min(past, 4) if sequence >= 2 else 1", 4),
        ("total=past if sequence == 1 else broadcast(sequence, 1)", 3),
        (["total=sequence + past", "past=2*sequence + 2"], 11),
        ("total=past-sequence,past=8..,sequence=1..4", 5),
        ("total=past-sequence,total=0..", 5),
    ],
)
def test_accepts_and_example_keep_to_a_tie(dim, total):
    report = check(LOOSE, dim=dim)
    assert report.ok, report.findings
    contract = report.contract
    assert [n for n in range(20) if contract.accepts({"cache": [8], "x": [3], "mask": [n]})] == [
        total
    ]
    assert contract.example({"past": 8, "sequence": 3})["total"] == total


@pytest.mark.parametrize(
    ("names", "dim"),
    [
        ({"total": "past + sequence"}, "past + sequence=past + sequence"),
        ({"total": "past + sequence"}, "(past + sequence)=past+sequence"),
        ({"past": "a-b", "total": "t.0"}, "t.0=(a-b) + sequence"),
        ({"past": "kv.len", "sequence": "new tokens"}, "total=kv.len + 'new tokens'"),
        ({"past": "if", "sequence": "länge"}, "total=(if) + länge"),
    ],
)
def test_names_need_not_be_identifiers(names, dim):
    contract = shapeir.check(renamed(LOOSE, **names), dim=dim).contract
    assert contract.accepts({"cache": [8], "x": [3], "mask": [11]})
    assert not contract.accepts({"cache": [8], "x": [3], "mask": [12]})


@pytest.mark.parametrize(
    ("dim", "message"),
    [
        ("total=pats+sequence", "no dim 'pats'.*past"),
        ("totl=past+sequence", "no dim 'totl'.*total"),
        ("total=total+1", "cycle: 'total' needs 'total'"),
        ("total=past+1,past=total+1", "cycle"),
        ("total=past-sequence", "can be negative"),
        ("total=past+", "cannot read"),
        ("total=past/2", "cannot read"),
        ("total=__import__('os')", "cannot read"),
        ("total=" + "past+" * 300 + "1", "longer than"),
        (["total=past", "total=sequence"], "given twice"),
    ],
)
def test_a_bad_tie_is_a_clear_error(dim, message):
    with pytest.raises(OptionError, match=message):
        check(LOOSE, dim=dim)


def test_sizes_that_break_their_own_tie_fail():
    found = finding(LOOSE, dim=[TIE, "past=3,sequence=4,total=9"])
    assert (found.code, found.node) == ("input-size", "input:mask")
    assert check(LOOSE, dim=[TIE, "past=3,sequence=4,total=7"]).ok


@pytest.mark.parametrize("tie", [[], [TIE]])
@pytest.mark.parametrize(
    ("dim", "ok"),
    [
        ("past=0..64,sequence=1..64,total=1..128", True),
        ("past=0..127,sequence=1..128,total=1..128", True),
        ("past=0..127,sequence=1..128,total=128", True),
        ("total=1..128", True),
        ("past=0..127,sequence=1..128", False),
        ("past=0..128,sequence=1..128,total=1..128", False),
        ("past=0..64,sequence=1..64,total=1..129", False),
        ("past=0..100,sequence=1..100,total=1..200", False),
    ],
)
def test_a_tied_dim_is_not_independent_in_ranges(tie, dim, ok):
    assert set(codes(IMPLIED, dim=[*tie, dim])) == (set() if ok else {"input-size"})


def test_an_implied_tie_leaves_accepts_exact():
    contract = check(IMPLIED, dim="past=0..64,sequence=1..64,total=1..128").contract
    assert contract.accepts({"cache": [8], "x": [3], "mask": [1]})
    assert contract.example({"past": 8, "sequence": 3})["total"] == 11
    assert check(IMPLIED, dim="past=0..64,sequence=1..64,total=1").ok


@pytest.mark.parametrize(("text", "tie"), [(LOOSE, [TIE]), (IMPLIED, [])])
@pytest.mark.parametrize("dim", ["past=0..64,sequence=1..64", "total=1..128"])
def test_a_budget_follows_a_tie(text, tie, dim):
    assert codes(text, dim=[*tie, dim], budget="1MiB") == []
    assert codes(text, dim=[*tie, dim], budget=1000) == ["over-budget"]


@pytest.mark.parametrize(("dim", "pinned"), [("past", ["sequence=1"]), ("total", [])])
def test_the_largest_size_is_the_last_within_the_budget(tmp_path, dim, pinned):
    flags = [part for given in (TIE, *pinned) for part in ("--dim", given)]
    asked = ("--budget", "64KiB", "--largest", dim, "--format", "json")
    size = run("cost", saved(tmp_path, LOOSE), *flags, *asked).json["largest"][dim]
    for extra, ok in ((0, True), (1, False)):
        given = [TIE, *pinned, f"{dim}={size + extra}"]
        assert check(LOOSE, dim=given, budget="64KiB").ok is ok


@pytest.mark.parametrize(("text", "tie"), [(LOOSE, [TIE]), (IMPLIED, [])])
def test_infer_pins_a_tied_dim(text, tie):
    written = shapeir.infer(model(text), dim=[*tie, "past=8,sequence=3"])
    assert written.graph.input[2].type.tensor_type.shape.dim[0].dim_value == 11


def test_a_config_may_tie(tmp_path):
    config = tmp_path / "shapeir.toml"
    config.write_text('dim = { total = "past + sequence" }\n')
    contract = shapeir.check(saved(tmp_path, LOOSE), config=config, dim="past=8").contract
    assert contract.example({"sequence": 3})["total"] == 11


def test_verify_runs_only_tied_sizes(tmp_path):
    result = run("verify", saved(tmp_path, LOOSE), "--dim", TIE, "--format", "json")
    sizes = [entry["sizes"] for entry in result.json["runs"]]
    assert result.status == 0
    assert sizes
    assert all(size["total"] == size["past"] + size["sequence"] for size in sizes)


def test_diff_compares_only_tied_sizes(tmp_path):
    old = saved(tmp_path, LOOSE, "old.onnx")
    new = saved(tmp_path, LOOSE.replace("Relu(mask)", "Add(mask, y)"), "new.onnx")
    assert run("diff", old, new).status == 1
    assert run("diff", old, new, "--dim", TIE).status == 0


def test_dims_that_must_merely_be_equal_are_tied_only_by_the_flag():
    text = "g (float[a] x, float[b] w) => (float y) { y = MatMul(x, w) }"
    assert finding(text, dim="a=1..8,b=1..8").help.endswith("add --dim a=b")
    assert check(text, dim=["a=1..8,b=1..8", "a=b"]).ok


def test_a_tie_that_rules_out_a_batch_of_1_is_no_fault():
    text = """g (float[batch,4] x, float[k,4] z, float[n] w) => (y, u) <int64[2] s = {2, -1}> {
      y = Reshape(w, s)  u = Concat<axis=0>(x, z) }"""
    assert check(text, dim="batch=2*k").findings == []
