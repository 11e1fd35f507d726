import pytest

from shapeir.errors import OptionError
from tests.notation import finding, shape

PAIR = "g (float[batch,seq] a, float[batch,4] b) => (float[?,?] y) { y = Concat<axis=1>(a, b) }"
SIZED = "g (int64[2] size) => (float[?,?] y) { y = ConstantOfShape(size) }"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"dim": "batch=2"}, "[2, seq + 4]"),
        ({"dim": {"batch": 2, "seq": 3}}, "2x7"),
        ({"shape": "a:2x3"}, "2x7"),
        ({"shape": {"a": [None, 3]}}, "[batch, 7]"),
        ({"dim": "seq=1..9", "shape": "a:2x3"}, "2x7"),
    ],
)
def test_sizes_can_be_pinned(options, expected):
    assert shape(PAIR, **options) == expected


def test_a_value_can_be_fixed():
    assert shape(SIZED, value="size=2,3") == "2x3"


def test_a_shape_gives_a_rank_to_an_input_that_has_none():
    assert (
        shape("g (float[] x) => (float[] y) { y = Transpose(x) }", shape="x:2x?") == "[x_dim1, 2]"
    )


@pytest.mark.parametrize(
    ("given", "phrase"),
    [
        ("b:2x5", "has a fixed 4 on axis 1, so 5 does not fit"),
        ("b:2x4x1", "has rank 2, not 3"),
        ("a:2x3,b:3x4", "shares batch, which cannot be both 2 and 3"),
    ],
)
def test_a_shape_that_breaks_a_declaration_is_an_error(given, phrase):
    found = finding(PAIR, shape=given)
    assert (found.code, found.node) == ("input-size", "input:b")
    assert found.message.endswith(phrase)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PAIR, {"dim": "bacth=1"}, "no dim 'bacth': did you mean 'batch'"),
        (SIZED, {"shape": "sise:2"}, "no input 'sise': did you mean 'size'"),
        (SIZED, {"value": "size=1,2,3"}, "has 2 elements, not 3"),
        (SIZED, {"value": "size=1.5"}, "int64, which cannot hold 1.5"),
        (PAIR, {"value": "a=1"}, "only a small, fixed input takes a value"),
    ],
)
def test_an_option_that_does_not_fit_the_model_is_refused(text, options, message):
    with pytest.raises(OptionError, match=message):
        shape(text, **options)
