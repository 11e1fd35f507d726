"""What runs in the process of onnxruntime. It imports little, as its memory is measured."""

import ctypes
import math
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from shapeir.commands.verify.backends import OPENVINO, providers
from shapeir.commands.verify.backends.openvino_session import OpenVinoSession
from shapeir.commands.verify.storage import Stored, store, store_pickled

_MAX_SESSIONS = 256
_BITS = {"tensor(bool)": 8, "tensor(float)": 32, "tensor(double)": 64}

_session: Any = None
_backend = os.environ.get("SHAPEIR_BACKEND")  # takes the place of the CPU in every session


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
    if action == "optimise":
        save_optimised(*arguments)
        return []
    if action == "providers":
        return providers.names()
    if action == "assignment":
        with suppress(Exception):  # the comparison meets this failure again, and reports it
            _session.run(None, feeds_of(*arguments))
        return providers.assignment(_session)
    if action == "idle":
        return [peak_bytes()]
    if action == "measure":
        return [measure(*arguments)]
    if action == "step":
        return step(*arguments)
    if action == "outputs":
        return [*_session.run(None, feeds_of(*arguments))]
    output, *inputs = arguments  # of a trace
    return [*_session.run([output], feeds_of(*inputs))[0].tolist()]


def load(path: str, data_folder: str | None, optimised: bool) -> Any:
    """Open a session with the default settings, or one that runs the nodes as they are."""
    options = ort.SessionOptions() if optimised else _plain_options()
    if _backend:
        providers.watch_assignment(options, path)
    return open_session(path, data_folder, options)


def save_optimised(path: str, data_folder: str | None, target: str) -> None:
    options = ort.SessionOptions()
    options.optimized_model_filepath = target
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "optimised.data"
    )
    open_session(path, data_folder, options)


def _plain_options() -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED  # Shape first, which frees memory
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return options


def step(
    model: bytes, data_folder: str | None, inputs: dict[str, Stored], path: Path, is_kept: bool
) -> list[Stored]:
    """Run a model of one node, and add its outputs to the file at `path`."""
    session = (_node_session if is_kept else _node_session.__wrapped__)(model, data_folder)
    if not _backend and _has_only_numbers(session):
        feeds = {name: _tensor(stored) for name, stored in inputs.items()}
        return [_store(path, value) for value in session.run_with_ort_values(None, feeds)]
    # Only this call takes sequences and strings, and only the one above gives bfloat16.
    feeds = {
        n: _tensor(s).numpy().copy() if s.is_numeric else s.unpickled() for n, s in inputs.items()
    }
    return [
        _store(path, ort.OrtValue.ortvalue_from_numpy(value))
        if isinstance(value, np.ndarray) and value.dtype != object
        else store_pickled(path, value)
        for value in session.run(None, feeds)
    ]


def _has_only_numbers(session: Any) -> bool:
    types = [port.type for port in (*session.get_inputs(), *session.get_outputs())]
    return all(name.startswith("tensor(") and name != "tensor(string)" for name in types)


@lru_cache(_MAX_SESSIONS)
def _node_session(model: bytes, data_folder: str | None) -> Any:
    options = ort.SessionOptions() if _backend else _plain_options()
    options.intra_op_num_threads = 1  # or each session would start threads of its own
    return open_session(model, data_folder, options)


def _tensor(stored: Stored) -> Any:
    value = ort.OrtValue.ortvalue_from_shape_and_type(stored.shape, stored.dtype)
    stored.read_into(_memory(value))
    return value


def _store(path: Path, value: Any) -> Stored:
    return store(path, _memory(value), value.element_type(), (*value.shape(),))


def _memory(value: Any) -> Any:
    """Return the bytes of a tensor of any type. They are good only as long as it lives."""
    name = value.data_type()  # old versions have no other way to tell its size
    bits = _BITS.get(name) or int(re.findall(r"\d+", name)[0])
    size = (math.prod(value.shape()) * bits + 7) // 8
    return (ctypes.c_char * size).from_address(value.data_ptr()) if size else bytearray()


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


def open_session(model: str | bytes, data_folder: str | None, options: Any) -> Any:
    options.log_severity_level = 4
    if data_folder is None:
        return _session_of(model, options)
    # The runtime looks in another folder only for a model that it is given as bytes.
    os.chdir(data_folder)  # before 1.21, it looks only in the working directory
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", data_folder
    )
    return _session_of(Path(model).read_bytes() if isinstance(model, str) else model, options)


def _session_of(model: str | bytes, options: Any) -> Any:
    if _backend == OPENVINO:
        return OpenVinoSession(model)
    if _backend:
        return providers.open_on(_backend, model, options)
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])


def feeds_of(arrays: dict[str, Any], foreign: dict[str, tuple[Any, int]]) -> dict[str, Any]:
    """Return the feeds of a run. `foreign` has the arrays whose type numpy does not have."""
    for name, (data, dtype) in foreign.items():
        arrays[name] = ort.OrtValue.ortvalue_from_shape_and_type(arrays[name].shape, dtype)
        _memory(arrays[name])[:] = bytes(data)
    return arrays
