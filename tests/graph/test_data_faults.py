from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import shapeir as package
from tests.command import shapeir

BASELINE = ("--baseline", "baseline.json")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """Save four initializers, one that nothing reads, and a Constant, of 16 bytes each."""
    monkeypatch.chdir(tmp_path)
    *weights, constant = (numpy_helper.from_array(np.ones(4, "f"), name) for name in "abcduk")
    nodes = [helper.make_node("Constant", [], ["k"], value=constant)]
    nodes.append(helper.make_node("Sum", [*"xabcdk"], ["y"]))
    x, y = (helper.make_tensor_value_info(name, 1, [4]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    how = {"location": "w.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(proto, "m.onnx", save_as_external_data=True, **how)


def cut(size):
    Path("w.bin").write_bytes(bytes(size))


@pytest.mark.parametrize(
    ("damage", "node", "count"),
    [
        (lambda: cut(20), "initializer:b", 5),
        (lambda: cut(64), "Constant:k", 2),
        (Path("w.bin").unlink, "initializer:a", 6),
    ],
    ids=["truncated", "first-is-unread", "missing"],
)
def test_a_bad_file_is_one_error(damage, node, count):
    damage()
    (finding,) = package.check("m.onnx").findings
    assert (finding.code, finding.severity, finding.node) == ("external-data", "error", node)
    assert "'w.bin'" in finding.message
    assert f"{count} tensors" in finding.message


def test_two_bad_files_are_two_errors():
    proto = onnx.load("m.onnx", load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = "other.bin"
    Path("m.onnx").write_bytes(proto.SerializeToString())
    cut(0)
    assert [finding.node for finding in package.check("m.onnx").findings] == [
        "initializer:a",
        "initializer:b",
    ]


def test_a_baseline_accepts_the_damage_that_it_saw_and_no_more():
    cut(40)
    assert shapeir("check", "m.onnx", *BASELINE, "--update-baseline").status == 0
    assert shapeir("check", "m.onnx", *BASELINE).out.count("passed; 1 error in the baseline\n") == 1
    cut(20)
    assert shapeir("check", "m.onnx", *BASELINE).status == 1
