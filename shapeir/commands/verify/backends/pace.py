"""Leaving out the made-up sizes at which a slow backend would stall."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from shapeir.analysis.contract.samples import SampleKind
from shapeir.commands.verify.trials import Trial

MAX_SECONDS = 5
"""How long a run may be expected to take."""

_TELLING_SECONDS = 1
"""A shorter run is mostly overhead, which does not grow with the sizes."""


@dataclass
class Pace:
    """Expects the time of a run to grow with the bytes of its tensors."""

    bytes_at: Callable[[Trial], int]
    _fastest: dict[int, float] = field(default_factory=dict)  # by bytes; a first run also compiles

    def note(self, trial: Trial, seconds: float) -> None:
        size = self.bytes_at(trial)
        self._fastest[size] = min(seconds, self._fastest.get(size, seconds))

    def allows(self, trial: Trial) -> bool:
        if trial.kind is SampleKind.GIVEN or trial.is_thorough or not self._fastest:
            return True
        size, seconds = max(self._fastest.items())
        return seconds < _TELLING_SECONDS or seconds * self.bytes_at(trial) <= MAX_SECONDS * size
