from hypothesis import given, note
from hypothesis import strategies as st

from tests.ops.graphs import RandomGraph
from tests.ops.runs import Runs

SIZES = {"A": (1, 2, 3, 4, 6), "B": (1, 2, 3, 4, 5, 10), "past": (0, 0, 1, 2, 7)}
RANDOMS = st.randoms(use_true_random=True)


def run_at_several_sizes(random, nesting):
    graph = RandomGraph(random, nesting)
    note(graph.text)
    runs = Runs(graph.text)
    tried = [{dim: random.choice(sizes) for dim, sizes in SIZES.items()} for _ in range(6)]
    return runs, [sizes for sizes in tried if runs.agree(exact=False, **sizes)]


@given(RANDOMS)
def test_shape_arithmetic_holds_at_every_size_that_runs(random):
    run_at_several_sizes(random, nesting=0)


@given(RANDOMS, st.integers(1, 2))
def test_control_flow_holds_at_every_size_that_runs_and_can_be_annotated(random, nesting):
    runs, working = run_at_several_sizes(random, nesting)
    for sizes in working[:1]:
        runs.assert_annotates(**sizes)
