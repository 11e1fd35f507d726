import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from shapeir.tensor import DType
from tests.installed import needs

SIZED = [dtype for dtype in DType if dtype.bits and dtype in onnx.TensorProto.DataType.values()]


@pytest.mark.parametrize(("name", "number"), onnx.TensorProto.DataType.items())
def test_every_onnx_type_is_there(name, number):
    assert DType.of(number).name == name
    assert DType.parse(name) is DType.parse(str(DType.of(number))) is DType.of(number)


@pytest.mark.parametrize("dtype", SIZED, ids=str)
@needs("onnx", "1.24", "arrays of every type")
def test_bits_are_those_that_onnx_stores(dtype):
    eight = np.ones(8, helper.tensor_dtype_to_np_dtype(dtype))
    assert len(numpy_helper.from_array(eight).raw_data) == dtype.bits


def test_an_unknown_type():
    assert DType.of(999) is DType.UNDEFINED
    with pytest.raises(ValueError, match="'real' is not an element type"):
        DType.parse("real")


def test_limits():
    found = [dtype.limits for dtype in (DType.INT4, DType.UINT2, DType.INT64, DType.BOOL)]
    assert found == [(-8, 7), (0, 3), (-(2**63), 2**63 - 1), (0, 1)]
