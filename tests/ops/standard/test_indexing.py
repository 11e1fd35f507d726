import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import codes
from tests.ops.operands import RARELY, axes_of, near, shapes, tensors
from tests.ops.runs import assert_agrees_at_run_time, assert_exact
from tests.oracle import Const, data

FEW = st.sampled_from([1, 2, 1, 2, 3, 0])


@st.composite
def indices(draw, dims, sizes):
    """Indices into axes of `sizes`, taken in turn. Rarely, one is just out of range."""
    limits = [sizes[at % len(sizes)] for at in range(math.prod(dims))]
    found = [draw(st.integers(-size, max(size - 1, 0))) for size in limits]
    if found and draw(RARELY):
        found[-1] = draw(st.sampled_from([limits[-1], -limits[-1] - 1]))
    return Const(np.array(found, np.int64).reshape(dims))


def size_of(dims, axis):
    return dims[axis] if -len(dims) <= axis < len(dims) else 1


@given(st.data(), shapes(), shapes(0, 2, FEW), st.sampled_from([11, 13]))
def test_gather_agrees(source, dims, taken, opset):
    axis = source.draw(axes_of(len(dims)))
    operands = [source.draw(tensors(dims)), source.draw(indices(taken, [size_of(dims, axis)]))]
    assert_agrees_at_run_time("Gather", operands, opset=opset, axis=axis)


@given(st.data(), shapes(), st.sampled_from(["GatherElements", "ScatterElements", "Scatter"]))
def test_indexing_by_element_agrees(source, dims, op_type):
    draw = source.draw
    axis = draw(axes_of(len(dims)))
    taken = draw(near([min(dim, draw(FEW)) for dim in dims], FEW))
    operands = [data(*dims), draw(indices(taken, [size_of(dims, axis)]))]
    operands += [] if op_type == "GatherElements" else [data(*draw(near(taken)))]
    opset = 10 if op_type == "Scatter" else 18
    assert_agrees_at_run_time(op_type, operands, opset=opset, axis=axis)


@given(st.data(), shapes(0, 1, FEW), shapes(1, 3), shapes(0, 2, FEW))
def test_gather_nd_agrees(source, batch, dims, taken):
    depth = source.draw(st.sampled_from([*range(1, len(dims) + 1)] * 4 + [0, len(dims) + 1]))
    taken = [*source.draw(near(batch, FEW)), *taken, depth]
    operands = [data(*batch, *dims), source.draw(indices(taken, [*dims, 1][:depth]))]
    assert_agrees_at_run_time("GatherND", operands, batch_dims=len(batch))


@given(st.data(), shapes(1, 3), shapes(0, 2, FEW))
def test_scatter_nd_agrees(source, dims, taken):
    depth = source.draw(st.sampled_from([*range(1, len(dims) + 1)] * 4 + [0, len(dims) + 1]))
    updates = data(*source.draw(near([*taken, *dims[depth:]])))
    picks = source.draw(indices([*taken, depth], [*dims, 1][:depth]))
    assert_agrees_at_run_time("ScatterND", [data(*dims), picks, updates])


@pytest.mark.parametrize(
    ("operation", "longest"),
    [
        ("Add(positions, two)", 4),
        ("Sub(two, positions)", 9),
        ("Mul(positions, two)", 3),
        ("Div(positions, two)", 12),
        ("Neg(positions)", 7),
        ("Max(two, positions)", 6),
        ("Min(positions, two)", 13),
    ],
)
def test_positions_limit_the_length(operation, longest):
    text = f"""g (float[N] x, float[6, 8] table) => (y)
    <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}> {{
        length = Size(x)
        positions = Range(zero, length, one)
        indices = {operation}
        y = Gather(table, indices)
    }}"""
    assert assert_exact(text, N=range(1, 14)) == [(n,) for n in range(1, longest + 1)]


def test_batches_that_differ_only_warn_where_onnxruntime_deals_the_tuples_out():
    text = "g (float[B, 4] x, int64[C, 1] i) => (y) { y = GatherND <batch_dims = 1> (x, i) }"
    assert assert_exact(text, B=[1, 2], C=[1, 2]) == [(1, 1), (1, 2), (2, 2)]
    assert codes(text, dim={"B": 1, "C": 2}) == ["runtimes-differ"]
