"""CPU time from a file to an annotated model, within one process."""

import gc
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

from benchmarks import generated, hub
from benchmarks.tables import duration, ratio, table
from benchmarks.tools import PEERS, TOOLS, Tool

_MOST_REPEATS = 7
_SECONDS_OF_REPEATS = 3


class _Timing(NamedTuple):
    seconds: float
    finished: bool


def run(folder: Path) -> Iterator[str]:
    first = generated.saved(generated.transformer(1), folder)
    for tool in TOOLS.values():
        tool(first)  # so that no import is timed
    published = {entry.name: model for entry, model in hub.download_all().items()}
    models = {
        "Residual network": generated.residual(48),
        "Small transformer": generated.transformer(1_000),
        "Large transformer": generated.transformer(5_000),
        **published,
    }
    rows = (_row(name, model, folder) for name, model in models.items())
    yield from table("Speed", ["CPU time, and its ratio to shapeir's", "Nodes", *TOOLS], rows)
    if not published:
        yield hub.SKIPPED


def _row(name: str, model: onnx.ModelProto, folder: Path) -> list[str]:
    path = generated.saved(model, folder)
    ours = _fastest(TOOLS["shapeir"], path)
    peers = (_cell(_fastest(tool, path), ours) for tool in PEERS.values())
    return [name, f"{len(model.graph.node):,}", _cell(ours), *peers]


def _cell(timing: _Timing, ours: _Timing | None = None) -> str:
    if not timing.finished:
        return f"gave up after {duration(timing.seconds)}"
    compared = f", {ratio(timing.seconds / ours.seconds)}" if ours else ""
    return duration(timing.seconds) + compared


def _fastest(tool: Tool, path: Path) -> _Timing:
    timings: list[_Timing] = []
    while len(timings) < _MOST_REPEATS and sum(t.seconds for t in timings) < _SECONDS_OF_REPEATS:
        gc.collect()
        start = time.process_time()
        finished = tool(path).finished
        timings.append(_Timing(time.process_time() - start, finished))
    return min(timings)
