import pytest

from tests.notation import check


def frozen(steps):
    text = f"""g (float[40] x, bool[40] keep) => (y) <int64[1] one = {{1}}, int64[1] any = {{-1}},
      int64[2] grid = {{2, 3}}, float[5] five = {{1, 2, 3, 4, 5}}> {{
      where = NonZero(keep)  kept = Compress(x, keep)  {steps} }}"""
    return [(f.node, f.message) for f in check(text).findings if f.code == "frozen-dim"]


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ("[n] y = Split<axis=1>(where, one)", "1"),
        ("[n] y = Squeeze(where, one)", "1"),
        ("[n] y = Reshape(kept, grid)", "6"),
        ("[n] y = Add(kept, five)", "5 or 1"),
        ("u = Unique(x)  [n] y = MatMul(u, five)", "5"),
    ],
)
def test_a_count_from_the_data_that_must_be_one_number(steps, count):
    ((node, message),) = frozen(steps)
    assert node == "n"
    assert message.endswith(f"to be {count}")


@pytest.mark.parametrize(
    "steps", ["y = Split<axis=0>(where, one)", "y = Reshape(kept, any)", "y, i = TopK(kept, one)"]
)
def test_a_count_that_may_vary(steps):
    assert not frozen(steps)
