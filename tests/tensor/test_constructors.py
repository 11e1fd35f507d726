import numpy as np
import onnx
import pytest

from shapeir import DType, Layout, Permutation, TensorShape
from shapeir.plugin import Code


def test_numpy_integers_are_plain_sizes():
    for shape in (
        TensorShape([np.int64(2), 3]),
        TensorShape(np.array([2, 3]), onnx.TensorProto.FLOAT),
        TensorShape([1, 3]).with_dim(0, np.int32(2)),
    ):
        assert shape.is_static
        assert (str(shape), shape.bytes(), type(shape[0])) == ("2x3", 24, int)
        assert shape.dtype is DType.FLOAT
    assert repr(Permutation(np.array([1, 0]))) == "(1, 0)"


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (TensorShape, ([2.5],), "a dim must be"),
        (TensorShape, ([-1, 3],), "0 or more"),
        (TensorShape, ([None],), "a dim must be"),
        (TensorShape, ([True],), "a dim must be"),
        (TensorShape, ("1x3",), "TensorShape.parse"),
        (TensorShape, (3,), "dims must be a list"),
        (TensorShape, ([3], "float"), "a dtype must be"),
        (TensorShape, ([3], 999), "not a valid DType"),
        (TensorShape, ([3], DType.FLOAT, "N8CX"), "a layout must be"),
        (Permutation, ([1.0, 0.0],), "integer"),
        (Permutation, ("10",), "integer"),
        (Layout, (8,), "must be text"),
        (Layout, ("own", 2.5), "must be an int"),
        (Layout, ("own", 8, "C"), "must be an int"),
        (Layout, ("own", 8, 1, -1), "negative"),
        (Code, ("own", None), "must be text"),
        (Code, ("own", "warning"), "needs a summary"),
        (Code, ("own", "A summary.", "fatal"), "not a valid Severity"),
    ],
)
def test_nonsense_is_refused_at_once(kind, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        kind(*arguments)
