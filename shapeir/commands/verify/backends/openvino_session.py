"""OpenVINO's CPU plugin, with the calls of an onnxruntime session. It runs in the child process."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np


@cache
def _core() -> Any:
    # `import openvino` sends an event through this package, and uses a stub if that is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino.Core()


class OpenVinoSession:
    def __init__(self, model: str | bytes) -> None:
        """The external data of a model in bytes is looked for in the working directory."""
        settings = {"INFERENCE_PRECISION_HINT": "f32"}
        self._compiled = _core().compile_model(_core().read_model(model), "CPU", settings)

    def run(self, _: None, feeds: Mapping[str, Any]) -> list[Any]:
        # OpenVINO drops an input that nothing reads, and gives one several names.
        ports = enumerate(self._compiled.inputs)
        taken = {slot: feeds[name] for slot, port in ports for name in port.names & feeds.keys()}
        given = {slot: _retyped(array, "O", str) for slot, array in taken.items()}
        results = self._compiled(given, share_inputs=False).to_tuple()
        return [_retyped(array, "U", object) for array in results]


def _retyped(array: np.ndarray, kind: str, wanted: type) -> np.ndarray:
    """Strings are objects for onnxruntime, and numpy's own strings for OpenVINO."""
    return array.astype(wanted) if array.dtype.kind == kind else array
