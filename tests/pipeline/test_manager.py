from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import pytest

import shapeir
from shapeir import Pass, PassManager, ShapeirError
from shapeir.errors import OptionError, PluginError
from shapeir.plugin import Code, as_pass
from shapeir_passes import DefaultOrder, ShapeInference
from tests import command
from tests.notation import check, model

FIVE = [
    "permutation-validity",
    "shape-inference",
    "default-order",
    "broadcast-inference",
    "layout-padding",
]
RELU = "g (float[N,3] x) => (float[N,3] y) { [relu] y = Relu(x) }"
NOTE = Code("note", "Something.", "warning")


def run(*passes, text=RELU):
    return PassManager(passes or None).run(shapeir.load(model(text)))


def calls(state):
    return {name: timing.calls for name, timing in state.timings.items()}


def test_the_five_passes_run_in_order():
    state = run()
    assert [name for name in state.timings if name in FIVE] == FIVE
    assert state.ran.all_set(*FIVE)
    assert state.ran == state.valid


def test_what_is_still_valid_is_skipped_and_the_masks_stay_with_the_graph():
    graph, other = shapeir.load(model(RELU)), shapeir.load(model(RELU))
    manager = PassManager()
    manager.run(graph)
    assert set(calls(PassManager().run(graph)).values()) == {1}
    assert graph.graph["passes"] is not manager.run(other)
    assert str(other.nodes["relu"]["shapes"][0]) == "[N, 3]"


def test_other_options_rerun_a_pass_and_what_rests_on_it():
    @as_pass
    def first(context, size=1):
        return size

    @as_pass(requires=first)
    def second(context):
        return 2 * context.result(first)

    graph = shapeir.load(model(RELU))
    assert PassManager([first(), second]).run(graph).result(second) == 2
    state = PassManager([first(size=4), second]).run(graph)
    assert state.result(second) == 8
    assert calls(state)["shape-inference"] == 1


@pytest.mark.parametrize(
    "spelling", ["default-order", DefaultOrder, [DefaultOrder, "shape-inference"], DefaultOrder()]
)
def test_requirements_may_be_names_or_classes(spelling):
    class Late(Pass):
        requires = spelling

        def run(self, context):
            pass

    assert [each.name for each in PassManager([Late]).passes] == [*FIVE[:3], "late"]


@pytest.mark.parametrize("decorate", [lambda cls: cls, dataclass, dataclass(frozen=True)])
def test_a_class_has_options_with_any_decorator_or_none(decorate):
    @decorate
    class MaxRank(Pass):
        limit: int = 4

        def run(self, context):
            return self.limit

    assert run(MaxRank(limit=2)).result("max-rank") == 2
    assert (
        check(RELU, plugin=MaxRank, options={"max-rank": {"limit": 3}}).passes.result(MaxRank) == 3
    )


def test_a_cycle_is_named():
    a = as_pass(name="a", requires="b")(lambda context: None)
    b = as_pass(name="b", requires="a")(lambda context: None)
    with pytest.raises(PluginError, match="cycle: a requires b requires a"):
        PassManager([a, b])


def test_a_cycle_of_results_is_named():
    a = as_pass(name="a")(lambda context: context.result("b"))
    b = as_pass(name="b")(lambda context: context.result("a"))
    with pytest.raises(PluginError, match="cycle: a requires b requires a"):
        run(a, b)


@pytest.mark.parametrize("relation", ["requires", "preserves"])
def test_an_unknown_name_gets_a_suggestion(relation):
    late = as_pass(name="late", **{relation: "shape-inferense"})(lambda context: None)
    with pytest.raises(OptionError, match=f"late {relation} .* did you mean 'shape-inference'"):
        PassManager([late])


def test_a_failed_pass_sets_neither_flag():
    graph = shapeir.load(model(RELU))
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        PassManager([as_pass(name="bad")(lambda context: 1 / 0)]).run(graph)
    state = graph.graph["passes"]
    assert (state.ran | state.valid).all_clear("bad")
    assert "shape-inference" in state.valid


def test_a_pass_reads_shapes_values_the_contract_and_networkx():
    @as_pass
    def look(context):
        return (
            context.shape("y").dims,
            context.value("s").elements,
            context.contract.accepts({"x": [3]}),
            nx.ancestors(context.graph, "reshape"),
            context.result(ShapeInference) is context.inference,
        )

    text = "g (float[N] x) => (float[?,?] y) <int64[2] s = {2, -1}> { [reshape] y = Reshape(x, s) }"
    dims, *rest = run(look, text=text).result(look)
    assert [*map(str, dims)] == ["2", "N//2"]
    assert rest == [(2, -1), False, {"input:x", "initializer:s"}, True]


def test_findings_may_be_yielded_or_returned():
    @as_pass
    def yields(context):
        yield NOTE.at("relu", "yielded")

    @as_pass
    def returns(context):
        return [NOTE.at(None, "returned")]

    assert [each.message for each in run(yields, returns).findings] == ["yielded", "returned"]


def test_naming_a_pass_that_is_off_adds_it_to_the_others():
    report = check(RELU, passes="remove-transposes")
    assert report.passes.ran == check(RELU).passes.ran.set("remove-transposes")
    assert not report.findings


def test_naming_a_default_pass_narrows_the_check_and_says_so():
    report = check(RELU, passes=["default-order"])
    assert [*report.passes.timings] == FIVE[:3]
    (finding,) = report.findings
    assert finding.code == "pass-not-run"
    assert "input-contract" in finding.message
    assert not check(RELU, passes=["default-order"], strict=True).ok


def test_narrowing_keeps_the_passes_that_other_flags_ask_for():
    report = check(RELU, passes="default-order", dim="N=1..8", target="onnxruntime==1.32")
    assert report.passes.ran.all_set("input-contract", "target-support")


def test_a_skipped_pass_is_silent_but_those_that_require_it_are_not():
    assert not check(RELU, skip="unused-inputs,declared-types").findings
    report = check(RELU, skip="default-order")
    assert report.passes.ran.all_clear("default-order", "layout-padding")
    message = "layout-padding did not run: it requires default-order, which is skipped"
    assert message in [each.message for each in report.findings]


def test_a_pass_that_asks_for_a_skipped_result_is_not_taken_as_run():
    peek = as_pass(name="peek")(lambda context: context.result("input-contract"))
    report = check(RELU, plugin=peek, skip="input-contract")
    assert "peek" not in report.passes.ran
    assert [each.code for each in report.findings] == ["pass-not-run"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"skip": "shape-inference"}, "every command needs"),
        ({"skip": "permutation-validity"}, "shape-inference requires it"),
        ({"skip": "default-order", "passes": "remove-transposes"}, "remove-transposes requires"),
        ({"skip": "default-order", "passes": "default-order"}, "asked for too"),
        ({"skip": "default_order"}, "did you mean 'default-order'"),
        ({"passes": "default_order"}, "did you mean 'default-order'"),
        ({"options": {"default_order": {}}}, "did you mean 'default-order'"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(options, reason):
    with pytest.raises(ShapeirError, match=reason):
        check(RELU, **options)


@as_pass
def tuned(context, limit: int, ratio: float = 0.5, banned=("Erf",), dry_run=False):
    return limit, ratio, banned, dry_run


def test_options_are_converted_from_what_a_config_can_hold():
    settings = {"limit": 3, "ratio": 1, "banned": ["Exp"], "dry-run": True}
    report = check(RELU, plugin=tuned, options={"tuned": settings})
    assert report.passes.result(tuned) == (3, 1.0, ("Exp",), True)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "needs a value for 'limit'"),
        ({"limt": 3}, "no option 'limt': did you mean 'limit'"),
        ({"limit": "3"}, "cannot be '3': expected 'int'"),
        ({"limit": True}, "expected 'int', got 'bool'"),
        ({"limit": 3, "dry_run": "no"}, "expected 'bool'"),
        (3, "must be a table"),
    ],
)
def test_a_wrong_option_is_refused(settings, reason):
    with pytest.raises(OptionError, match=reason):
        check(RELU, plugin=tuned, options={"tuned": settings})


def test_a_pass_needs_its_options_only_if_it_runs():
    assert check(RELU, plugin=tuned, skip="tuned").ok
    with pytest.raises(OptionError, match="needs a value for 'limit'"):
        check(RELU, plugin=tuned)


def test_the_listing_shows_order_requirements_and_origin():
    plugin = str(Path(__file__).parents[2] / "docs" / "examples" / "house_rule.py")
    result = command.shapeir(
        "passes", "--plugin", plugin, "--skip", "default-order", "--format=json"
    )
    listing = {each["name"]: each for each in result.json["passes"]}
    assert [*listing][:2] == FIVE[:2]
    assert listing["max-rank"]["origin"] == plugin
    assert listing["max-rank"]["requires"] == ["shape-inference"]
    assert listing["max-rank"]["options"] == ["limit"]
    assert not any(listing[name]["runs"] for name in ("layout-padding", "remove-transposes"))
    assert "Keeps every tensor within a rank." in command.shapeir("passes", "--plugin", plugin).out
