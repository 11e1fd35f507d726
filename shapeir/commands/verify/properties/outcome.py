"""What the test of a property has shown."""

from __future__ import annotations

from dataclasses import dataclass

from shapeir.commands.verify.agreement import Agreement


@dataclass(frozen=True)
class Outcome:
    name: str
    agreement: Agreement
    how: str | None = None  # what set the last two runs apart
    guessed: str | None = None
    reason: str | None = None  # why it was not tested
