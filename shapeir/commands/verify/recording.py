"""One run, seen tensor by tensor. The values wait on disk, so they take no memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.runtime import Ending, new_runtime


@dataclass(frozen=True)
class Observed:
    """One value that a tensor held."""

    tensor: str  # its unique name in the graph
    trips: tuple[int, ...]  # of the loops around it, from 0, the outermost first
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Recording:
    """Its `entries` are in the order in which they were made. Close it to free the disk."""

    def __init__(self) -> None:
        self.failure: str | None = None  # why the entries end before the run does
        self._readers: dict[Observed, Callable[[], NDArray[Any]]] = {}
        self._folder = TemporaryDirectory(prefix="shapeir-")

    @property
    def entries(self) -> list[Observed]:
        return [*self._readers]

    def array(self, entry: Observed) -> NDArray[Any]:
        """Read an entry's values. Nothing is cached, and the array may be read-only."""
        return self._readers[entry]()

    def add(self, tensor: str, array: NDArray[Any], trips: tuple[int, ...] = ()) -> Observed:
        """Keep a copy of an array of numbers, as the next entry."""
        entry = Observed(tensor, trips, array.shape, array.dtype)
        path = Path(self._folder.name, str(len(self._readers)))
        path.write_bytes(array.tobytes())
        self._readers[entry] = partial(_read, path, entry)
        return entry

    def close(self) -> None:
        self._folder.cleanup()

    def __iter__(self) -> Iterator[Observed]:
        return iter(self._readers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def record(inference: Inference, feeds: Mapping[str, Any]) -> Recording:
    """Run a model's nodes as they are, and keep its feeds, its weights and all that it makes."""
    graph, recording, model = inference.graph, Recording(), onnx.ModelProto()
    weights = {node.outputs[0]: graph.constant(node.outputs[0]) for node in graph.stored}
    made = [name for node in graph.main.nodes for name in node.outputs if name]
    model.CopyFrom(graph.file.proto)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made)
    with new_runtime() as runtime:
        if (answer := runtime.load(graph.file, model)).ending is Ending.DONE:
            answer = runtime.outputs(feeds)
    recording.failure = answer.brief_message or None
    for name, array in {**weights, **feeds, **dict(zip(made, answer.trace))}.items():
        if isinstance(array, np.ndarray) and array.dtype.kind not in "OUS":
            recording.add(name, array)
    return recording


def _read(path: Path, entry: Observed) -> NDArray[Any]:
    return np.frombuffer(path.read_bytes(), entry.dtype).reshape(entry.shape)
