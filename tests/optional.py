"""Marks for the tests that need an optional runtime."""

import os
from importlib.util import find_spec

import pytest


def _needs(module, variable):
    """Skip a test without `module`, unless `variable` is 1, as it is in CI."""
    is_missing = os.environ.get(variable) != "1" and find_spec(module) is None
    return pytest.mark.skipif(is_missing, reason=f"needs {module}")


needs_openvino = _needs("openvino", "SHAPEIR_OPENVINO")
needs_webgpu = _needs("onnxruntime_ep_webgpu", "SHAPEIR_WEBGPU")
