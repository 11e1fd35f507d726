import pytest

import shapeir
from shapeir import PassManager, ShapeirError
from shapeir.analysis.contract import Contract
from shapeir.pipeline import Pipeline, Registry
from shapeir.plugin import as_pass, divisible, eq, ge, le, rule
from shapeir.session.spellings import parse_sizes
from shapeir_passes import Cost, LayoutPadding, ShapeInference
from tests.notation import model

RELUS = "g (float[N,3] x) => (float[?,3] y) { [a] t = Relu(x) [b] y = Relu(t) }"
GROUPS = "g (float[K] x, float[M] z) => (float[?,8] y) <int64[2] s = {-1, 8}> { y = Reshape(x, s) }"


@pytest.fixture
def graph():
    return shapeir.load(model(RELUS))


def operators(analyses):
    return [node.key for node in analyses.graph.operators()]


def removal(preserves=()):
    @as_pass(preserves=preserves)
    def remove(context):
        context.analyses.get(operators)
        context.edit.remove(context.graph.node("a"))

    return remove


def test_passes_and_the_report_share_one_result():
    @as_pass
    def reader(context):
        return context.contract, context.analyses.get(operators)

    report = shapeir.check(model(RELUS), plugin=reader)
    contract, keys = report.passes.result("reader")
    assert contract is report.contract is report.passes.result("input-contract")
    assert keys is report.passes.analyses.get(operators)


def test_an_analysis_that_nobody_asks_for_does_not_run(graph, monkeypatch):
    monkeypatch.setattr(Contract, "__init__", lambda *_, **__: pytest.fail("it was made"))
    assert "shape-inference" in PassManager(["shape-inference"]).run(graph).valid


def test_an_edit_drops_the_results(graph):
    state = PassManager().run(graph)
    inference, contract = state.analyses.inference, state.analyses.contract
    PassManager([removal(), "input-contract"]).run(graph)
    assert state.analyses.get(operators) == ["b"]
    assert state.analyses.inference is not inference
    assert state.analyses.contract is not contract


def test_an_edit_keeps_only_what_it_preserves(graph):
    state = PassManager().run(graph)
    inference = state.analyses.inference
    PassManager([removal("shape-inference")]).run(graph)
    assert state.analyses.inference is inference
    assert state.analyses.get(operators) == ["b"]


def test_other_sizes_drop_the_results(graph):
    assert PassManager().run(graph).analyses.contract.accepts({"x": [5, 3]})
    state = PassManager([ShapeInference(parse_sizes((), {"N": 2}, ()))]).run(graph)
    assert not state.analyses.contract.accepts({"x": [5, 3]})


def test_other_rules_drop_the_results(graph):
    @rule("Relu", overrides=True)
    def even(op, x):
        op.require(divisible(x[0], 2), "an even batch")
        return x

    assert PassManager().run(graph).analyses.contract.accepts({"x": [5, 3]})
    assert not PassManager(plugins=even).run(graph).analyses.contract.accepts({"x": [5, 3]})


def test_costs_are_cached_for_each_layout(graph):
    def costs(layout):
        return PassManager([LayoutPadding(layout), Cost]).run(graph).result(Cost)

    plain, padded = costs(None), costs("N16CX")
    assert plain.peak_activation_bytes != padded.peak_activation_bytes
    assert costs(None) is plain


def test_a_plan_is_cached_for_each_layout(graph):
    def plan(layout):
        return PassManager([LayoutPadding(layout)]).run(graph).result(LayoutPadding)

    blocked = plan("N16CX")
    assert plan("N8CX") is not blocked
    assert plan("N16CX") is blocked
    assert graph.shape("y").padded_dims[1] == 16


def test_the_core_has_no_pass_of_its_own():
    assert Pipeline(Registry([])).passes == []


def answer(question, **options):
    @as_pass
    def ask(context):
        return context.holds(question(context.shape("x")[0], context.shape("z")[0]))

    return shapeir.check(model(GROUPS), plugin=ask, **options).passes.result("ask")


@pytest.mark.parametrize(
    ("question", "dim", "expected"),
    [
        (lambda k, m: divisible(k, 8), {}, True),
        (lambda k, m: divisible(k, 4), {}, True),
        (lambda k, m: ge(k, 8), {}, True),
        (lambda k, m: divisible(k, 16), {}, None),
        (lambda k, m: divisible(k + 1, 2), {}, False),
        (lambda k, m: eq(k, 12), {}, False),
        (lambda k, m: divisible(m, 8), {}, None),
        (lambda k, m: divisible(m, 8), {"M": (8, 64, 8)}, True),
        (lambda k, m: divisible(m, 8), {"M": (1, 7)}, False),
        (lambda k, m: divisible(m, 8), {"M": 12}, False),
        (lambda k, m: le(m, k), {"M": (1, 8)}, True),
    ],
)
def test_a_condition_is_judged_at_every_size_that_works(question, dim, expected):
    assert answer(question, dim=dim) is expected


def test_a_dim_is_no_condition():
    with pytest.raises(ShapeirError, match="a condition is made by"):
        answer(lambda k, m: k)
