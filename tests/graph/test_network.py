import copy
import pickle

import networkx as nx
import numpy as np
import onnx
import pytest

import shapeir
from shapeir.plugin import as_pass, rule

TEXT = """<ir_version: 9, opset_import: ["": 18, "mine": 1]>
g (float[n, 3, 8, w] x) => (float[a, b, c, d] y) {
    [relu] r = Relu(x)
    [pool] p = MaxPool<kernel_shape = [3, 3]>(r)
    [last] y = Add(p, p)
}"""
COPIES = {
    "copy": lambda graph: graph.copy(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda graph: pickle.loads(pickle.dumps(graph)),
}
CHANGES = {
    "add_node": lambda graph: graph.add_node("new"),
    "add_nodes_from": lambda graph: graph.add_nodes_from([("new", {})]),
    "add_edge": lambda graph: graph.add_edge("relu", "last"),
    "add_edges_from": lambda graph: graph.add_edges_from([("relu", "pool")]),
    "update": lambda graph: graph.update(nodes=["new"]),
    "remove_node": lambda graph: graph.remove_node("relu"),
    "remove_nodes_from": lambda graph: graph.remove_nodes_from(["relu"]),
    "remove_edge": lambda graph: graph.remove_edge("relu", "pool"),
    "remove_edges_from": lambda graph: graph.remove_edges_from([("relu", "pool")]),
    "clear": lambda graph: graph.clear(),
    "clear_edges": lambda graph: graph.clear_edges(),
    "relabel": lambda graph: nx.relabel_nodes(graph, {"relu": "other"}, copy=False),
    "op_type": lambda graph: nx.set_node_attributes(graph, "Tanh", "op_type"),
    "update op_type": lambda graph: graph.nodes["relu"].update(op_type="Tanh"),
    "pop op_type": lambda graph: graph.nodes["relu"].pop("op_type"),
    "tensor": lambda graph: graph.edges["relu", "pool", 0].update(tensor="x"),
}


@rule("Same", domain="mine")
def same(op, x):
    return x


@as_pass
def use_tanh(context):
    for node in context.graph.operators("Relu"):
        context.edit.replace(node, "Tanh", node.inputs)


def analysed():
    return shapeir.check(onnx.parser.parse_model(TEXT)).graph


def contents(graph):
    return copy.deepcopy((dict(graph.nodes), [*graph.edges(keys=True, data=True)]))


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_is_a_model_of_its_own(tmp_path, how):
    graph = analysed()
    graph.nodes["pool"]["colour"] = graph.edges["pool", "last", 1]["colour"] = "red"
    before, twin = contents(graph), COPIES[how](graph)
    assert contents(twin) == before
    state = shapeir.PassManager([use_tanh, "shape-inference"]).run(twin)
    assert state.result("shape-inference").graph is twin
    assert twin.nodes["pool"]["colour"] == twin.edges["pool", "last", 1]["colour"] == "red"
    for model, op_type in ((twin, "Tanh"), (graph, "Relu")):
        shapeir.save(model, tmp_path / "m.onnx")
        assert onnx.load(tmp_path / "m.onnx").graph.node[0].op_type == op_type
    assert contents(graph) == before


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_through_networkx_is_never_lost_in_silence(tmp_path, change):
    graph = analysed()
    before, twin = contents(graph), graph.copy()
    with pytest.raises(shapeir.ShapeirError, match=r"context\.edit"):
        CHANGES[change](graph)
    CHANGES[change](twin)
    assert contents(graph) == before != contents(twin)
    assert len(twin) == len([*twin])
    with pytest.raises(shapeir.ShapeirError, match=r"context\.edit"):
        shapeir.save(twin, tmp_path / "m.onnx")
    with pytest.raises(shapeir.ShapeirError, match=r"context\.edit"):
        shapeir.PassManager().run(twin)


def test_a_graph_that_networkx_derives_has_no_operators():
    with pytest.raises(shapeir.ShapeirError, match="is not a model"):
        analysed().subgraph(["pool"]).operators()


def test_adding_what_exists_sets_attributes():
    graph = analysed()
    graph.add_node("relu", cost=1)
    graph.add_nodes_from([("pool", {"cost": 2})])
    graph.add_edge("relu", "pool", 0, weight=5)
    assert nx.get_node_attributes(graph, "cost") == {"relu": 1, "pool": 2}
    assert nx.shortest_path_length(graph, "input:x", "pool", "weight") == 6


@pytest.mark.parametrize(
    "derive",
    [
        lambda graph: graph.reverse(),
        lambda graph: graph.reverse(copy=False),
        lambda graph: graph.to_undirected(),
        lambda graph: graph.to_directed(),
        lambda graph: graph.subgraph(["pool", "last"]),
        lambda graph: graph.subgraph(["pool", "last"]).copy(),
        lambda graph: graph.edge_subgraph([("pool", "last", 1)]),
        lambda graph: nx.relabel_nodes(graph, str.upper),
        lambda graph: nx.contracted_nodes(graph, "relu", "pool"),
        lambda graph: nx.compose(graph, graph),
        lambda graph: nx.ego_graph(graph, "pool"),
        nx.transitive_closure,
        nx.MultiDiGraph,
    ],
)
def test_networkx_gives_what_it_gives_for_a_plain_graph(derive):
    graph, plain = analysed(), nx.MultiDiGraph()
    plain.add_nodes_from(graph.nodes(data=True))
    plain.add_edges_from(graph.edges(keys=True, data=True))
    found, expected = derive(graph), derive(plain)
    assert len(found) == len(expected)
    assert contents(found) == contents(expected)
    assert contents(COPIES["pickle"](found)) == contents(found)


def test_a_pickle_reads_large_weights_from_the_file(tmp_path):
    model, weights = onnx.parser.parse_model(TEXT), np.arange(5000, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, path := tmp_path / "m.onnx")
    data = pickle.dumps(shapeir.load(path))
    assert len(data) < weights.nbytes
    np.testing.assert_array_equal(pickle.loads(data).constant("weights"), weights)
    path.unlink()
    with pytest.raises(shapeir.ShapeirError, match="weights are in"):
        shapeir.save(pickle.loads(data), tmp_path / "out.onnx")


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"dim": {"w": 1}}, {"layout": "N16CX"}, {"dim": "n=1..4", "passes": "cost"}]
)
def test_a_report_pickles(tmp_path, options, as_file):
    (file := tmp_path / "mine.py").write_text(
        "from shapeir.plugin import rule\n@rule('Same', domain='mine')\ndef same(op, x): return x"
    )
    model = onnx.parser.parse_model(TEXT.replace("Relu", "mine.Same"))
    report = shapeir.check(model, plugin=[file if as_file else same, use_tanh], **options)
    twin = COPIES["pickle"](COPIES["pickle"](report))
    assert (twin.ok, twin.findings) == (report.ok, report.findings)
    assert contents(twin.graph) == contents(report.graph)
    assert (twin.contract.lines, twin.coverage) == (report.contract.lines, report.coverage)
    assert twin.contract.accepts({"x": [1, 3, 8, 3]})
    assert not twin.contract.accepts({"x": [1, 3, 8, 1]})
    assert contents(twin.graph) == contents(report.graph)
