"""How large and how small the values of each float32 tensor are, in real runs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.verify.magnitude import Magnitude
from shapeir.commands.verify.runtime import RunError, Runtime
from shapeir.commands.verify.sessions import Tensors
from shapeir.commands.verify.stepping import Stepper, TripNumbers
from shapeir.commands.verify.storage import StorageError, Stored
from shapeir.tensor import DType

_CHUNK_BYTES = 1 << 22


class Magnitudes:
    """The magnitude of each float32 tensor that has had a value, the weights included."""

    def __init__(self, inference: Inference, runtime: Runtime) -> None:
        self._inference, self._runtime = inference, runtime
        self.of: dict[str, Magnitude] = {}
        self.seen: set[str] = set()  # the tensors of any type
        self._skipped: set[str] = set()

    def measure(self, feeds: Tensors, only_new: bool = False) -> None:
        """Add a run, or only its tensors that had no value yet. They wait on disk until it ends."""
        self._skipped = {*self.seen} if only_new else set()
        with TemporaryDirectory(prefix="shapeir-") as folder:
            path = Path(folder, "values").absolute()
            try:
                Stepper(self._inference, self._runtime, path, self._add).run(feeds)
            except (RunError, StorageError) as error:
                raise RepairError(f"cannot measure the tensors for float16: {error}") from None

    def _add(self, tensor: str, _: TripNumbers, stored: Stored) -> None:
        if tensor in self._skipped:
            return
        inference = self._inference
        is_stored = inference.graph.tensor(tensor).is_constant and tensor not in inference.declared
        if stored.dtype == DType.FLOAT and not (is_stored and tensor in self.seen):
            self.of.setdefault(tensor, Magnitude()).add(_chunks(stored))
        self.seen.add(tensor)


def _chunks(stored: Stored) -> Iterator[NDArray[np.float32]]:
    for start in range(0, stored.size, _CHUNK_BYTES):
        size = min(_CHUNK_BYTES, stored.size - start)
        yield np.frombuffer(stored._replace(offset=stored.offset + start, size=size).read(), "<f4")
