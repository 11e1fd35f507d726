"""`shapeir fix --fold` beside onnxslim: whole processes, from a file to a file."""

import sys
from collections.abc import Iterator
from pathlib import Path

import onnx

from benchmarks import generated, hub
from benchmarks.processes import Usage, measure
from benchmarks.tables import duration, mebibytes, ratio, table

_LIMIT = 120
_ONNXSLIM = "import sys, onnxslim; onnxslim.slim(sys.argv[1], sys.argv[2])"


def run(folder: Path) -> Iterator[str]:
    published = {entry.name: model for entry, model in hub.download_all().items()}
    models = {
        "Small transformer": generated.transformer(1_000),
        "Large transformer": generated.transformer(5_000),
        **published,
    }
    header = ["CPU time, peak memory, nodes left", "Nodes", "shapeir", "onnxslim", "Ratio of times"]
    yield from table("Folding", header, (_row(*named, folder) for named in models.items()))
    if not published:
        yield hub.SKIPPED


def _row(name: str, model: onnx.ModelProto, folder: Path) -> list[str]:
    path = str(generated.saved(model, folder))
    our_file, their_file = folder / "folded.onnx", folder / "slimmed.onnx"
    command = [sys.executable, "-m", "shapeir", "fix", path, "--fold", "-o", str(our_file)]
    ours = measure(command, _LIMIT)
    theirs = measure([sys.executable, "-c", _ONNXSLIM, path, str(their_file)], _LIMIT)
    compared = "" if ours.status or theirs.status else ratio(theirs.seconds / ours.seconds)
    cells = _cell(ours, our_file), _cell(theirs, their_file)
    return [name, f"{_operators(model):,}", *cells, compared]


def _cell(usage: Usage, written: Path) -> str:
    if usage.timed_out:
        return f"stopped at {_LIMIT} s"
    if usage.status:
        return f"failed with status {usage.status}"
    left = _operators(onnx.load(written, load_external_data=False))
    written.unlink()
    return f"{duration(usage.seconds)}, {mebibytes(usage.peak_bytes)}, {left:,}"


def _operators(model: onnx.ModelProto) -> int:
    """Count the nodes of the main graph but for Constants, which onnxslim makes initializers."""
    return sum(node.op_type != "Constant" for node in model.graph.node)
