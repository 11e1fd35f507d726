import pytest

from tests.notation import check

BRANCH = """g (float[n] x, float[n] w, bool flag) => (float[n] y) {
    chosen = If(flag) <then_branch = a () => (float[n] t) { t = Relu(x) },
                       else_branch = b () => (float[n] e) { e = Neg(w) }>
    y = Abs(chosen)
}"""
LOOP = """g (float[2] x, int64 n) => (float[2] y, float[?,2] all) <bool go = {1}> {
    last, all = Loop(n, go, x) <body = b (int64 i, bool c, float[2] s)
            => (bool on, float[2] next, float[2] row) {
        on = Identity(c)  next = Relu(s)  row = Neg(s)
    }>
    y = Abs(last)
}"""
SCAN = """g (float[b,t,3] x, float[b,3] start) => (float[b,3] y, float[b,3,t] all) {
    y, all = Scan <num_scan_inputs = 1, scan_input_axes = [-2], scan_output_axes = [-1],
        body = b (float[b,3] s, float[b,3] row) => (float[b,3] next, float[b,3] out) {
            next = Add(s, row)  out = Neg(next)
        }> (start, x)
}"""


def control_of(text, op_type, **options):
    report = check(text, **options)
    return report.inference.control, report.graph.operators(op_type)[0]


def readers(flow, tensor):
    return {use.node.op_type for use in flow.uses(tensor)}


@pytest.mark.parametrize(("value", "sources"), [({}, ["t", "e"]), ({"flag": False}, ["e"])])
def test_sources_are_those_of_the_branches_that_run(value, sources):
    flow, node = control_of(BRANCH, "If", value=value)
    assert flow.sources("chosen") == sources
    assert len(flow.bodies(node)) == len(sources)
    assert readers(flow, "x") == ({"Relu"} if "t" in sources else set())


def test_a_node_with_bodies_uses_only_its_deciders():
    flow, _ = control_of(BRANCH, "If")
    assert (readers(flow, "flag"), readers(flow, "t")) == ({"If"}, {"Abs"})


def test_a_carried_value_is_its_start_or_a_result():
    flow, node = control_of(LOOP, "Loop")
    assert {*flow.sources("s")} == {*flow.sources("last")} == {"x", "next"}
    assert readers(flow, "x") == readers(flow, "next") == {"Relu", "Neg", "Abs"}
    control = flow.of(node)
    assert (control.deciders, control.counter, control.limit) == (["n", "go", "on"], "i", "n")


def test_a_scan_says_which_axes_it_takes_and_adds():
    flow, node = control_of(SCAN, "Scan")
    (entry,), (exit_,) = flow.into("row"), flow.into("all")
    assert [*map(entry.axis_in_target, range(3))] == [0, None, 1]
    assert [*map(exit_.axis_in_source, range(3))] == [0, 1, None]
    assert str(flow.of(node).trips.number) == "t"


def test_a_function_is_seen_through():
    text = """g (float[n] x) => (float[n] y) { r = local.f(x)  y = Abs(r) }
        <domain: "local", opset_import: ["": 21]> f (a) => (b) { b = Relu(a) }"""
    flow, call = control_of(text, "f")
    assert flow.sources("r") == call.bodies[""].outputs
    assert (readers(flow, "x"), readers(flow, *flow.sources("r"))) == ({"Relu"}, {"Abs"})
