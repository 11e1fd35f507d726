"""The names, members and parameters of each release. More may come, and none may go."""

import inspect
import re

import onnx
import pytest

import shapeir
from tests.released import signatures
from tests.released.live import HERE, MODELS, SECOND, objects

SURFACE = "".join((folder / "surface.txt").read_text() for folder in (HERE, SECOND))
LINES = [line for line in SURFACE.splitlines() if line[:1].isalpha()]
KEYWORDS = {
    "shape": {"image": [1, 3, None, 224]},
    "dim": {"batch": (1, 64), "height": (32, 64, 32), "width": range(32, 65)},
    "value": [],
    "layout": "N16CX",
    "engine": "onnxruntime-avx2",
    "budget": "2GiB",
    "target": ["onnxruntime>=1.18", "coreml"],
    "plugin": [],
    "passes": "remove-transposes",
    "skip": "unused-inputs",
    "select": "dim-mismatch,reshape-size",
    "ignore": ["unsorted-nodes"],
    "fail_on": "warning",
    "strict": True,
    "baseline": None,
    "config": None,
    "options": {},
    "batch": "image:0",
    "weights": False,
    "triton": None,
}


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition("(")[0])
def test_a_member_and_its_parameters(line):
    owner, path, parameters = re.fullmatch(r"(\S+) ([\w.]+)(?:\((.*)\))?", line).groups()
    found = objects()[owner]
    if inspect.ismodule(found):
        assert path.partition(".")[0] in found.__all__
    for name in path.split("."):
        found = getattr(found, name)
    if parameters is not None:
        assert [*signatures.breaks(signatures.parse(parameters), inspect.signature(found))] == []


@pytest.mark.parametrize("keyword", KEYWORDS)
def test_a_keyword_of_check(keyword):
    sizes = {"dim": "batch=1", "shape": "image:1x3x64x64"} if keyword == "budget" else {}
    assert shapeir.check(MODELS / "cnn.onnxtxt", **{keyword: KEYWORDS[keyword]}, **sizes).ok


def test_every_element_type_of_onnx_is_a_dtype():
    released = {name: n for name, n in onnx.TensorProto.DataType.items() if n <= 24}
    assert {name: getattr(shapeir.DType, name).value for name in released} == released


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("a, b=1, *, c=2", True),
        ("a, b=1, d=0, *, c=2, e=3", True),
        ("a=0, b=1, c=2", True),
        ("x, b=1, *, c=2", False),
        ("a, *, b=1, c=2", False),
        ("a, /, b=1, *, c=2", False),
        ("a, d=0, b=1, *, c=2", False),
        ("a, b=2, *, c=2", False),
        ("a, b, *, c=2", False),
        ("a, b=1", False),
        ("a, b=1, *, c=2, e", False),
    ],
)
def test_the_comparison_allows_only_additions(new, compatible):
    old = signatures.parse("a, b=1, *, c=2")
    assert (not any(signatures.breaks(old, signatures.parse(new)))) is compatible
