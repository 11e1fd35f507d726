import gc

import networkx as nx
import onnx
import pytest

import shapeir
from shapeir.collector import collection_paused
from shapeir.errors import UnreadableModelError
from shapeir.graph import Node
from tests.notation import codes, finding, model

BRANCHES = """
g (float[N,4] x, float[4] b, bool c) => (float[?,?] y) {
  [outer] s = Add(x, x)
  [choose] y = If(c) <
    then_branch = t () => (float[?,?] r) { [work] r = Add(s, b) },
    else_branch = e () => (float[?,?] r) { [work] r = Neg(s) }>
}
"""
CALLS = """
g (float[N,4] x) => (float[?,?] y) {
  [first] t = local.Twice(x)
  [second] y = local.Twice(t)
}
<domain: "local", opset_import: ["": 21]>
Twice (a) => (b) { [join] b = Concat<axis=1>(a, a) }
"""


def analysed(text):
    graph = shapeir.load(model(text))
    shapeir.PassManager().run(graph)
    return graph


def test_each_operator_input_initializer_and_output_is_a_node():
    graph = analysed("g (float[N,2] x) => (float[N,2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    assert isinstance(graph, nx.MultiDiGraph)
    assert {key: str(*shapes) for key, shapes in graph.nodes(data="shapes")} == {
        "input:x": "[N, 2]",
        "initializer:w": "[2]",
        "Add:y": "[N, 2]",
        "output:y": "[N, 2]",
    }


def test_edges_are_keyed_by_slot():
    edges = analysed(BRANCHES).in_edges("outer", keys=True, data="tensor")
    assert sorted(edges) == [("input:x", "outer", 0, "x"), ("input:x", "outer", 1, "x")]


def test_what_a_subgraph_captures_leads_into_its_owner():
    graph = analysed(BRANCHES)
    assert {"outer", "input:b", "input:c"} <= set(graph.predecessors("choose"))
    assert nx.ancestors(graph, "output:y") == set(graph) - {"output:y"}
    assert nx.is_directed_acyclic_graph(graph)


def test_networkx_can_copy_and_view_the_graph():
    graph = analysed(BRANCHES)
    assert set(graph.copy().edges) == set(graph.edges)
    assert [*graph.subgraph(["input:x", "outer"]).edges] == [*graph.in_edges("outer", keys=True)]


def test_a_name_that_two_bodies_share_takes_the_key_of_its_owner():
    assert {"work", "choose > work"} <= set(analysed(BRANCHES))


def test_each_call_of_a_function_has_its_own_nodes_and_shapes():
    graph = analysed(CALLS)
    assert str(*graph.nodes["first > join"]["shapes"]) == "[N, 8]"
    assert str(*graph.nodes["second > join"]["shapes"]) == "[N, 16]"


def test_an_omitted_output_has_no_shape():
    text = (
        'g (float[2,4] x, float[4] s) => (float[2,4] y) { [n] y, "", d = LayerNormalization(x, s) }'
    )
    assert [each and str(each) for each in analysed(text).nodes["n"]["shapes"]] == [
        "2x4",
        None,
        "2x1",
    ]


@pytest.mark.parametrize("dim", ["", "?", "None"])
def test_a_placeholder_is_a_new_dim_each_time(dim):
    proto = model("g (float[a,a] x) => (float[?,?] y) { y = Relu(x) }")
    for each in proto.graph.input[0].type.tensor_type.shape.dim:
        each.dim_param = dim
    assert str(shapeir.check(proto).graph.shape("y")) == "[x_dim0, x_dim1]"


def test_nodes_out_of_order_are_sorted():
    text = "g (float[N] x) => (float[?] y) {\n y = Concat<axis=0>(t, t)\n t = Relu(x) }"
    assert codes(text) == ["unsorted-nodes"]
    assert str(analysed(text).shape("y")) == "[2*N]"


def test_a_cycle_is_one_error_that_names_its_nodes():
    found = finding("""g (float[4] x) => (float[4] y) {
      [a] t = Add(x, v)
      [b] u = Relu(t)
      [c] v = Relu(u)
      y = MatMul(v, x) }""")
    assert (found.code, found.node, found.related) == ("cycle", "a", ("c", "b"))


def test_an_undefined_tensor_is_reported_once_and_nothing_follows_from_it():
    found = finding("""g (float[4] x) => (float[4] y) {
      [a] t = Add(x, gone)
      u = Add(t, gone)
      y = Relu(u) }""")
    assert (found.code, found.node) == ("undefined-tensor", "a")


def test_a_branch_cannot_read_its_sibling():
    assert "undefined-tensor" in codes("""g (float[4] x, bool c) => (float[4] y) {
      y = If(c) <then_branch = t () => (float[4] r) { r = Relu(x) },
                 else_branch = e () => (float[4] s) { s = Relu(r) }> }""")


def test_a_broken_initializer_that_nothing_reads_is_only_a_warning():
    text = "g (float[4] x) => (float[4] y) <float[4] w = {1, 2}> { y = Relu(x) }"
    assert (finding(text).code, finding(text).severity) == ("tensor-data", "warning")


def test_many_nodes_with_one_name_and_one_output_get_distinct_keys():
    proto = model("g (float[4] x) => (float[4] y) { y = Relu(x) }")
    proto.graph.node.extend([proto.graph.node[0]] * 40)
    assert len(shapeir.load(proto).operators()) == len(shapeir.load(proto)) - 2 == 41


def chain_of_functions(depth, calls):
    proto = model("g (float[4] x) => (float[4] y) { y = local.F0(x) }")
    for level in range(depth):
        name, domain = (f"F{level + 1}", "local") if level + 1 < depth else ("Relu", "")
        nodes = [
            onnx.helper.make_node(name, [f"t{i}"], [f"t{i + 1}"], domain=domain)
            for i in range(calls)
        ]
        function = onnx.helper.make_function(
            "local", f"F{level}", ["t0"], [f"t{calls}"], nodes, proto.opset_import
        )
        proto.functions.append(function)
    return proto


def test_functions_may_nest_up_to_the_limit():
    assert str(shapeir.check(chain_of_functions(100, 1)).graph.shape("y")) == "[4]"
    with pytest.raises(UnreadableModelError, match="nest deeper than the limit of 100"):
        shapeir.load(chain_of_functions(101, 1))


def test_functions_that_expand_without_measure_are_refused_before_they_do():
    with pytest.raises(UnreadableModelError, match="limit of 1,000,000 nodes"):
        shapeir.load(chain_of_functions(60, 2))


def test_an_input_of_too_high_a_rank_is_refused():
    with pytest.raises(UnreadableModelError, match="rank above the limit of 64"):
        shapeir.load(model(f"g (float[{','.join('1' * 65)}] x) => (float y) {{ y = Relu(x) }}"))


def test_the_attribute_and_the_node_always_have_the_same_shapes():
    graph = shapeir.load(model(BRANCHES))
    attributes = graph.nodes["outer"]
    shapeir.PassManager().run(graph)
    assert str(*attributes["shapes"]) == "[N, 4]"
    attributes["shapes"] = (shapeir.TensorShape([7]),)
    assert str(graph.shape("s")) == "[7]"


def test_an_analysed_graph_is_freed_without_the_garbage_collector():
    gc.collect()
    before = sum(isinstance(each, Node) for each in gc.get_objects())
    with collection_paused():
        shapeir.infer(model(CALLS))
        assert sum(isinstance(each, Node) for each in gc.get_objects()) == before
