import pytest

from tests.command import shapeir
from tests.saving import saved


@pytest.fixture
def verify(tmp_path):
    def run(text, *flags, opset=21):
        path = saved(tmp_path / "model.onnx", text, opset)
        return shapeir("verify", path, "--format", "json", *flags)

    return run
