"""`shapeir verify` on MiniLM: alone, and with `--against` beside Polygraphy on every tensor."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from polygraphy.json import save_json

from benchmarks import hub
from benchmarks.process_trees import measure_tree
from benchmarks.processes import Usage
from benchmarks.tables import duration, mebibytes, ratio, table

_LIMIT = 300
_SIZE = (1, 128)
_FAULTY_WEIGHT = "encoder.layer.3.intermediate.dense.bias"
_POLYGRAPHY = "import sys, polygraphy.tools; sys.exit(polygraphy.tools.main())"


def run(folder: Path) -> Iterator[str]:
    rows = (_chain_row(folder, length) for length in (100, 1000))
    yield from table("Comparing many tensors", ["CPU time and peak memory", "shapeir"], rows)
    try:
        model = hub.MODELS[0].download()
    except OSError:
        yield hub.SKIPPED
        return
    onnx.save(model, folder / "reference.onnx")
    onnx.save(model, folder / "right.onnx")
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == _FAULTY_WEIGHT)
    bias.CopyFrom(numpy_helper.from_array(np.zeros(bias.dims, np.float32), bias.name))
    onnx.save(model, folder / "faulty.onnx")
    header = ["CPU time and peak memory", "shapeir", "Polygraphy", "Ratios"]
    rows = (_row(folder, copy, *_SIZE) for copy in ("faulty", "right"))
    yield from table("Comparing two models", header, rows)
    yield from table(
        "Testing properties", ["CPU time and peak memory", "shapeir"], _plain_rows(folder)
    )


def _plain_rows(folder: Path) -> Iterator[list[str]]:
    command = [sys.executable, "-m", "shapeir", "verify", str(folder / "right.onnx")]
    yield ["Plain `verify` on MiniLM", _cell(measure_tree(command, _LIMIT), 0)]


def _chain_row(folder: Path, length: int) -> list[str]:
    """Compare two chains that part at their last node."""
    for last in ("Neg", "Abs"):
        nodes = " ".join(f"t{n + 1} = Add(t{n}, t0)" for n in range(length - 1))
        text = f"""<ir_version: 8, opset_import: ["": 17]>
            g (float[512,512] t0) => (float[512,512] y) {{ {nodes} y = {last}(t{length - 1}) }}"""
        onnx.save(onnx.parser.parse_model(text), folder / f"{last}.onnx")
    usage = _verify(str(folder / "Neg.onnx"), str(folder / "Abs.onnx"))
    return [f"{length:,} tensors of 1 MiB in each model", _cell(usage, 1)]


def _row(folder: Path, copy: str, batch: int, length: int) -> list[str]:
    feed, status = hub.sentences(batch, length), int(copy == "faulty")
    model, reference = str(folder / f"{copy}.onnx"), str(folder / "reference.onnx")
    np.savez(arrays := folder / "inputs.npz", allow_pickle=False, **feed)
    ours = _verify(model, reference, "--inputs", str(arrays))
    save_json([feed], inputs := str(folder / "inputs.json"))
    theirs = _polygraphy(model, reference, inputs, str(folder / "outputs.json"))
    ratios = (theirs.seconds / ours.seconds, theirs.peak_bytes / ours.peak_bytes)
    compared = ", ".join(map(ratio, ratios)) if ours.status == theirs.status == status else ""
    name = f"A {copy} copy, {batch}x{length} tokens"
    return [name, _cell(ours, status), _cell(theirs, status), compared]


def _verify(model: str, reference: str, *flags: str) -> Usage:
    command = [sys.executable, "-m", "shapeir", "verify", model, "--against", reference, *flags]
    return measure_tree(command, _LIMIT)


def _polygraphy(model: str, reference: str, inputs: str, outputs: str) -> Usage:
    """It takes one model at a time, so the reference's tensors go through a file."""
    command = [sys.executable, "-c", _POLYGRAPHY, "run"]
    flags = ["--onnxrt", "--onnx-outputs", "mark", "all", "--load-inputs", inputs]
    first = measure_tree([*command, reference, *flags, "--save-outputs", outputs], _LIMIT)
    if first.status:
        return first._replace(status=-1)
    second = measure_tree([*command, model, *flags, "--load-outputs", outputs], _LIMIT)
    peak = max(first.peak_bytes, second.peak_bytes)
    return Usage(second.status, first.seconds + second.seconds, peak)


def _cell(usage: Usage, expected: int) -> str:
    if usage.status != expected:
        return f"ended with status {usage.status}"
    return f"{duration(usage.seconds)}, {mebibytes(usage.peak_bytes)}"
