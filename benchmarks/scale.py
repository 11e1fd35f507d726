"""CPU time and peak memory of whole processes, on very large models and on a tiny one."""

import sys
from collections.abc import Iterator
from pathlib import Path

import onnx

from benchmarks import generated
from benchmarks.processes import Usage, measure
from benchmarks.tables import duration, mebibytes, ratio, table
from benchmarks.tools import GAVE_UP, PEERS

_LIMIT = 20
_STARTS = 7
_SHAPEIR = (sys.executable, "-m", "shapeir")
_PEER = (sys.executable, "-m", "benchmarks.tools")


def run(folder: Path) -> Iterator[str]:
    yield from _start_up(generated.saved(generated.residual(4), folder))
    rows = (_row(name, generated.saved(model, folder)) for name, model in _models(folder))
    yield from table("Scale", ["CPU time and peak memory", "shapeir check", *PEERS], rows)
    rows = (_reading(name, generated.saved(model, folder)) for name, model in _heavy(folder))
    header = ["CPU time and peak memory", "shapeir check", "shapeir check --weights"]
    yield from table("Reading the weights", header, rows)


def _models(folder: Path) -> Iterator[tuple[str, onnx.ModelProto]]:
    yield "Transformer of 10,000 nodes", generated.transformer(10_000)
    yield "Transformer of 100,000 nodes", generated.transformer(100_000)
    yield "Concat of 10,000 inputs", generated.wide_concat(10_000)
    yield "60 strided levels", generated.strided(60)
    yield "30 nested Ifs", generated.nested_if(30)
    yield from _heavy(folder)


def _heavy(folder: Path) -> Iterator[tuple[str, onnx.ModelProto]]:
    yield "1.5 GiB of inline weights", generated.inline_weights(24)
    yield "8 GiB of external weights", generated.external_weights(128, folder / "weights.data")


def _row(name: str, path: Path) -> list[str]:
    commands = [(*_SHAPEIR, "check"), *((*_PEER, peer) for peer in PEERS)]
    return [name, *(_cell(measure([*command, str(path)], _LIMIT)) for command in commands)]


def _reading(name: str, path: Path) -> list[str]:
    command = [*_SHAPEIR, "check", str(path)]
    usages = (measure([*command, *flags], _LIMIT) for flags in ([], ["--weights"]))
    return [name, *map(_cell, usages)]


def _cell(usage: Usage) -> str:
    if usage.timed_out:
        return f"stopped at {_LIMIT} s"
    if usage.status == GAVE_UP:
        return f"gave up after {duration(usage.seconds)}"
    if usage.status:
        return f"failed with status {usage.status}"
    return f"{duration(usage.seconds)}, {mebibytes(usage.peak_bytes)}"


def _start_up(tiny: Path) -> Iterator[str]:
    commands = {
        '`python -c "import onnx"`': (sys.executable, "-c", "import onnx"),
        "`shapeir check` on a tiny model": (*_SHAPEIR, "check", str(tiny)),
        "`shapeir --version`": (*_SHAPEIR, "--version"),
    }
    rounds = [[measure(command, _LIMIT) for command in commands.values()] for _ in range(_STARTS)]
    fastest = [min(usages, key=lambda usage: usage.seconds) for usages in zip(*rounds)]
    rows = (
        [name, _cell(usage), ratio(usage.seconds / fastest[0].seconds)]
        for name, usage in zip(commands, fastest)
    )
    return table("Start-up", ["Command", "CPU time and peak memory", "Ratio of times"], rows)
