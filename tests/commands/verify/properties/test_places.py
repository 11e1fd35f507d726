import numpy as np
import pytest

import shapeir
from shapeir.commands.verify.properties.places import Places, Seen
from shapeir.commands.verify.recording import record
from tests.notation import model

CONSTANTS = (
    "<int64[2] rows = {-1, 4}, int64[1] one = {1}, int64[6] before = {0, 2, 0, 0, 0, 0},"
    " int64[6] after = {0, 0, 0, 0, 2, 0}, float hole = {-1}>"
)
POSITIONS = np.broadcast_to(np.arange(3, dtype=np.float32)[:, None], (2, 3, 4))


def seen(nodes, dims="batch,t"):
    """Return `y` in a run in which each element of the input holds its position."""
    text = (
        f"g (float[{dims},4] x) => (float z) {CONSTANTS} {{ {nodes} z = ReduceMax<keepdims=0>(y) }}"
    )
    inference, feeds = shapeir.check(model(text)).inference, {"x": POSITIONS.copy()}
    with record(inference, feeds) as run:
        array = np.array(next(run.array(entry) for entry in run if entry.tensor == "y"))
    return Seen("y", array, feeds, Places(inference))


@pytest.mark.parametrize("dims", ["batch,t", "2,3"])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Transpose<perm=[2,0,1]>(x)",
        "y = Reshape(x, rows)",
        "s = Transpose<perm=[1,0,2]>(x)  y = Reshape(s, rows)",
        "y = Flatten(x)",
        "y = Pad(x, before, hole)",
        "y = Pad(x, after, hole)",
    ],
)
def test_positions_are_followed(nodes, dims):
    y = seen(nodes, dims)
    (along,) = y.along("x", 1)
    for position in range(3):
        assert y.where(along.index == position).tolist() == [position] * 8


def test_scores_have_the_positions_twice_and_a_sum_has_none():
    scores = seen("k = Transpose<perm=[0,2,1]>(x)  y = MatMul(x, k)")
    assert [along.axis for along in scores.along("x", 1)] == [1, 2]
    assert seen("y = ReduceSum(x, one)").along("x", 1) == []


def test_a_size_that_the_data_decides_is_unknown():
    assert seen("n = NonZero(x)  y = Cast<to=1>(n)").along("x", 1) is None
