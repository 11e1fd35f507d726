"""One run, seen tensor by tensor. The values wait on disk, so they take no memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from shapeir.analysis.shapes import Inference
from shapeir.commands.verify.runtime import RunError, Runtime, SessionError, new_runtime
from shapeir.commands.verify.stepping import Stepper
from shapeir.commands.verify.storage import StorageError, Stored
from shapeir.commands.verify.stored_arrays import store_value, value_of
from shapeir.files.model_file import ARRAY_DTYPES
from shapeir.graph import Node


@dataclass(frozen=True)
class Observed:
    """One value that a tensor of numbers held."""

    tensor: str  # its unique name in the graph
    trips: tuple[int, ...]  # of the loops around it, from 0, the outermost first
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Recording:
    """It yields its entries in the order in which they were made. Close it to free the disk."""

    def __init__(self) -> None:
        self.failure: str | None = None  # why the entries end before the run does
        self.refusals: Mapping[Node, SessionError] = {}  # the nodes that a backend could not run
        self._stored: dict[Observed, Stored] = {}
        self._folder = TemporaryDirectory(prefix="shapeir-")
        self.path = Path(self._folder.name, "values").absolute()

    def array(self, entry: Observed) -> NDArray[Any]:
        """Read an entry's values. Nothing is cached, and the array may be read-only."""
        array: NDArray[Any] = value_of(self._stored[entry])
        return array

    def add(self, tensor: str, array: NDArray[Any], trips: tuple[int, ...] = ()) -> Observed | None:
        """Keep a copy of an array of numbers as the next entry, or else set `failure`."""
        try:
            stored = None if self.failure else store_value(self.path, array)
        except StorageError as error:
            self.failure = str(error)
            return None
        return self.add_stored(tensor, trips, stored) if stored else None

    def add_stored(self, tensor: str, trips: tuple[int, ...], stored: Stored) -> Observed | None:
        if not stored.is_numeric or stored.dtype not in ARRAY_DTYPES:
            return None
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(stored.dtype))
        entry = Observed(tensor, trips, stored.shape, dtype)
        self._stored[entry] = stored
        return entry

    def close(self) -> None:
        self._folder.cleanup()

    def __iter__(self) -> Iterator[Observed]:
        return iter(self._stored)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def record(
    inference: Inference,
    feeds: Mapping[str, Any],
    runtime: Runtime | None = None,
    backend: Runtime | None = None,
) -> Recording:
    """Run a model's nodes as they are, in onnxruntime or, as far as they go there, on a `backend`.

    The recording has the feeds, the weights and all that the model makes, as far as the run gets.
    Recordings that share a `runtime` share its process and its sessions. It keeps its model.
    """
    with ExitStack() as unfinished, ExitStack() as own:
        recording = unfinished.enter_context(Recording())
        runtime = runtime or own.enter_context(new_runtime())
        stepper = Stepper(inference, runtime, recording.path, recording.add_stored, backend)
        recording.refusals = stepper.refusals
        try:
            stepper.run(feeds)
        except (RunError, StorageError) as error:
            recording.failure = str(error)
        unfinished.pop_all()
    return recording
