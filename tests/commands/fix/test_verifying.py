"""Copies that are wrong in ways that only well chosen inputs show."""

import numpy as np
import pytest

import shapeir
from shapeir.commands.fix.changes import Change, RepairError
from shapeir.commands.fix.dynamic import BatchRepair, Length
from shapeir.commands.fix.verifying import Comparer
from shapeir.commands.verify.tolerance import Tolerance
from shapeir.files import read_model
from shapeir.session.options import Options
from tests.notation import check, model

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] flat = {-1}, int64[1] six = {6},
    int64[1] far = {300000}, int64 first = {0}, int64[2] wide = {1, -1}, float half = {0.5},
    bool on = {1}, float[3] table = {1, 2, 3}>"""


def file(inputs, nodes, outputs="y"):
    proto = model(f"g ({inputs}) => (float y) {CONSTANTS} {{ {nodes} }}")
    del proto.graph.output[:]
    for name in outputs.split():
        proto.graph.output.add(name=name).type.tensor_type.elem_type = 1
    return read_model(proto)


def comparer(original):
    rules = check("g (float x) => (float y) { y = Neg(x) }").inference.rules
    return Comparer(original, original, rules, Tolerance())


def outputs(original, copy, **options):
    return comparer(original).outputs(copy, Options(**options).sizes(), None)


def rows(original, copy, batched="x", step=1, is_chosen=False, undecided=None):
    axes = tuple((name, 0) for name in batched.split())
    batch = BatchRepair((Change("dynamic-batch", None, ""),), axes, "batch", step, undecided)
    return comparer(original).rows(copy, batch, Options().sizes(), is_chosen)


def branch(test):
    return f"""{test}  y = If(c) <then_branch = t () => (float[?] a) {{ a = ReduceSum(x) }},
        else_branch = e () => (float[?] b) {{ b = Neg(x) }}>"""


SQUARE = "s = Shape(x)  n = Cast<to={}>(s)  q = Mul(n, n)  y = Cast<to=1>(q)"
LENGTH = "s = Shape({})  y = Cast<to=1>(s)"
SCATTER = "z = Sub(table, table)  y = ScatterElements{}(z, i, x)"
FOLDS = {
    "n=0": ("float[n] x", branch("s = Shape(x)  c = Equal(s, zero)"), "y = Neg(x)"),
    "n=6": ("float[n] x", branch("s = Shape(x)  c = Equal(s, six)"), "y = Neg(x)"),
    "n=300001": ("float[n] x", branch("s = Shape(x)  c = Greater(s, far)"), "y = Neg(x)"),
    "n=46341": ("float[n] x", SQUARE.format(6), SQUARE.format(7)),
    "x:0=1": ("float[n] x, float[n] z", LENGTH.format("z"), LENGTH.format("x")),
    "negative indices": ("int64[n] i", "y = Gather(table, i)", "j = Abs(i)  y = Gather(table, j)"),
    "output 'y'": ("float[2] x, int64[2] i", SCATTER.format('<reduction="add">'),
                   SCATTER.format("")),
    "with zeros": ("float[n] x", "s = Sign(x)  y = Abs(s)", "y = Div(x, x)"),
    "a default": ("float[n] x, float half", "y = Mul(x, half)",
                  "c = Constant<value_float=0.5>()  y = Mul(x, c)"),
    "masks": ("bool[2,3] m", "c = Cast<to=1>(m)  y = ReduceMax(c, one)",
              "c = Cast<to=1>(m)  y = Gather<axis=1>(c, zero)"),
}  # fmt: skip


@pytest.mark.parametrize("seen", FOLDS)
def test_a_wrong_fold_is_refused_and_a_right_one_is_not(seen):
    inputs, right, wrong = FOLDS[seen]
    original = file(inputs, right)
    with pytest.raises(RepairError, match=f"differs from the original.*{seen}"):
        outputs(original, file(inputs, wrong))
    assert "agrees with the original" in outputs(original, original)


@pytest.mark.parametrize("dim", ["n=1..6", "n=3"])
def test_given_sizes_do_not_narrow_what_is_tried(dim):
    original = file("float[n] x", branch("s = Shape(x)  c = Greater(s, six)"))
    with pytest.raises(RepairError, match="differs"):
        outputs(original, file("float[n] x", "y = Neg(x)"), dim=(dim,))
    assert "up to n" not in outputs(original, file("float[3] x", "y = Neg(x)"), dim=(dim,))


def test_a_folded_value_is_right_only_if_its_input_is_gone():
    inputs = "float[n] x, int64[1] k"
    original = file(inputs, branch("c = Equal(k, six)"))
    with pytest.raises(RepairError, match="differs"):
        outputs(original, file(inputs, "y = Neg(x)"), value=("k=2",))
    assert "agrees" in outputs(original, file("float[n] x", "y = Neg(x)"), value=("k=2",))


def test_a_copy_may_refuse_only_unusual_sizes():
    original = file("float[n] x", "y = Neg(x)")
    needs_one = "top = Gather(x, zero)  none = Sub(top, top)  y = Sub(none, x)"
    assert "only the result refuses some empty" in outputs(original, file("float[n] x", needs_one))
    with pytest.raises(RepairError, match="the result fails at n=2"):
        outputs(original, file("float[n] x", "r = Reshape(x, one)  y = Neg(r)"))


def test_random_nodes_that_became_one():
    nodes = "z = Neg(x)  p = Dropout(x, half, on)  q = Dropout(x, half, on)  y = Sub(p, {})"
    original, copy = (file("float[n] x", nodes.format(name), "y z") for name in "qp")
    with pytest.raises(RepairError, match="'y' is random in the original, but not"):
        outputs(original, copy)
    assert "not compared: 'y' is random" in outputs(original, original)


NOISE = "r = RandomNormalLike(x)  y = Add(x, r)"


def test_a_model_with_only_random_outputs_is_compared_by_shape():
    original, copy = (file(f"float[{n},3] x", NOISE) for n in (1, "batch"))
    for said in (rows(original, copy), outputs(copy, copy)):
        assert "has the shapes of the original" in said
        assert "not compared: 'y' is random" in said
    flat = file("float[batch,3] x", "r = RandomNormalLike(x)  y = Reshape(r, flat)")
    with pytest.raises(RepairError, match="no axis of their own"):
        rows(original, flat)
    with pytest.raises(RepairError, match="differs from the original"):
        outputs(copy, flat)


def test_runs_cannot_show_that_the_rows_of_a_random_output_are_independent():
    pair = (file(f"float[{n},3] x", f"{NOISE}  z = Neg(x)", "y z") for n in (1, "batch"))
    with pytest.raises(RepairError, match="an unknown operator, and output 'y' is random"):
        rows(*pair, undecided="an unknown operator")


def test_it_says_what_was_tried():
    original = file("float[n] x, int64[n] i", "y = Gather(x, i)")
    said = outputs(original, original)
    for words in ("zeros", "negative indices", "empty inputs", "dims of one name", "up to n="):
        assert words in said


ROW = "row = Gather(x, first)  y = Gather(row, i)"
OFFSET = """s = Shape<end=1>(x)  n = Squeeze(s)  step = Squeeze(one)  r = Range(first, n, step)
    start = Mul(r, six)  at = Add(i, start)  all = Reshape(x, flat)  y = Gather(all, at)"""
OWN = "j = Unsqueeze(i, one)  p = GatherElements<axis=1>(x, j)  y = Reshape(p, flat)"


def test_a_negative_index_must_stay_in_its_row():
    original = file("float[1,6] x, int64[1] i", ROW)
    inputs = "float[batch,6] x, int64[batch] i"
    with pytest.raises(RepairError, match="with negative indices"):
        rows(original, file(inputs, OFFSET), "x i")
    assert "negative indices" in rows(original, file(inputs, OWN), "x i")


@pytest.mark.parametrize(
    ("second", "nodes"),
    [("float[1,3] k", "y = Mul(x, k)"), ("int64[1] k", "y = Gather<axis=1>(x, k)")],
)
def test_an_input_that_stayed_at_a_batch_of_1(second, nodes):
    original, copy = (file(f"float[{size},3] x, {second}", nodes) for size in (1, "batch"))
    with pytest.raises(RepairError, match=r"'k' stays at a batch of 1.*--batch x:0"):
        rows(original, copy)
    assert "agrees" in rows(original, copy, is_chosen=True)


def test_rows_may_share_a_setting():
    pair = (file(f"float[{size},3] x, float[1] k", "y = Mul(x, k)") for size in (1, "batch"))
    assert "agrees" in rows(*pair)


@pytest.mark.parametrize("shape", ["wide", "flat"])
def test_rows_need_an_axis_of_their_own(shape):
    original, copy = (file(f"float[{n},4] x", f"y = Reshape(x, {shape})") for n in (1, "batch"))
    with pytest.raises(RepairError, match="no axis of their own"):
        rows(original, copy)
    assert "agrees" in rows(original, file("float[batch,4] x", "y = Identity(x)"))


def test_the_original_may_run_several_rows_at_a_time():
    original = file("float[4,t] x", "y = Relu(x)")
    assert "batch=36" in rows(original, file("float[batch,t] x", "y = Relu(x)"), step=4)
    with pytest.raises(RepairError, match="differs"):
        rows(original, file("float[batch,t] x", "y = Abs(x)"), step=4)


SEQ = [Length("seq", 6, (("x", 0),))]


def test_a_new_length_is_compared_at_the_old_size():
    original = comparer(file("float[6] x", "y = Neg(x)"))
    sizes = Options(dim="seq=40").sizes()
    shown = original.old_size(file("float[seq] x", "y = Neg(x)"), sizes, SEQ)
    assert shown.startswith("the result agrees with the original at 1 size")
    with pytest.raises(RepairError, match="differs from the original"):
        original.old_size(file("float[seq] x", "y = Abs(x)"), sizes, SEQ)


def new_sizes(nodes, **options):
    original = comparer(file("float[6] x", "y = Neg(x)"))
    return original.new_sizes(file("float[seq] x", nodes), Options(**options).sizes(), SEQ)


def test_a_new_length_is_run_at_other_sizes_and_at_the_given_ones():
    shown = new_sizes("y = Neg(x)", dim="seq=40")
    assert "runs at seq=1, seq=2, seq=3, seq=7, seq=9, seq=13 and seq=40;" in shown
    assert shown.endswith("those numbers were not compared")


def test_a_new_length_that_takes_no_other_size_is_refused():
    with pytest.raises(RepairError, match="no size but seq=6 can be run"):
        new_sizes("y = Reshape(x, six)")
    with pytest.raises(RepairError, match="does not take the given sizes"):
        new_sizes("y = Gather(x, six)", dim="seq=3")


def test_a_new_length_that_fails_in_a_real_run_is_refused():
    nodes = "s = Shape(x)  f = Cast<to=1>(s)  e = Exp(f)  i = Cast<to=7>(e)  y = Gather(table, i)"
    with pytest.raises(RepairError, match="the result fails at seq=2"):
        new_sizes(nodes)


@pytest.mark.parametrize("inputs", [3, np.ones((2, 2)), [np.ones(2)]])
def test_inputs_must_have_names(inputs, tmp_path):
    proto = model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    with pytest.raises(shapeir.ShapeirError, match="takes a dict of arrays by input name"):
        shapeir.fix(proto, tmp_path / "out.onnx", verify=True, inputs=inputs)
