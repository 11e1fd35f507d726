"""How large and how small the values of each float32 tensor are, in real runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, sqrt
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.verify.runtime import Runtime
from shapeir.commands.verify.sessions import RunError, Tensors
from shapeir.commands.verify.stepping import Stepper, TripNumbers
from shapeir.commands.verify.storage import StorageError, Stored
from shapeir.tensor import DType

MARGIN = 4
"""Other data may give values that are this many times larger or smaller than those seen."""

LARGE = 65504 / MARGIN
"""The greatest magnitude that is safe in float16."""

LEAST_NORMAL = 2.0**-14
"""Below this, float16 has fewer and fewer digits."""

EXACT_UP_TO = 2048
"""float16 holds every whole number up to this."""

_CHUNK_BYTES = 1 << 22


@dataclass
class Magnitude:
    """What the finite values of one tensor were, in all runs together."""

    low: float = 0.0
    high: float = 0.0
    unmasked: float = 0.0  # the greatest magnitude, without the values below `-LARGE`
    least: float = inf  # the least magnitude but 0
    typical: float = inf  # the root mean square of the values but 0, in the run where it was least
    loses_integers: bool = False  # in some run it held only whole numbers, which float16 changes
    size: int = 0  # the most elements

    @property
    def largest(self) -> float:
        return max(self.high, -self.low)

    def add(self, chunks: Iterator[NDArray[np.float32]]) -> None:
        """Take in the values of one run."""
        squares, count, size, is_whole, is_changed = 0.0, 0, 0, True, False
        for chunk in chunks:
            size += chunk.size
            values = self._finite(chunk)
            sizes = np.abs(values)
            largest = float(sizes.max(initial=0))
            unmasked = float(sizes[values >= -LARGE].max(initial=0)) if largest > LARGE else largest
            self.unmasked = max(self.unmasked, unmasked)
            least = float(sizes.min(initial=inf))
            if not least:
                sizes = sizes[sizes > 0]
                least = float(sizes.min(initial=inf))
            self.least = min(self.least, least)
            squares += float(np.einsum("i,i", sizes, sizes, dtype=np.float64))
            count += sizes.size
            is_whole = is_whole and not (sizes[:16] % 1).any() and not (sizes % 1).any()
            if is_whole and EXACT_UP_TO < largest <= LARGE:
                is_changed = is_changed or bool((sizes.astype(np.float16) != sizes).any())
        self.size = max(self.size, size)
        self.typical = min(self.typical, sqrt(squares / count) if count else inf)
        self.loses_integers |= is_whole and is_changed

    def _finite(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if not -inf < low <= high < inf:
            return self._finite(values[np.isfinite(values)])
        self.low, self.high = min(self.low, low), max(self.high, high)
        return values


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
