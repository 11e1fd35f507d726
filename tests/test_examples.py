"""The files in docs/examples, and the pages that show them."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapeir
from tests import oracle
from tests.notation import model

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = DOCS / "examples"
PAGES = "".join(page.read_text() for page in DOCS.glob("*.md"))
LISTINGS = re.findall(r"\(examples/(\S+)\):\n\n```python\n(.*?)```", PAGES, re.DOTALL)


def test_the_pages_show_the_files_as_they_are():
    linked = set(re.findall(r"\(examples/(\S+\.py)\)", PAGES))
    assert LISTINGS and linked == {each.name for each in EXAMPLES.glob("*.py")}
    for name, listing in LISTINGS:
        assert listing == (EXAMPLES / name).read_text()


def test_the_example_tests_pass(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    names = runpy.run_path(str(EXAMPLES / "test_acme.py"))
    del sys.modules["custom_operator"]
    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert len(tests) == 3
    for test in tests:
        test()


def test_the_rewrite_keeps_the_results():
    before = model("g (float[9] x) => (float[9] y) { y = HardSwish(x) }")
    after = shapeir.infer(before, plugin=EXAMPLES / "rewrite.py", passes="expand-hard-swish")
    assert [node.op_type for node in after.graph.node] == ["HardSigmoid", "Mul"]
    feeds = {"x": np.arange(-4, 5, dtype=np.float32)}
    np.testing.assert_allclose(*(oracle.run(each, feeds)["y"] for each in (after, before)), 1e-6)


@pytest.mark.parametrize("folder", [".", "other"])
@pytest.mark.parametrize("is_external", [False, True])
def test_the_fusion_folds_scales_into_large_weights(tmp_path, is_external, folder):
    before = model("""g (float[2,512] x) => (float[2,1024] y) <float a = {0.5}, float b = {4}> {
      m = MatMul(x, w) s = Mul(m, a) t = Mul(b, s) y = Add(t, bias) }""")
    weights = np.arange(512 * 1024, dtype=np.float32).reshape(512, 1024) % 7
    for name, array in (("w", weights), ("bias", weights[1])):
        before.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    source, out = tmp_path / "m.onnx", tmp_path / folder / "out.onnx"
    onnx.save(before, source, save_as_external_data=is_external, location="out.onnx.data")
    originals = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out.parent.mkdir(exist_ok=True)
    shapeir.infer(source, out, plugin=EXAMPLES / "fold_scale.py", passes="fold-scale")
    after, x = onnx.load(out), np.ones((2, 512), np.float32)
    assert [node.op_type for node in after.graph.node] == ["MatMul", "Add"]
    assert len(after.graph.initializer) == 2
    np.testing.assert_array_equal(oracle.run(after, {"x": x})["y"], x @ weights * 2 + weights[1])
    assert (out.stat().st_size < 4096) == is_external
    assert not shapeir.check(out).findings
    assert all(path.read_bytes() == data for path, data in originals.items())


def test_the_repair_replaces_only_a_sum_of_two(tmp_path):
    before = model("g (float[3] x) => (float[3] y) { two = Sum(x, x) y = Sum(two, x, x) }")
    plugin, out = EXAMPLES / "repair.py", tmp_path / "out.onnx"
    findings = shapeir.check(before, plugin=plugin).findings
    assert [finding.fixable for finding in findings] == [True, False]
    shapeir.fix(before, out, plugin=plugin, verify=True)
    assert [node.op_type for node in onnx.load(out).graph.node] == ["Add", "Sum"]


LOOKUP = "g (int64[batch] ids, float[9,2] table) => (float[batch,2] y) { y = Gather(table, ids) }"


def test_the_house_rules_read_the_inputs_and_the_metadata():
    before, plugin = model(LOOKUP), EXAMPLES / "interface.py"
    found = {each.code: each.node for each in shapeir.check(before, plugin=plugin).findings}
    assert found == {"int64-input": "input:ids", "no-license": None}
    onnx.helper.set_model_props(before, {"license": "MIT"})
    assert shapeir.check(before, plugin=plugin, passes="take-int32").ok


def test_the_retyped_input_gives_the_same_results():
    plugin, table = EXAMPLES / "interface.py", np.arange(18, dtype=np.float32).reshape(9, 2)
    after = shapeir.infer(model(LOOKUP), plugin=plugin, passes="take-int32", ignore="no-license")
    assert after.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    feeds = {"ids": np.array([4, 0], np.int32), "table": table}
    np.testing.assert_array_equal(oracle.run(after, feeds)["y"], table[[4, 0]])
