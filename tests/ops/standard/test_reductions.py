from hypothesis import given
from hypothesis import strategies as st

from tests.ops.operands import axes_of, moved, shapes, tensors
from tests.ops.runs import assert_agrees_at_run_time
from tests.oracle import Const, assert_node_agrees, data

FLAG = st.sampled_from([None, 0, 1])
KEEPDIMS = st.sampled_from([None, 0, 1, 2, -1])
FOLDED = ["Max", "Min", "Prod", "Sum"]
KINDS = st.sampled_from([*FOLDED, "L1", "L2", "LogSum", "LogSumExp", "Mean", "SumSquare"])


@given(st.data(), KINDS, shapes(), KEEPDIMS, st.sampled_from([12, 13, 18, 20]))
def test_reductions_agree(source, kind, dims, keepdims, opset):
    since = 13 if kind == "Sum" else 18
    axes = source.draw(st.none() | st.lists(axes_of(len(dims)), max_size=2))
    operands, attributes = moved("axes", axes, opset, since)
    if opset >= since:
        attributes["noop_with_empty_axes"] = source.draw(FLAG)
    x = source.draw(tensors(dims)) if kind in FOLDED else data(*dims)
    assert_agrees_at_run_time(
        f"Reduce{kind}", [x, *operands], opset=opset, keepdims=keepdims, **attributes
    )


@given(st.data(), st.sampled_from(["ArgMax", "ArgMin"]), shapes(), KEEPDIMS)
def test_arg_extremes_agree(source, op_type, dims, keepdims):
    axis = source.draw(st.none() | axes_of(len(dims)))
    assert_node_agrees(op_type, [data(*dims)], axis=axis, keepdims=keepdims)


@given(st.data(), shapes(sizes=st.integers(1, 4)), FLAG, FLAG)
def test_cumsum_agrees(source, dims, exclusive, reverse):
    """On an empty input, onnxruntime does not look at the axis."""
    axis = source.draw(axes_of(len(dims)))
    axis = source.draw(st.sampled_from([axis, axis, [axis], [axis, axis]]))
    operands = [source.draw(tensors(dims)), Const(axis)]
    assert_agrees_at_run_time("CumSum", operands, exclusive=exclusive, reverse=reverse)
