import pytest

from shapeir.inference import Trait, Use, Whole, rule
from shapeir.inference.axes import fit_axes
from tests.notation import check


def links(axes):
    return {(link.input, link.axis, link.to, link.use) for link in axes.links}


def axes_of(text, **options):
    report = check(text, **options)
    return report.inference.axes(report.graph.producers["y"])


def test_the_rest_lines_up_from_the_last_axis_and_serves_every_input():
    assert links(fit_axes("... -> ...", (2, 1, 0), (2,))) == {
        (0, 0, 0, Use.KEPT),
        (0, 1, 1, Use.KEPT),
        (1, 0, 1, Use.KEPT),
    }


def test_marks_say_how_an_axis_is_used():
    axes = fit_axes("n ~t v@1, #, - -> n t _", (3, 1, 2, 2), (3,))
    assert links(axes) == {(0, 0, 0, Use.KEPT), (0, 1, 1, Use.MIXED)}
    assert axes.input(0)[2].by == 1
    assert [axes.input(slot) for slot in (1, 2, 3)] == [Whole.SIZES, Whole.SHAPE, Whole.DATA]


def test_ranks_that_do_not_fit_give_no_map():
    assert fit_axes("n c -> c n", (3,), (2,)) is None


@pytest.mark.parametrize("notation", ["n c", "n c! -> n", "a... b... -> n"])
def test_a_misspelt_notation_is_refused_at_once(notation):
    with pytest.raises(ValueError, match="axes"):
        rule("Mine", axes=notation)


def test_a_view_keeps_only_the_axes_that_it_leaves_whole():
    text = "g (float[B,S,6] x) => (float[?,?,?,?] y) <int64[4] s = {0,0,2,3}> { y = Reshape(x, s) }"
    assert links(axes_of(text)) == {(0, 0, 0, Use.KEPT), (0, 1, 1, Use.KEPT)}


def test_an_override_keeps_the_axes_of_the_rule_that_it_replaces():
    @rule("Transpose", overrides=True)
    def mine(op, x):
        return x.with_dims(*x[::-1])

    axes = axes_of("g (float[B,S] x) => (float[?,?] y) { y = Transpose(x) }", plugin=mine)
    assert links(axes) == {(0, 0, 1, Use.KEPT), (0, 1, 0, Use.KEPT)}


def test_a_plugin_declares_traits_and_axes():
    @rule("Smooth", domain="local", traits=Trait.RANDOM, axes="n ~t -> n t")
    def smooth(op, x):
        return x

    report = check("g (float[B,S] x) => (float[?,?] y) { y = local.Smooth(x) }", plugin=smooth)
    node = report.graph.producers["y"]
    assert report.inference.traits(node) is Trait.RANDOM
    assert links(report.inference.axes(node)) == {(0, 0, 0, Use.KEPT), (0, 1, 1, Use.MIXED)}
