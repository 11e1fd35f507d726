import numpy as np
import onnx
import pytest

import shapeir
from shapeir.errors import PluginError
from shapeir.plugin import Code, as_pass
from tests import oracle
from tests.notation import model

CHAIN = "g (float[4] x) => (float[4] y) { [neg] n = Neg(x) [abs] a = Abs(n) [exp] y = Exp(a) }"
BRANCHES = """g (float[4] x, bool c) => (float[4] y) {
  [neg] n = Neg(x)
  y = If(c) <
    then_branch = a () => (float[4] out) { [then] out = Abs(n) },
    else_branch = b () => (float[4] out) { [else] out = Relu(n) }>
}"""
X = np.array([-2, -1, 1, 2], np.float32)


def edited(source, change, **declared):
    """Return the graph after `change(edit, node)`, where `node` finds a node by its key."""
    graph = shapeir.load(model(source) if isinstance(source, str) else source)
    step = as_pass(name="step", **declared)(lambda c: change(c.edit, c.graph.node))
    shapeir.PassManager(["default-order", "declared-types", step]).run(graph)
    return graph


def results(graph, tmp_path, **feeds):
    """Save the graph, check that it is a valid model, and run that."""
    shapeir.save(graph, tmp_path / "out.onnx")
    saved = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(saved, full_check=True)
    assert not shapeir.check(saved).findings
    return {name: value.tolist() for name, value in oracle.run(saved, {"x": X, **feeds}).items()}


def test_replace_keeps_the_key_and_takes_arrays(tmp_path):
    graph = edited(CHAIN, lambda edit, node: edit.replace(node("exp"), "Mul", ["a", X]))
    assert graph.nodes["exp"]["op_type"] == "Mul"
    assert results(graph, tmp_path) == {"y": [-4, -1, 1, 4]}


def test_insert_and_rewire_put_a_node_after_a_tensor(tmp_path):
    def change(edit, node):
        half = edit.insert(node("neg"), "Mul", ["n", np.float32(0.5)])
        edit.rewire("n", edit.insert(node("neg"), "LeakyRelu", [half], alpha=3.0))
        edit.remove(node("exp"))

    assert results(edited(CHAIN, change), tmp_path) == {"y": [1, 0.5, 1.5, 3]}


def test_an_output_keeps_its_name_when_a_node_is_put_after_it(tmp_path):
    def change(edit, node):
        edit.rewire("y", edit.insert(node("output:y"), "Ceil", ["y"]))

    graph = edited(CHAIN, change)
    assert [node.op_type for node in graph.operators()] == ["Neg", "Abs", "Exp", "Ceil"]
    assert results(graph, tmp_path) == {"y": [8, 3, 3, 8]}


@pytest.mark.parametrize("order", [1, -1])
def test_removing_every_node_leaves_an_identity(tmp_path, order):
    graph = edited(
        CHAIN, lambda e, node: [e.remove(node(k)) for k in ["neg", "abs", "exp"][::order]]
    )
    assert [node.op_type for node in graph.operators()] == ["Identity"]
    assert results(graph, tmp_path) == {"y": X.tolist()}


def test_outputs_may_be_merged_or_swapped(tmp_path):
    text = "g (float[4] x) => (float[4] a, float[4] b) { [p] a = Neg(x) [q] b = Abs(a) }"
    merged = edited(text, lambda edit, node: edit.remove(node("q")))
    assert results(merged, tmp_path) == {"a": [2, 1, -1, -2], "b": [2, 1, -1, -2]}

    def swap(edit, node):
        spare = edit.insert(node("p"), "Identity", ["a"])
        edit.rewire("b", spare, node("output:b"))
        edit.rewire("a", "b", node("output:a"))

    assert results(edited(text, swap), tmp_path) == {"a": [2, 1, 1, 2], "b": [2, 1, -1, -2]}


def test_rewire_may_name_its_readers(tmp_path):
    text = "g (float[4] x) => (float[4] y) { n = Neg(x) [abs] a = Relu(n) y = Add(a, n) }"
    graph = edited(text, lambda edit, node: edit.rewire("n", "x", [node("abs")]))
    assert results(graph, tmp_path) == {"y": [2, 1, 0, 0]}


def test_edits_reach_into_subgraphs(tmp_path):
    def change(edit, node):
        edit.remove(node("neg"))
        edit.remove(node("then"))
        twice = edit.insert(node("else"), "Add", ["n", "n"])
        edit.replace(node("else"), "Relu", [twice])

    graph = edited(BRANCHES, change)
    assert results(graph, tmp_path, c=np.array(True)) == {"y": X.tolist()}
    assert results(graph, tmp_path, c=np.array(False)) == {"y": [0, 0, 2, 4]}


def test_stale_annotations_and_unread_weights_go(tmp_path):
    text = """g (float[4] x) => (float[4] y) <float[4] w = {1, 1, 1, 1}, float[4] s, float[4] r> {
      [add] s = Add(x, w) [relu] r = Relu(s) [last] y = Neg(r) }"""

    def in_double(edit, node):
        edit.replace(node("add"), "Cast", ["x"], to=onnx.TensorProto.DOUBLE)
        edit.replace(node("last"), "Cast", to=onnx.TensorProto.FLOAT)

    graph = edited(text, in_double)
    assert "w" not in graph.producers
    assert results(graph, tmp_path) == {"y": [0, 0, 1, 2]}


@pytest.mark.parametrize("is_external", [False, True])
def test_large_weights_are_saved_from_where_they_lie(tmp_path, is_external):
    source = model("g (float[4] x) => (float[2048] y) { m = MatMul(x, w) [neg] y = Neg(m) }")
    weight = np.arange(4 * 2048, dtype=np.float32).reshape(4, -1)
    source.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    (tmp_path / "in").mkdir()
    onnx.save(source, tmp_path / "in" / "m.onnx", save_as_external_data=is_external)
    graph = edited(tmp_path / "in" / "m.onnx", lambda edit, node: edit.remove(node("neg")))
    assert results(graph, tmp_path) == {"y": (X @ weight).tolist()}


def test_what_the_edits_orphan_is_dropped_and_nothing_else():
    text = """g (float[4] x) => (float[4] y) <float[4] w = {1, 1, 1, 1}> {
      [idle] i = Abs(x) v = Neg(w) u = Relu(v) [add] y = Add(x, u) }"""

    def change(edit, node):
        edit.insert(node("add"), "Mul", ["x", X])
        edit.replace(node("add"), "Neg", ["x"])

    assert [*edited(text, change).by_key] == ["input:x", "idle", "add", "output:y"]


def test_an_operator_may_have_several_outputs(tmp_path):
    def change(edit, node):
        halves = edit.insert_multi(node("exp"), "Split", ["x"], 2, num_outputs=2)
        edit.replace(node("exp"), "Concat", halves[::-1], axis=0)

    assert results(edited(CHAIN, change), tmp_path) == {"y": [1, 2, -2, -1]}


def test_a_new_subgraph_keeps_what_it_reads(tmp_path):
    branch = onnx.parser.parse_graph("b () => (float[4] out) { out = Neg(a) }")

    def change(edit, node):
        edit.replace(node("exp"), "If", [np.array(True)], then_branch=branch, else_branch=branch)

    assert results(edited(CHAIN, change), tmp_path) == {"y": [-2, -1, -1, -2]}


def test_a_pass_repeats_until_it_changes_nothing():
    went = Code("went", "A node went.", "info")

    def peel(context):
        context.edit.repeat()
        for node in context.graph.operators("Neg", "Abs")[:1]:
            assert context.shape(node.inputs[0]).rank == 1
            context.report(went, None, node.key)
            context.edit.remove(node)

    report = shapeir.check(model(CHAIN), plugin=as_pass(peel))
    assert [node.op_type for node in report.graph.operators()] == ["Exp"]
    assert sorted(finding.message for finding in report.findings) == ["abs", "neg"]


def test_a_pass_that_never_settles_is_stopped():
    def restless(edit, node):
        edit.repeat()
        edit.replace(node("abs"), "Abs")

    with pytest.raises(PluginError, match="still changes the graph after 1,000 rounds"):
        edited(CHAIN, restless)


@pytest.mark.parametrize("key", ["abs", "exp"])
def test_names_that_are_not_utf8_survive(key):
    text = "g (float[4] x) => (float[4] YY) { NN = Neg(x) [abs] a = Abs(NN) [exp] YY = Exp(a) }"
    data = model(text).SerializeToString().replace(b"NN", b"\xff\xfe").replace(b"YY", b"\xfdy")
    graph = edited(onnx.ModelProto.FromString(data), lambda edit, node: edit.remove(node(key)))
    first, last = graph.file.proto.graph.node
    assert first.output == last.input == [b"\xff\xfe"]
    assert last.output == [graph.file.proto.graph.output[0].name] == [b"\xfdy"]


def test_a_given_model_never_changes():
    source = model(CHAIN)
    before = source.SerializeToString()
    cut = as_pass(name="cut")(lambda context: context.edit.remove(context.graph.node("abs")))
    assert "abs" not in shapeir.check(source, plugin=cut).graph
    assert [node.name for node in shapeir.infer(source, plugin=cut).graph.node] == ["neg", "exp"]
    assert source.SerializeToString() == before


@pytest.mark.parametrize(
    ("preserves", "again"),
    [
        ((), {"permutation-validity", "shape-inference", "default-order", "declared-types"}),
        ("permutation-validity,default-order", {"shape-inference", "declared-types"}),
        ("permutation-validity,shape-inference", {"default-order", "declared-types"}),
    ],
)
def test_only_what_is_not_preserved_runs_again(preserves, again):
    graph = edited(CHAIN, lambda edit, node: edit.remove(node("abs")), preserves=preserves)
    state = graph.graph["passes"]
    assert {name for name, timing in state.timings.items() if timing.calls == 2} == again
    assert state.ran == state.valid
    assert str(graph.nodes["exp"]["shapes"][0]) == "[4]"
    assert [*graph.successors("neg")] == ["exp"]


def test_a_flag_that_nothing_needs_stays_clear():
    graph = shapeir.load(model(CHAIN))
    shapeir.PassManager().run(graph)
    cut = as_pass(name="cut")(lambda context: context.edit.remove(context.graph.node("abs")))
    state = shapeir.PassManager([cut]).run(graph)
    assert "default-order" in state.ran
    assert "default-order" not in state.valid
    assert "shape-inference" in state.valid


def test_a_new_tensor_gets_a_shape_whatever_is_preserved():
    def change(edit, node):
        edit.rewire("n", edit.insert(node("neg"), "Relu", ["n"]))

    graph = edited(CHAIN, change, preserves="shape-inference")
    assert all(node.shapes for node in graph.operators())


def test_each_pass_edits_once_and_its_findings_outlive_their_nodes():
    gone = Code("gone", "A node went.", "info")

    def grow(context):
        context.edit.rewire("n", context.edit.insert(context.graph.node("neg"), "Relu", ["n"]))

    def cut(context):
        context.report(gone, "abs", "it went")
        context.edit.remove(context.graph.node("abs"))

    report = shapeir.check(model(CHAIN), plugin=[as_pass(grow), as_pass(cut)])
    assert [node.op_type for node in report.graph.operators()] == ["Neg", "Relu", "Exp"]
    assert [(finding.code, finding.node) for finding in report.findings] == [("gone", None)]


def test_the_faults_that_an_edit_makes_are_found():
    graph = edited(CHAIN, lambda edit, node: edit.replace(node("exp"), "Add", ["a", X[:3]]))
    assert [finding.code for finding in graph.graph["passes"].findings] == ["broadcast-mismatch"]


@pytest.mark.parametrize(
    ("text", "change", "reason"),
    [
        (CHAIN, lambda e, node: e.rewire("x", "a"), "depends on its own output"),
        (CHAIN, lambda e, node: e.rewire("x", "nope"), "no tensor 'nope'"),
        (CHAIN, lambda e, node: e.rewire("x", "a", node("exp")), "exp does not read 'x'"),
        (CHAIN, lambda e, node: e.remove(node("input:x")), "is not an operator"),
        (CHAIN, lambda e, node: e.remove("abs"), "takes a node"),
        (CHAIN, lambda e, node: [e.remove(node("abs")) for _ in "12"], "removed already"),
        (CHAIN, lambda e, node: (e.remove(node("abs")), 1 / 0), "ZeroDivisionError"),
        (BRANCHES, lambda e, node: e.replace(node("neg"), "Neg", ["out"]), "nothing defines"),
        (
            "g (float[4] x) => (float[2] y) { [s] a, b = Split<num_outputs=2>(x) y = Add(a, b) }",
            lambda e, node: e.remove(node("s")),
            "reads 'b', which nothing defines",
        ),
        (
            'g (float[4] x) => (float[4] y) { [f] y = local.F(x) }\n<domain: "local", '
            'opset_import: ["": 21]> F (a) => (b) { [inner] b = Neg(a) }',
            lambda e, node: e.remove(node("f > inner")),
            "inside a function",
        ),
    ],
)
def test_an_unsafe_edit_is_refused_and_changes_nothing(text, change, reason):
    graph = shapeir.load(model(text))
    nodes = dict(graph.by_key)
    step = as_pass(name="step")(lambda context: change(context.edit, context.graph.node))
    with pytest.raises(PluginError, match=f"the pass step .*{reason}"):
        shapeir.PassManager([step]).run(graph)
    assert graph.by_key == nodes
    assert graph.file.proto == model(text)
