import pytest

from shapeir.analysis.masks import all_masks
from tests.notation import check


@pytest.mark.parametrize(("shape", "time"), [("t,b,f", 0), ("b,t,f", 1)])
def test_lengths_count_the_axis_that_their_node_runs_along(shape, time):
    text = f"""g (float[{shape}] x, int64[b] k) => (y) {{
      y = ReverseSequence<batch_axis={1 - time}, time_axis={time}>(x, k) }}"""
    assert [mask.along for mask in all_masks(check(text).inference)] == [("x", time)]
