import json
import os
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapeir.commands.diff.callers import Callers
from shapeir.commands.diff.comparison import compare
from shapeir.commands.diff.release import Release
from shapeir.commands.diff.saved import as_saved, release_from
from shapeir.errors import ShapeirError
from tests.command import shapeir
from tests.notation import check, model
from tests.saving import found, saved

SAMPLE = Path(__file__).parent / "samples" / "contract-1.json"
MODEL = """g (float["batch size",n,2] x, int64[1] k) => (float[?,?,?] y, int64[?,?] hits)
    <int64[4] s = {0, -1, 4, 2}, float[2,2] w = {1, 2, 3, 4}> {
    fours = Reshape(x, s)
    mixed = MatMul(x, w)
    y, places = TopK<axis=1>(mixed, k)
    hits = NonZero(x)
}"""


@pytest.fixture
def new(tmp_path):
    return saved(tmp_path / "new.onnx", MODEL)


def test_the_sample_of_version_1_still_opens(new, tmp_path):
    assert shapeir("diff", SAMPLE, new, "--strict").status == 0
    narrower = saved(tmp_path / "narrower.onnx", MODEL.replace("-1, 4", "-1, 8"))
    result = shapeir("diff", SAMPLE, narrower, "--format", "json")
    assert found(result)[0] == "error contract-narrowed"
    assert "n=4" in result.json["findings"][0]["message"]


def test_what_is_saved_today_has_the_fields_of_the_sample(new, tmp_path):
    assert shapeir("contract", new, "-o", tmp_path / "c.json").status == 0
    text = (tmp_path / "c.json").read_text()
    assert text == shapeir("contract", new, "--format", "json").out
    today, sample = json.loads(text), json.loads(SAMPLE.read_bytes())
    assert today.keys() >= sample.keys()
    for name in ("version", "format", "inputs", "outputs", "opsets"):
        assert today[name] == sample[name]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_on_windows(new, tmp_path, encoding):
    path = tmp_path / "contract.txt"
    path.write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert shapeir("diff", path, new) == shapeir("diff", SAMPLE, new)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_contract_from_a_pipe(new, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[SAMPLE.read_bytes()], daemon=True).start()
    assert shapeir("diff", pipe, new) == shapeir("diff", SAMPLE, new)


def test_a_model_in_json_is_a_model(new, tmp_path):
    assert shapeir("diff", saved(tmp_path / "old.json", MODEL), new).status == 0


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda text: text[:200], "it is not valid JSON"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade shapeir"),
        (lambda text: text.replace('"clauses"', '"other"'), "missing required field 'clauses'"),
        (lambda text: text.replace('"step": 1', '"step": "1"'), "in 'dims[0].step', expected"),
        (lambda text: text.replace('"shape"', '"other"'), "'shape' is missing"),
        (lambda text: text.replace("n%4", "m%4"), "'m' is not among its dims"),
        (lambda text: text.replace("n%4", "exit(n)"), "is not a formula of sizes"),
        (lambda text: text.replace("float32", "float33"), "'float33' is not an element type"),
        (lambda text: '{"version": 1, "ok": true}', "is JSON, but not a saved contract"),
        (lambda text: '{"a":' + "[" * 100_000, "it is not valid JSON"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(new, tmp_path, edit, reason):
    path = tmp_path / "old.json"
    path.write_text(edit(SAMPLE.read_text()))
    result = shapeir("diff", path, new)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert f"{path}: " in result.err
    assert reason in result.err


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@given(st.integers(0, 999), st.sampled_from([None, True, -1, 0, 1.5, "", "n", "1//0", [], [7], {}]))
def test_damage_anywhere_is_an_error_or_another_contract(index, junk):
    fields = json.loads(SAMPLE.read_bytes())
    del fields["lines"]
    every = [*places(fields)]
    owner, key = every[index % len(every)]
    owner[key] = junk
    try:
        findings = compare(release_from(fields), check(MODEL).inference, {})
    except ShapeirError as error:
        assert "contract" in str(error)
    else:
        assert all(each.message for each in findings)


@given(
    st.lists(st.text("ab+ ()/\n'é", min_size=1, max_size=5), min_size=2, max_size=2, unique=True)
)
def test_any_names_of_dims_survive(names):
    proto = model("""g (float[p] a, float[q] b) => (float[?,?] y) <int64[2] s = {-1, 2}>
        { c = Concat<axis=0>(a, b)  y = Reshape(c, s) }""")
    for value, name in zip(proto.graph.input, names):
        value.type.tensor_type.shape.dim[0].dim_param = name
    release = Release.of(check(proto).inference)
    again = as_saved(release).terms
    assert (again.inputs, again.outputs) == (release.terms.inputs, release.terms.outputs)
    assert all(Callers(again).proves(each.condition) for each in release.terms.clauses)


def test_a_contract_saved_for_some_sizes_promises_only_those(new, tmp_path):
    narrower = saved(tmp_path / "narrower.onnx", MODEL.replace("-1, 4", "-1, 8"))
    shapeir("contract", new, "--dim", "n=8..64:8", "--value", "k=3", "-o", tmp_path / "c.json")
    assert shapeir("diff", tmp_path / "c.json", narrower, "--strict").status == 0


def test_nothing_useful_is_overwritten(new, tmp_path):
    before = new.read_bytes()
    assert "that is the model itself" in shapeir("contract", new, "-o", new).err
    assert new.read_bytes() == before
    assert shapeir("contract", new, "--dim", "n=3", "-o", tmp_path / "c.json").status == 1
    assert not (tmp_path / "c.json").exists()


def test_new_must_be_a_model(new):
    assert "NEW must be a model" in shapeir("diff", new, SAMPLE).err


def test_a_saved_need_in_other_words_is_matched_by_its_node(tmp_path):
    text = """g (float[n] x) => (float[?,?] y, int64[?,?] at) <int64[1] k = {3}> {
        hits = NonZero(x)  f = Cast<to=1>(hits)  y, at = TopK<axis=1>(f, k) }"""
    path = saved(tmp_path / "model.onnx", text)
    contract = shapeir("contract", path, "--format", "json").out
    assert "a k no larger than its axis" in contract
    (tmp_path / "old.json").write_text(contract.replace("no larger than", "that fits"))
    assert found(shapeir("diff", tmp_path / "old.json", path, "--format", "json")) == []


@pytest.mark.parametrize("spelling", [b"caf\xe9 \xff", rb"\udce9"])
def test_names_that_are_not_utf_8_are_read_back(tmp_path, spelling):
    def written(name, text):
        path = tmp_path / name
        path.write_bytes(model(text).SerializeToString().replace(b"QQQQQQ", spelling))
        return path

    text = "g (float[nQQQQQQ] xQQQQQQ) => (float[?] yQQQQQQ) { yQQQQQQ = Neg(xQQQQQQ) }"
    old, contract = written("old.onnx", text), tmp_path / "c.json"
    assert shapeir("contract", old, "-o", contract).status == 0
    same = shapeir("diff", contract, old, "--format", "json")
    assert (same.status, found(same)) == (0, [])
    renamed = written("new.onnx", text.replace("xQ", "zQ"))
    results = [shapeir("diff", each, renamed, "--format", "json") for each in (contract, old)]
    assert results[0].status == 1 and results[0] == results[1]
