import pytest

from shapeir.tensor import DType, TensorShape


@pytest.mark.parametrize(
    "text",
    ["1x3x224x224", "0x3", "[7]", "[]", "[...]", "[batch, 3]", "[min(N, 512), H//32 + 1]"],
)
def test_text_prints_as_it_parses(text):
    assert str(TensorShape.parse(text)) == text


@pytest.mark.parametrize("text", ["1x3x8", " 1 x 3 x 8 ", "1X3X8", "1\u00d73\u00d78", "[1,3,8]"])
def test_spellings_of_one_shape(text):
    assert TensorShape.parse(text, DType.INT8) == TensorShape([1, 3, 8], DType.INT8)


@pytest.mark.parametrize(
    ("text", "options", "dims"),
    [
        ("640x480x3x2", {"image_order": True}, (2, 3, 480, 640)),
        ("640x480", {"image_order": True}, (1, 1, 480, 640)),
        ("640x480x3", {"image_order": True, "fill": 8}, (8, 3, 480, 640)),
        ("1x3", {"rank": 4, "fill": 224}, (1, 3, 224, 224)),
        ("7", {}, (7,)),
    ],
)
def test_image_order_and_axes_left_out(text, options, dims):
    assert TensorShape.parse(text, **options).dims == dims


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a shape"),
        ("1x", "not a shape"),
        ("1x-3", "not a shape"),
        ("[1, -3]", "negative size"),
        ("1x2x3x4x5", "more than 4 axes"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        TensorShape.parse(text, rank=4)
