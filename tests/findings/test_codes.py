import pytest

from shapeir import PassManager
from shapeir.findings import MAX_RELATED, Code
from tests.notation import codes, model

CODES = PassManager().registry.codes


@pytest.mark.parametrize("code", CODES.values(), ids=CODES)
def test_each_code_is_explained(code):
    assert code.summary.endswith(".")
    assert code.reason and code.fix


@pytest.mark.parametrize("name", [name for name, code in CODES.items() if code.example])
def test_each_example_gives_its_finding(name, tmp_path):
    path = tmp_path / "example.onnx"
    path.write_bytes(model(CODES[name].example).SerializeToString())
    assert name in codes(path)


def test_a_finding_names_few_causes_each_once_and_never_itself():
    found = Code("a-b", "").at("n", "", related=["a", "n", "a", *"bcdefg"])
    assert found.related == tuple("abcde") and len(found.related) == MAX_RELATED


def test_a_code_must_be_fit_for_flags_and_reports():
    with pytest.raises(ValueError, match="not a valid name for a code"):
        Code("My Rule", "")
