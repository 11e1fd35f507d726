"""From the name that a user gives to a backend that works here, or to how to get it."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import util

from onnx import TensorProto, helper

from shapeir.commands.verify.backends import OPENVINO
from shapeir.commands.verify.runtime import RunError, new_runtime
from shapeir.errors import OptionError, ShapeirError
from shapeir.files import read_model
from shapeir.wording import listed

CPU = "CPUExecutionProvider"
_SUFFIX = "ExecutionProvider"

TARGETS = {
    "openvino": OPENVINO,
    "webgpu": "WebGpuExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
    "qnn": "QNNExecutionProvider",
    "nnapi": "NnapiExecutionProvider",
    "onnxruntime": CPU,
}

_IN_ITS_PLACE = "pip uninstall onnxruntime && pip install onnxruntime-"
_INSTALL = {
    OPENVINO: "pip install --no-deps openvino",
    "WebGpuExecutionProvider": "pip install --upgrade onnxruntime onnxruntime-ep-webgpu",
    "QNNExecutionProvider": "pip install --upgrade onnxruntime onnxruntime-qnn",
    "CUDAExecutionProvider": f"{_IN_ITS_PLACE}gpu",
    "TensorrtExecutionProvider": f"{_IN_ITS_PLACE}gpu",
    "DmlExecutionProvider": f"on Windows, {_IN_ITS_PLACE}directml",
    "OpenVINOExecutionProvider": f"{_IN_ITS_PLACE}openvino",
    "CoreMLExecutionProvider": "on macOS, pip install onnxruntime",
    "NnapiExecutionProvider": "on Android, build onnxruntime with --use_nnapi",
}

_NARROW_FLOATS = {
    "QNNExecutionProvider": "float16",
    "CoreMLExecutionProvider": "float16",
    "CUDAExecutionProvider": "TF32",
    "TensorrtExecutionProvider": "TF32",
}
"""What a provider may use for float32 by default. TF32 has as many digits as float16."""


@dataclass(frozen=True)
class Backend:
    name: str  # that of its target, if it has one
    provider: str  # onnxruntime's name for it, or `OPENVINO`

    @property
    def narrow_float(self) -> str | None:
        return _NARROW_FLOATS.get(self.provider)


def backend_named(name: object) -> Backend:
    """Raise `ShapeirError` unless the backend is known, is installed, and starts."""
    try:
        with new_runtime() as runtime:
            installed, known = runtime.providers()
    except RunError as error:
        raise ShapeirError(f"onnxruntime cannot list its providers: {error}") from None
    spellings = {
        spelling.lower(): provider
        for provider in (*known, *installed)
        for spelling in (provider, provider.removesuffix(_SUFFIX))
    }
    provider = (spellings | TARGETS).get(str(name).strip().lower())
    if provider is None:
        names = [*TARGETS, *(other for other in installed if other not in TARGETS.values())]
        raise OptionError(f"there is no runtime {name!r}: the names are {listed(names, most=99)}")
    targets = (target for target, its in TARGETS.items() if its == provider)
    backend = Backend(next(targets, provider), provider)
    if not (util.find_spec("openvino") if provider == OPENVINO else provider in installed):
        how = _INSTALL.get(provider, "install a build of onnxruntime that has it")
        raise ShapeirError(f"the runtime {backend.name} is not installed: {how}")
    _start(backend)
    return backend


def _start(backend: Backend) -> None:
    """Load a model that any backend takes, so that no fault of the machine is put on the user's."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    try:
        with new_runtime(backend.provider) as runtime:
            runtime.load_unchanged(read_model(model), optimised=True)
    except RunError as error:
        message = f"the runtime {backend.name} is installed, but does not start: {error}"
        raise ShapeirError(message) from None
