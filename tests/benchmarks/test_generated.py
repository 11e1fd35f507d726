"""The generated models are valid, so a tool that gives up on one is at fault."""

import onnx
import pytest

from benchmarks import generated


@pytest.mark.parametrize(
    "build",
    [
        generated.transformer,
        generated.feed_forward,
        generated.residual,
        generated.strided,
        generated.wide_concat,
        generated.nested_if,
    ],
)
def test_onnx_accepts_it(build):
    onnx.checker.check_model(build(4), full_check=True)


def test_external_weights_lie_in_their_file(tmp_path):
    path = generated.saved(generated.external_weights(1, tmp_path / "weights.data"), tmp_path)
    assert onnx.load(path).graph.initializer[0].raw_data == bytes(2**26)
