"""The sizes of one tensor's values, and those that float16 holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np
from numpy.typing import NDArray

MARGIN = 4
"""Other data may give values that are this many times larger or smaller than those seen."""

LARGE = 65504 / MARGIN
"""The greatest magnitude that is safe in float16."""

LEAST_NORMAL = 2.0**-14
"""Below this, float16 has fewer and fewer digits."""

EXACT_UP_TO = 2048
"""float16 holds every whole number up to this."""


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
