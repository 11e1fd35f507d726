"""Any bytes give the same model as onnx, or a clear error.

To fuzz that, install atheris and run `python -m tests.files.fuzz_wire -max_total_time=60`.
"""

import sys
from pathlib import Path
from tempfile import TemporaryFile

from google.protobuf.message import DecodeError
from onnx import ModelProto

from shapeir.files import ModelFile, wire
from shapeir.files.payloads import Payloads
from shapeir.files.tensors import tensors_in


def agrees_with_onnx(data, large=4):
    """Assert the claim above, and return how many payloads were stepped over, if it was read."""
    try:
        expected = ModelProto.FromString(data).SerializeToString()
    except DecodeError:
        expected = None
    with TemporaryFile() as stream:
        stream.write(data)
        stream.flush()
        payloads = Payloads(stream, Path())
    try:
        model = ModelProto.FromString(payloads.step_over(large))
    except (wire.WireError, DecodeError) as error:
        assert expected is None or isinstance(error, wire.GroupError)
        return None
    try:
        pieces = ModelFile(model, payloads=payloads).splice(model.SerializeToString())
    except wire.GroupError:
        return None
    written = b"".join(wire.chunks_of(pieces))
    assert len(written) == sum(map(len, pieces))
    assert ModelProto.FromString(written).SerializeToString() == expected
    for tensor in tensors_in(model):
        payloads.restore(tensor)
    assert model.SerializeToString() == expected
    return len(payloads)


if __name__ == "__main__":
    import atheris

    atheris.instrument_all()
    atheris.Setup(sys.argv, lambda data: data and agrees_with_onnx(data))
    atheris.Fuzz()
