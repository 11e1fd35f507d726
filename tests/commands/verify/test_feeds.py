import pytest

from shapeir.commands.verify.feeds import Feeder
from tests.installed import needs
from tests.notation import check
from tests.saving import found


def feeds(text, **sizes):
    return Feeder(check(text).inference).feeds(sizes, {})


def test_indices_stay_inside_the_smallest_table():
    made = feeds(
        """g (int32[b,n] ids, int64[b,n] kinds, int64[b,n] mask, float[9,2] big, float[3,2] small,
            float[1,2] single) => (float[?,?,?] y) {
            wide = Cast<to=7>(ids)
            a = Gather(big, ids)  c = Gather(small, wide)  y = Gather(single, kinds)
        }""",
        b=8,
        n=8,
    )
    assert [{*made[name].flat} for name in ("ids", "kinds", "mask")] == [{0, 1, 2}, {0}, {1}]


def test_lengths_match_and_scales_are_ones():
    made = feeds(
        """g (float[b,n,4] x, int64[b] sizes, int64[n] steps, float[3] scales) => (bool[?] y)
            <int64 zero = {0}> {
            y = Less(zero, sizes)
            z = ReverseSequence(x, steps)
        }""",
        b=2,
        n=5,
    )
    assert made["sizes"].tolist() == [5, 5]
    assert made["steps"].tolist() == [2] * 5
    assert made["scales"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        "g (float[n] x) => (float[?] y) <float[2] x = {1, 2}> { y = Relu(x) }",
        "g (string[n] x) => (string[n] y) { y = Identity(x) }",
        "g (bfloat16[n] x) => (float[n] y) { z = Identity(x)  y = Cast<to=1>(z) }",
        "g (seq(float[2]) x) => (int64 y) { z = Identity(x)  y = SequenceLength(z) }",
        "g (optional(float[n]) x) => (bool y) { y = OptionalHasElement(x) }",
        "g (float[n] x, int64[1] k) => (float[?] y) { y, i = TopK(x, k) }",
        "g (int64[2] size) => (float[?,?] y) { y = ConstantOfShape(size) }",
    ],
)
@needs("onnx", "1.19", "arrays of bfloat16")
def test_every_kind_of_input_is_accepted_by_the_runtime(verify, text):
    result = verify(text)
    assert (result.status, found(result)) == (0, [])


def test_an_input_with_no_rank_needs_a_shape(verify):
    text = "g (float[] x) => (float[] y) { y = Relu(x) }"
    assert "give it with --shape or --inputs" in verify(text).err
    assert verify(text, "--shape", "x:2x?").status == 0
