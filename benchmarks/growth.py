"""CPU time on models with hard formulas or many inputs, against that on a far larger plain one."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

from benchmarks import families
from benchmarks.processes import measure
from benchmarks.tables import duration, ratio, table

_LIMIT = 40
_ROUNDS = 3


class _Case(NamedTuple):
    command: str
    title: str
    build: Callable[[int], onnx.ModelProto]
    size: int


_PLAIN = _Case("check", "residual blocks", families.residual, 30_000)
_HARD = (
    _Case("check", "summed inputs, each with an unnamed batch", families.ensemble, 100),
    _Case("check", "embeddings, each with an unnamed batch", families.recommender, 1000),
    _Case("check", "inputs, each with an output of its own", families.heads, 1000),
    _Case("check", "attention layers with unnamed cache dims", families.decoder, 100),
    _Case("check", "Ifs that pad to a window", families.branches, 1500),
    _Case("cost", "experts, each with a NonZero", families.experts, 480),
    _Case("cost", "chunks of a traced loop", families.chunks, 100),
    _Case("fix --dynamic-batch", "inputs of one Concat", families.columns, 1200),
)


def run(folder: Path) -> Iterator[str]:
    header = ["Command and model", "CPU time", "Ratio to the first row", "At ten times the size"]
    return table("Growth", header, _rows(folder))


def _rows(folder: Path) -> Iterator[list[str]]:
    tiny = _saved(families.residual(1), folder / "tiny.onnx")
    cases = (_PLAIN, *_HARD)
    runs = [(command, tiny) for command in dict.fromkeys(case.command for case in cases)]
    for index, case in enumerate(cases):
        runs.append((case.command, _saved(case.build(case.size), folder / f"{index}.onnx")))
    # Taking turns spreads a busy spell of the machine over all the rows.
    rounds = [[_seconds(*run) for run in runs] for _ in range(_ROUNDS)]
    fastest = dict(zip(runs, map(min, zip(*rounds))))
    times = [
        fastest[command, path] - fastest[command, tiny] for command, path in runs[-len(cases) :]
    ]
    for case, seconds in zip(cases, times):
        tenfold = ""
        if case is not _PLAIN:
            large = _seconds(
                case.command, _saved(case.build(10 * case.size), folder / "large.onnx")
            )
            start_up = fastest[case.command, tiny]
            tenfold = duration(large - start_up) if large < _LIMIT else f"stopped at {_LIMIT} s"
        name = f"`{case.command}`, {case.size:,} {case.title}"
        yield [name, duration(seconds), ratio(seconds / times[0]), tenfold]


def _saved(model: onnx.ModelProto, path: Path) -> Path:
    onnx.save(model, path)
    return path


def _seconds(command: str, path: Path) -> float:
    arguments = [*command.split(), str(path)]
    if arguments[0] == "fix":
        arguments += ["-o", str(path.with_name("fixed.onnx"))]
    usage = measure([sys.executable, "-m", "shapeir", *arguments], _LIMIT)
    if usage.status and not usage.timed_out:
        raise RuntimeError(f"shapeir {command} {path} ended with status {usage.status}")
    return _LIMIT if usage.timed_out else usage.seconds
