"""The edits that built-in passes have besides those of plugins."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapeir
from shapeir.graph.editing import Editor
from tests import oracle
from tests.notation import model

X = np.array([-2, -1, 1, 2], np.float32)
NESTED = """g (float[4] x, bool c) => (float[4] y, float[4] z) {
  [neg] n = Neg(x)
  [outer] y = If(c) <
    then_branch = a () => (float[4] out) <float[4] w = {1, 2, 3, 4}> {
      [add] s = Add(n, w)
      [inner] out = If(c) <
        then_branch = p () => (float[4] r) { r = Mul(s, w) },
        else_branch = q () => (float[4] r) { r = Abs(s) }> },
    else_branch = b () => (float[4] out) { [else] out = Relu(x) }>
  [other] z = If(c) <
    then_branch = d () => (float[4] out) { s = Abs(x) out = Neg(s) },
    else_branch = e () => (float[4] out) { out = Identity(x) }>
}"""


def edited(text, change):
    graph = shapeir.load(model(text) if isinstance(text, str) else text)
    editor = Editor(graph)
    change(editor, graph.node)
    assert editor
    editor.apply()
    assert not graph.findings
    onnx.checker.check_model(graph.file.proto, full_check=True)
    return graph


def run(graph, **feeds):
    return oracle.run(graph.file.proto, {"x": X, **feeds})["y"].tolist()


def test_an_input_and_an_attribute_change_on_one_node_only():
    text = """g (float[4] x) => (float[4] y) {
      [one] a = LeakyRelu<alpha=2.0>(x) [two] b = LeakyRelu<alpha=2.0>(a) [clip] y = Clip(b) }"""

    def change(edit, node):
        edit.set_attribute(node("one"), "alpha", 3.0)
        edit.set_input(node("clip"), 2, np.float32(1))

    graph = edited(text, change)
    assert [graph.node(key).attribute("alpha") for key in ("one", "two")] == [3, 2]
    assert run(graph) == [-12, -6, 1, 1]


def test_a_tensor_becomes_a_constant():
    text = "g (float[4] x) => (float[4] y) { s = Shape(x) n = Neg(s) t = Abs(n) y = Expand(x, t) }"
    graph = edited(text, lambda edit, node: edit.rewire("t", edit.add_constant("t", np.array([4]))))
    assert [node.op_type for node in graph.operators()] == ["Expand"]
    assert run(graph) == X.tolist()


@pytest.mark.parametrize(
    ("branches", "remaining", "y"),
    [
        ({"outer": "then"}, "Neg Add If If", [3, 6, 6, 8]),
        ({"outer": "else"}, "Relu If", [0, 0, 1, 2]),
        ({"inner": "else"}, "Neg If If", [3, 3, 2, 2]),
        ({"outer": "then", "inner": "then"}, "Neg Add Mul If", [3, 6, 6, 8]),
        ({"inner": "then", "outer": "then", "other": "then"}, "Neg Add Mul Abs Neg", [3, 6, 6, 8]),
        ({"inner": "then", "outer": "else"}, "Relu If", [0, 0, 1, 2]),
    ],
)
def test_a_branch_is_inlined(branches, remaining, y):
    def change(edit, node):
        for key, branch in branches.items():
            edit.inline(node(key), f"{branch}_branch")

    graph = edited(NESTED, change)
    assert " ".join(node.op_type for node in graph.main.nodes) == remaining
    assert run(graph, c=np.array(True)) == y


def test_declarations_change():
    text = "g (float[4] x) => (float[4] y) <float[5] n> { n = Neg(x) y = Abs(n) }"

    def change(edit, node):
        for key in ("input:x", "output:y"):
            edit.declare(node(key), onnx.helper.make_tensor_type_proto(1, ["batch"]))
        edit.drop_annotations(["n"])
        edit.set_ir_version(8)
        edit.set_opset("", 17)

    graph = edited(text, change)
    assert str(graph.shape("x")) == "[batch]"
    assert (graph.file.proto.ir_version, graph.node("Neg:n").opset) == (8, 17)
    assert run(graph, x=X[:2]) == [2, 1]


def test_faults_of_structure_are_repaired():
    text = """g (float[4] x, bool c) => (float[4] y) <float[1] unread = {1}> {
      [if] y = If(c) <
        then_branch = a () => (float[4] n) { },
        else_branch = b () => (float[4] out) { idle = Abs(x) out = Relu(x) }>
      [twin] n = Neg(m) [twin] m = Abs(x) d = Exp(x) e = Exp(d) }"""
    assert len(shapeir.load(model(text)).findings) == 3

    def change(edit, node):
        edit.return_through_identity(node("if"), "then_branch", 0)
        edit.rename(node("Neg:n"), "neg")
        edit.sort()
        edit.drop_dead()

    graph = edited(text, change)
    assert [node.op_type for node in graph.operators()] == ["Abs", "Neg", "Identity", "Relu", "If"]
    assert not graph.stored
    assert run(graph, c=np.array(True)) == [-2, -1, -1, -2]


def described(graph):
    nodes = {
        key: (node.op_type, node.inputs, node.outputs, node.attributes, node.proto)
        for key, node in graph.by_key.items()
    }
    by_type = {name: [node.key for node in found] for name, found in graph.by_type.items()}
    stored = {node.key: shape for node, shape in graph.stored.items()}
    return nodes, by_type, stored, {*graph.edges}, {*graph.producers}


@given(st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), max_size=4), max_size=3))
def test_an_edited_graph_is_the_one_that_its_model_loads_as(rounds):
    text = """g (float[4] x) => (float[4] y, float[4] b) <float[4] w = {1, 2, 3, 4}> {
      a = Neg(x) [mul] b = Mul(a, w) c = Abs(b) [add] d = Add(c, a) y = Relu(d) }"""
    graph = shapeir.load(model(text))
    for edits in rounds:
        editor, nodes = Editor(graph), graph.operators()
        for node, kind in {nodes[index % len(nodes)]: kind for kind, index in edits}.items():
            if kind == 0:
                editor.remove(node)
            elif kind == 1:
                editor.replace(node, "Sub", [node.inputs[0], X])
            elif kind == 2:
                editor.rewire(node.outputs[0], editor.insert(node, "Sign", node.outputs))
            elif kind == 3:
                editor.rewire(node.outputs[0], editor.add_constant("x", X))
            else:
                editor.rename(node, "renamed")
        editor.apply()
        onnx.checker.check_model(graph.file.proto, full_check=True)
        assert described(graph) == described(shapeir.load(graph.file.proto))
        assert graph.main.outputs == ["y", "b"]
