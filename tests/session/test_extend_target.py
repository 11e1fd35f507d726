"""`extend-target` adds to the targets that `target` would replace."""

import pytest

from shapeir.errors import OptionError
from shapeir.session.settings import Settings

CONFIG = """
target = "webgpu"
[[overrides]]
models = "phone*"
extend-target = ["coreml", "nnapi"]
[[overrides]]
models = "*npu*"
extend-target = "qnn"
[[overrides]]
models = "*only*"
extend-target = "qnn"
target = []
"""


def options(folder, config, model, **given):
    (folder / "shapeir.toml").write_text(config)
    return Settings.of({"config": folder / "shapeir.toml", **given}).options(folder / model)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        ("web.onnx", "webgpu"),
        ("phone.onnx", ["webgpu", "coreml", "nnapi"]),
        ("phone_npu.onnx", ["webgpu", "coreml", "nnapi", "qnn"]),
        ("phone_only.onnx", ["qnn"]),
    ],
)
def test_overrides_add_in_order(tmp_path, model, targets):
    assert options(tmp_path, CONFIG, model).target == targets


def test_a_given_target_replaces_them_all(tmp_path):
    assert options(tmp_path, CONFIG, "phone.onnx", target="qnn").target == "qnn"


def test_it_needs_no_target_before_it(tmp_path):
    assert options(tmp_path, 'extend-target = "qnn"', "m.onnx").target == ["qnn"]


def test_it_must_be_text(tmp_path):
    with pytest.raises(OptionError, match="in 'extend-target', expected 'str"):
        options(tmp_path, "extend-target = 3", "m.onnx")
