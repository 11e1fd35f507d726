from pathlib import Path

import numpy as np
from custom_operator import fold_time

from shapeir.testing import assert_finding, assert_rule_agrees, assert_shapes

HERE = Path(__file__).parent


def fold_in_numpy(x, factor):
    batch, frames, channels = x.shape
    return x.reshape(batch, frames // factor, channels * factor)


def test_the_rule_agrees_with_numpy():
    for frames in (8, 9):  # 9 frames fail, and so must the rule
        x = np.ones((2, frames, 3), np.float32)
        assert_rule_agrees(fold_time, x, attributes={"factor": 4}, reference=fold_in_numpy)


def test_the_shapes():
    shapes = {"folded": "[batch, frames // 4, 320]"}
    assert_shapes(HERE / "speech.onnxtxt", shapes, plugin=fold_time)


def test_the_house_rule():
    model = "g (float[1,2,3,4,5] x) => (float[1,2,3,4,5] y) { y = Relu(x) }"
    assert_finding(model, "high-rank", plugin=HERE / "house_rule.py")
