import onnx
import pytest

import shapeir
from tests.command import shapeir as run
from tests.notation import model

FORMATS = ["text", "json", "markdown", "github", "sarif", "junit"]
ON_DATA = """g (float[n] x, float[3] w) => (float[1] y) {
  z = NonZero(x)
  c = Cast<to=1>(z)
  [mix] y = MatMul(c, w) }"""
NO_RULE = "g (float[n] x) => (float[?] y) { [mix] y = local.Unknown(x) }"
NO_RANK = "g (float[n] x) => (float[?] y) { [mix] s = Squeeze(x)\n y = Relu(s) }"
TWICE = "g (float[n] x) => (float[n] y) { [act] t = Relu(x)\n [act] y = Neg(t) }"
WRONG_TYPE = "g (float[n] x) => (int64[n] y) { y = Relu(x) }"


def saved(tmp_path, text):
    onnx.save(model(text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_says_what_was_not_decided_and_where(tmp_path, form):
    out = run("check", saved(tmp_path, ON_DATA), "--format", form).out
    assert "partial" in out
    assert "mix" in out
    assert "needs equal inner dimensions, which could not be proved" in out


@pytest.mark.parametrize("text", [ON_DATA, NO_RULE, NO_RANK])
def test_each_kind_of_partial_contract_names_a_node(tmp_path, text):
    (result,) = run("check", saved(tmp_path, text), "--format", "json").json["models"]
    assert result["partial"]
    assert [question["node"] for question in result["undecided"]] == ["mix"]


def test_a_whole_contract_has_no_such_words(tmp_path):
    out = run("check", saved(tmp_path, TWICE.replace("[act]", ""))).out
    assert "sizes that work\n" in out
    assert "not decided" not in out


@pytest.mark.parametrize("text", [TWICE, WRONG_TYPE])
def test_a_model_that_does_not_load_works_at_no_size(tmp_path, text):
    path = saved(tmp_path, text)
    contract = shapeir.check(path).contract
    assert (contract.lines, contract.example(), contract.accepts({"x": [2]})) == ([], None, False)
    for form in FORMATS:
        assert "sizes that work" not in run("check", path, "--format", form).out.lower()
    assert run("contract", path).out == "no size works\n"
    assert run("contract", path, "--format", "json").json["works"] is False


def test_an_ignored_error_leaves_the_contract(tmp_path):
    assert shapeir.check(saved(tmp_path, TWICE), ignore="duplicate-node-name").contract.lines
