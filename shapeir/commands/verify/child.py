"""What runs in the process of onnxruntime. It imports little, as its memory is measured."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

_session: Any = None


def answer(request: tuple[Any, ...]) -> tuple[list[Any], str | None]:
    """Return the results of a request, and the message of its error if it fails."""
    try:
        return _results(*request), None
    except Exception as error:
        return [], str(error) or type(error).__name__


def _results(action: str, *arguments: Any) -> list[Any]:
    global _session
    if action == "load":
        _session = None  # frees the weights of the one before
        _session = load(*arguments)
        return []
    if action == "idle":
        return [peak_bytes()]
    if action == "measure":
        return [measure(*arguments)]
    if action == "outputs":
        return [*_session.run(None, feeds_of(*arguments))]
    output, *inputs = arguments
    return [*_session.run([output], feeds_of(*inputs))[0].tolist()]


def load(path: str, data_folder: str | None, optimised: bool) -> Any:
    """Open a session with the default settings, or one that runs the nodes as they are."""
    options = ort.SessionOptions()
    if optimised:
        return open_session(path, data_folder, options)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED  # Shape first, which frees memory
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return open_session(path, data_folder, options)


def measure(path: str, data_folder: str | None, *inputs: Any) -> int:
    """Run a model with the runtime's default settings, and return the peak of this process."""
    session, feeds = open_session(path, data_folder, ort.SessionOptions()), feeds_of(*inputs)
    for _ in range(2):  # the second run allocates by the plan that the first one made
        session.run(None, feeds)
    return peak_bytes()


def peak_bytes() -> int:
    # getrusage will not do: its peak starts at that of the parent process.
    status = Path("/proc/self/status").read_bytes()
    return int(status.partition(b"VmHWM:")[2].split()[0]) * 1024


def open_session(path: str, data_folder: str | None, options: Any) -> Any:
    options.log_severity_level = 4
    if data_folder is None:
        return ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    # The runtime looks in another folder only for a model that it is given as bytes.
    os.chdir(data_folder)  # before 1.21, it looks only in the working directory
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", data_folder
    )
    return ort.InferenceSession(Path(path).read_bytes(), options, ["CPUExecutionProvider"])


def feeds_of(arrays: dict[str, Any], dtypes: dict[str, int]) -> dict[str, Any]:
    """Return the feeds of a run. `dtypes` names the arrays whose type numpy does not have."""
    for name, dtype in dtypes.items():
        bits = arrays[name].view(np.dtype(f"u{arrays[name].itemsize}"))
        arrays[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, dtype)
    return arrays
