"""`shapeir fix --float16` beside onnxruntime's converter: whole processes, from file to file."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import shapeir
from benchmarks import generated
from benchmarks.process_trees import measure_tree
from benchmarks.tables import duration, mebibytes, table
from shapeir.commands.verify.runtime import new_runtime
from shapeir.commands.verify.sessions import rounded_run

_LIMIT = 300
_BLOCKS, _HIDDEN = 12, 1024
_MAX_ERROR = 0.02
_ONNXRUNTIME = """
import sys, onnx
from onnxruntime.transformers.onnx_model import OnnxModel
model = OnnxModel(onnx.load(sys.argv[1]))
model.convert_float_to_float16(keep_io_types=True)
model.save_model_to_file(sys.argv[2])
"""


def run(folder: Path) -> Iterator[str]:
    header = ["CPU time, peak memory, size, error", "Size", "shapeir", "onnxruntime"]
    gains = {"Activations near 1": 1, "Activations near 1,000": 1000}
    yield from table("Converting to float16", header, (_row(*g, folder) for g in gains.items()))


def _row(name: str, gain: float, folder: Path) -> list[str]:
    path = generated.saved(generated.feed_forward(_BLOCKS, _HIDDEN, gain), folder)
    copy, expected = folder / "half.onnx", _output(path)
    ours = ["-m", "shapeir", "fix", str(path), "--float16", "-o", str(copy)]
    theirs = ["-c", _ONNXRUNTIME, str(path), str(copy)]
    cells = (_cell([sys.executable, *arguments], copy, expected) for arguments in (ours, theirs))
    return [name, mebibytes(path.stat().st_size), *cells]


def _cell(command: list[str], copy: Path, expected: NDArray[np.float32]) -> str:
    usage = measure_tree(command, _LIMIT)
    if usage.status:
        return f"failed with status {usage.status}"
    error = np.linalg.norm(_output(copy) - expected) / np.linalg.norm(expected)
    verdict = f"{error:.2%}, {'right' if error <= _MAX_ERROR else 'wrong'}"
    size = mebibytes(copy.stat().st_size)
    copy.unlink()
    return f"{duration(usage.seconds)}, {mebibytes(usage.peak_bytes)}, {size}, {verdict}"


def _output(path: Path) -> NDArray[np.float32]:
    """Run a model with every float16 tensor rounded, on data that no converter has seen."""
    x = np.random.default_rng(1).standard_normal((2, 16, _HIDDEN), np.float32)
    with new_runtime() as runtime:
        (output,) = rounded_run(runtime, shapeir.check(path).inference)({"x": x}).values()
    return np.asarray(output)
