import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from shapeir.files import read_model
from shapeir.files.payloads import CHUNK_BYTES
from shapeir.files.streaming import UnreadableDataError, stream


def saved(array, storage, folder):
    tensor = numpy_helper.from_array(array, "w")
    if storage == "typed":
        tensor = helper.make_tensor("w", tensor.data_type, array.shape, array)
    model = helper.make_model(helper.make_graph([], "g", [], [], [tensor]))
    if storage == "memory":
        return read_model(model)
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=storage == "external", location="w.data")
    return read_model(path)


@pytest.mark.parametrize("storage", ["raw", "typed", "external", "memory"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int8, np.int64])
def test_the_chunks_are_small_and_make_up_the_tensor(storage, dtype, tmp_path):
    size = (CHUNK_BYTES + 8000) // np.dtype(dtype).itemsize
    array = np.random.default_rng(0).uniform(-120, 120, size).astype(dtype)
    file = saved(array, storage, tmp_path)
    chunks = [*stream(file, file.proto.graph.initializer[0])]
    assert max(chunk.nbytes for chunk in chunks) <= CHUNK_BYTES
    np.testing.assert_array_equal(np.concatenate(chunks), array)


def test_a_data_file_that_shrinks_after_loading_is_refused(tmp_path):
    file = saved(np.ones(5000, np.float32), "external", tmp_path)
    [weight] = file.proto.graph.initializer
    assert len([*stream(file, weight)]) == 1
    (tmp_path / "w.data").write_bytes(b"1234")
    with pytest.raises(UnreadableDataError, match="cut short"):
        next(stream(file, weight))
