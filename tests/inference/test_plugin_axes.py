"""A plugin's operator that declares its axes is followed as a built-in one is."""

from types import ModuleType

from shapeir.commands.verify.feeds import Feeder, indexes_by_data
from shapeir.plugin import Axis, AxisMap, Trait, Use, rule
from tests.notation import check


@rule("Swap", domain="house", traits=Trait.COPIES, axes="n a b -> n b a")
def swap(op, x):
    return x.with_dims(x[0], x[2], x[1])


@rule("Lookup", domain="house", axes="n, _ v@0 -> n _")
def lookup(op, ids, table):
    return table.with_dims(ids[0], table[0])


@rule("Filter", domain="house", traits=Trait.CHANNELS_LAST, axes="n ~h ~w c -> n ~h ~w c")
def image_filter(op, x):
    return x


@rule("Squash", domain="house", traits=Trait.ELEMENTWISE)
def squash(op, x):
    return x


def append_axes(op, old, new):
    parts = [[Axis("t", Use.SHIFTED, start), Axis("d")] for start in (0, old[0])]
    return AxisMap(parts, [[Axis("t"), Axis("d")]])


@rule("Append", domain="house", traits=Trait.COPIES, axes=append_axes)
def append(op, old, new):
    return old.with_dims(old[0] + new[0], old[1])


def checked(text, **options):
    plugin = ModuleType("house")
    vars(plugin).update(a=swap, b=lookup, c=image_filter, d=squash, e=append)
    header = '<ir_version: 10, opset_import: ["" : 21, "house" : 1]>'
    return check(header + text, plugin=[plugin], **options)


def test_a_cause_is_traced_along_the_declared_axis():
    report = checked("""g (float[3,4,4] b, float[5] c) => (float[?,?,?] y) {
        [swap] s = house.Swap(b)  y = Add(s, c) }""")
    error = report.findings[0]
    trail = report.inference.diagnosis.trails(report.inference.errors[0])[0]
    assert [(step.tensor, step.axis) for step in trail.steps] == [("s", 2), ("b", 1)]
    assert "the 4 comes from swap" in error.cause


def test_a_kv_cache_that_a_plugin_unpacks_and_extends_may_be_empty():
    report = checked("""g (float[1,4,past] cache, float[width,4] x) => (float[?,?] y)
        <int64[1] first = {0}> {
        s = house.Swap(cache)  old = Squeeze(s, first)  new = Relu(x)
        y = house.Append(old, new) }""")
    lows = {name: dim.bounds[0] for name, dim in report.inference.dims.items()}
    assert lows == {"past": 0, "width": 1}


def test_indices_stay_inside_the_declared_axis_of_a_table():
    inference = checked(
        "g (int64[n] ids, float[9,3] table) => (float[?,?] y) { y = house.Lookup(ids, table) }"
    ).inference
    assert {*Feeder(inference).feeds({"n": 64}, {})["ids"]} == {0, 1, 2}
    assert indexes_by_data(inference, inference.graph.producers["y"])


def test_channels_are_padded_where_a_plugin_says_that_they_are():
    graph = checked(
        """g (float[1,5,5,3] x) => (float[?,?,?] y) <int64[3] s = {1, 25, 3}> {
        f = house.Filter(x)  r = Reshape(f, s)  y = house.Swap(r) }""",
        layout="N8CX",
    ).graph
    assert [graph.shape(name).padded_dims for name in "xy"] == [(1, 5, 5, 8), (1, 8, 25)]


def test_transposes_cancel_across_an_elementwise_operator():
    report = checked("""g (float[2,3] x) => (float[2,3] y) {
        t = Transpose(x)  s = house.Squash(t)  y = Transpose(s) }""")
    assert [finding.code for finding in report.findings] == ["cancelling-transposes"]
