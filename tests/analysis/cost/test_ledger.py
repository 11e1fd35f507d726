from itertools import accumulate

import numpy as np
import onnx
import pytest

from shapeir.dims import evaluate
from shapeir.dims.sets import IntegerSet
from shapeir.plugin import Sizes
from shapeir.plugin import costs as count_costs
from tests.notation import check
from tests.oracle import run
from tests.passes.layouts.networks import Network

SQUARE = "float[4,4] x"


def costs(source, **options):
    report = check(source, passes="cost", **options)
    assert report.ok, report.findings
    return report.passes.result("cost")


def effects(found):
    return {(each.total, each.effect) for each in found.caveats}


def levels(costs, padded=True):
    """Return the bytes that are alive at each node."""
    steps = (sum(size[padded] * sign for size, sign in changes) for changes in costs.timeline)
    return [*accumulate(steps)]


def test_a_tensor_lives_until_its_last_reader_and_an_output_to_the_end():
    found = costs("""g (float[N] x, float[99] unread) => (float[?] a, float[?] y) {
        a = Relu(x)  [wide] b = Concat<axis=0>(a, a, a)  c = ReduceSum(b)  y = Add(c, x) }""")
    assert [*map(str, levels(found))] == ["8*N", "20*N", "20*N + 4", "12*N + 4"]
    assert (str(found.peak_activation_bytes), found.peak_node.op_type) == ("20*N + 4", "ReduceSum")


def test_what_constants_alone_give_is_no_activation():
    found = costs("""g (float[4,4] x) => (float[4,4] y)
        <int64[2] s = {8, 4}, float[4] b = {1, 2, 3, 4}>
        { e = Expand(b, s) t = Transpose(e) m = MatMul(x, t) y = MatMul(m, e) }""")
    assert found.peak_activation_bytes == 64 + 128
    assert found.parameter_bytes == 16 + 16 + 128
    assert [each.parameter_bytes for each in found.nodes] == [160, 0]


def test_a_model_with_no_nodes_holds_its_input():
    assert costs(f"g ({SQUARE}) => ({SQUARE}) {{ }}").peak_activation_bytes == 64


def test_the_peak_includes_padding():
    found = costs("g (float[1,3,2,2] x) => (float[?,?,?,?] y) { y = Relu(x) }", layout="N16CX")
    assert (levels(found, padded=False), levels(found)) == ([96], [512])
    assert found.peak_activation_bytes == 512


def test_only_the_formulas_that_can_win_are_kept():
    layers = "".join(f"s{n} = MatMul(x{n}, t) x{n + 1} = MatMul(s{n}, x{n})\n" for n in range(50))
    found = costs(f"""g (float[S,8] x0, float[8,64] w) => (float[?,?] y)
        {{ t = Transpose(x0) {layers} y = MatMul(x50, w) }}""")
    assert len(found.peaks) == 2
    for size in (1, 30, 500):
        at = [evaluate(each, {"S": size}) for each in levels(found)]
        assert evaluate(found.peak_activation_bytes, {"S": size}) == max(at)


@pytest.mark.parametrize(
    ("count", "ending", "is_exact"),
    [(600, "Concat<axis=0>", True), (600, "", False), (40, "", False)],
)
def test_very_many_dims_give_a_bound_that_is_never_too_small(count, ending, is_exact):
    inputs = ", ".join(f"float[n{n}] x{n}" for n in range(count))
    outputs = ", ".join(f"float[?] y{n}" for n in range(count))
    body = "".join(f"y{n} = Relu(x{n})\n" for n in range(count))
    body += f"z = {ending}({outputs.replace('float[?] ', '')})" if ending else ""
    found = costs(f"g ({inputs}) => ({outputs}) {{ {body} }}")
    sizes = {f"n{n}": 1 + 1000 * (n == count - 1) for n in range(count)}
    least = 4 * (count + 1000) + 4 * (count + 1000 if ending else 1001)
    assert least <= evaluate(found.peak_activation_bytes, sizes) <= 8 * (count + 1000)
    assert effects(found) == (set() if is_exact else {("peak_activation_bytes", "at most")})


@pytest.mark.parametrize("seed", range(12))
def test_the_peak_agrees_with_the_tensors_of_a_run(seed):
    model = Network(seed).model()
    found, graph, sizes = costs(model), model.graph, {"N": 2, "H": 12, "W": 20}
    dims = [sizes.get(d.dim_param, d.dim_value) for d in graph.input[0].type.tensor_type.shape.dim]
    ends, x = {each.name for each in graph.output}, np.ones(dims, np.float32)
    inner = (node.output[0] for node in graph.node if node.output[0] not in ends)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    arrays, made, levels = {"x": x, **run(model, {"x": x})}, {"x"}, []
    for index, node in enumerate(graph.node):
        made.update(node.output)
        needed = ends.union(node.output, *(later.input for later in graph.node[index:]))
        levels.append(sum(arrays[name].nbytes for name in made & needed))
    assert evaluate(found.peak_activation_bytes, sizes) == max(levels)


def test_each_call_of_a_function_counts_with_what_it_holds_inside():
    found = costs(f"""g ({SQUARE}) => (float[4,4] y) {{ a = local.F(x) y = local.F(a) }}
        <domain: "local", opset_import: ["": 21]>
        F (p) => (q) {{ m = MatMul(p, p) q = Add(m, p) }}""")
    assert (found.macs, found.peak_activation_bytes, found.caveats) == (128, 192, [])


def looping(limit, goes_on):
    return costs(f"""g ({SQUARE}, float[N] n, bool go) => (float[4,4] y) <int64 ten = {{10}}> {{
        count = Size(n)
        y = Loop({limit}, "", x) <body = b (int64 i, bool c, float[4,4] p) => (bool d, float[4,4] q)
            {{ d = Identity({goes_on}) m = MatMul(p, x) q = Relu(m) }}> }}""")


@pytest.mark.parametrize(
    ("limit", "goes_on", "macs", "effect"),
    [
        ("ten", "c", "640", None),
        ("count", "c", "64*N", None),
        ("ten", "go", "640", "at most"),
        ('""', "go", "64", "at least"),
    ],
)
def test_a_loop_counts_each_trip(limit, goes_on, macs, effect):
    found = looping(limit, goes_on)
    assert str(found.macs) == macs
    assert effects(found) == ({("macs", effect)} if effect else set())
    assert evaluate(found.peak_activation_bytes, {"N": 1}) >= 4 * 64


def test_a_scan_counts_each_row():
    found = costs("""g (float[T,4] x, float[4,4] w) => (float[?,?] y) {
        y = Scan<num_scan_inputs=1,
            body = b (float[4] r) => (float[4] q) { q = MatMul(r, w) }>(x) }""")
    assert (str(found.macs), found.caveats) == ("16*T", [])


def branching(test, **options):
    text = f"""g ({SQUARE}, float[N] n, bool flag) => (float[4,4] y) <int64 two = {{2}}> {{
        count = Size(n)  many = Greater(count, two)
        y = If({test}) <then_branch = t () => (float[4,4] p) {{ p = MatMul(x, x) }},
            else_branch = e () => (float[4,4] q) {{ m = MatMul(x, x) q = MatMul(m, x) }}> }}"""
    return costs(text, **options)


def test_an_if_counts_the_branch_that_runs():
    assert [evaluate(branching("many").macs, {"N": size}) for size in (2, 3)] == [128, 64]
    assert branching("flag", value="flag=true").macs == 64


def test_an_if_that_data_decides_counts_its_costlier_branch():
    found = branching("flag")
    assert found.macs == sum(each.macs for each in found.nodes) == 128
    assert ("macs", "at most") in effects(found)


@pytest.mark.parametrize(
    ("node", "effect"),
    [("NonZero(x)", "open"), ("local.Mystery(x)", "at least"), ("Cast<to=8>(x)", "at least")],
)
def test_a_peak_that_rests_on_an_unknown_size_says_so(node, effect):
    assert ("peak_activation_bytes", effect) in effects(
        costs(f"g ({SQUARE}) => () {{ y = {node} }}")
    )


def test_a_sequence_takes_the_bytes_of_its_items():
    found = costs(f"g ({SQUARE}, float[2] z) => () {{ s = SequenceConstruct(x, x, x) }}")
    assert (found.peak_activation_bytes, found.caveats) == (4 * 64, [])


def test_a_plain_check_does_not_count():
    assert "cost" not in check(f"g ({SQUARE}) => () {{ y = Relu(x) }}").passes.ran


def tiled_unless(test):
    """The else branch holds 1,000 copies of the input."""
    return f"""g (float[N] x) => (float[N] y) <int64 ten = {{10}}, int64[1] many = {{1000}}> {{
        count = Size(x)  test = {test}(count, ten)
        y = If(test) <then_branch = t () => (float[N] p) {{ p = Neg(x) }},
            else_branch = e () => (float[N] q) {{
                wide = Tile(x, many) top = ReduceMax(wide) q = Add(x, top) }}> }}"""


@pytest.mark.parametrize("test", ["Greater", "Less", "Equal"])
def test_the_peak_counts_only_the_branch_that_a_dim_selects(test):
    found = costs(tiled_unless(test))
    assert not found.caveats
    for size in (1, 9, 10, 11, 500):
        pinned = costs(tiled_unless(test), dim={"N": size}).peak_activation_bytes
        assert evaluate(found.peak_activation_bytes, {"N": size}) == pinned


def test_the_largest_size_may_lie_beyond_a_costly_branch():
    report = check(tiled_unless("Greater"))
    fixed = report.cost.parameter_bytes + 1
    assert report.cost.largest("N", fixed + 8 * 100) == 100


def test_a_budget_follows_the_branch():
    assert check(tiled_unless("Greater"), dim="N=1..1000", budget=50_000).ok
    assert not check(tiled_unless("Greater"), dim="N=1..1000", budget=30_000).ok


def test_costs_at_other_sizes_leave_the_graph_as_it_is():
    report = check("g (float[N,4] x, float[4,4] w) => (float[N,4] y) { y = MatMul(x, w) }")
    pinned = report.passes.analyses.at(Sizes(dims={"N": IntegerSet(3, 3)})).get(count_costs)
    assert (pinned.macs, pinned.peak_activation_bytes) == (48, 4 * (12 + 16 + 12))
    assert str(report.graph.shape("y")[0]) == "N"
