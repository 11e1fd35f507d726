"""Small wrong models beside their originals, compared on the inputs that shapeir makes."""

import json
from pathlib import Path

import pytest

import shapeir
from tests.installed import is_older

TWINS = sorted(path.parent for path in Path(__file__).parent.glob("twins/*/expected.json"))


@pytest.mark.parametrize("folder", TWINS, ids=lambda folder: folder.name)
def test_the_fault_is_named(folder):
    if folder.name == "zero_pad_folded_into_maxpool" and is_older("onnxruntime", "1.32"):
        pytest.skip("the optimiser of onnxruntime 1.20 makes the same mistake in the original")
    expected = json.loads((folder / "expected.json").read_text())
    result = shapeir.verify(
        folder / "model.onnxtxt", against=folder / "original.onnxtxt", **expected.get("options", {})
    )
    (finding,) = (f for f in result.findings if (f.code, f.severity) == ("outputs-differ", "error"))
    assert finding.node in expected["nodes"]
