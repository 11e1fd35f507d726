import pytest

from tests.notation import codes, finding

KEPT = "kept = Compress<axis=0>(x, keep)"
FOUND = "at = NonZero(keep) rows = Transpose(at) kept = GatherND(x, rows)"


def after(search, node, constants):
    inputs = "float[N,4] x, bool[N] keep"
    return f"g ({inputs}) => (float[?,?] y) <{constants}> {{ {search} [use] {node} }}"


@pytest.mark.parametrize(
    ("search", "node", "constants", "message"),
    [
        (KEPT, "y = Reshape(kept, s)", "int64[2] s = {0,-1}", "Reshape fails when Compress keeps"),
        (FOUND, "y = Reshape(kept, s)", "int64[2] s = {0,-1}", "Reshape fails when NonZero finds"),
        (
            KEPT,
            "y, i = TopK<axis=0>(kept, k)",
            "int64[1] k = {3}",
            "TopK fails when Compress keeps",
        ),
    ],
)
def test_a_node_that_needs_a_search_to_find_something_is_warned_of(
    search, node, constants, message
):
    found = finding(after(search, node, constants))
    assert (found.code, found.node, found.message) == (
        "fails-on-empty",
        "use",
        f"{message} nothing",
    )


def test_a_target_that_is_spelt_out_takes_an_empty_result():
    assert codes(after(KEPT, "y = Reshape(kept, s)", "int64[2] s = {-1,4}")) == []


def test_an_exact_count_is_frozen_and_not_about_being_empty():
    assert codes(after(KEPT, "y = Reshape(kept, s)", "int64[2] s = {1,4}")) == ["frozen-dim"]
