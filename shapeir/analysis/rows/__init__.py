"""Following the batch axis, to prove that a batch gives what its rows give one at a time."""

from shapeir.analysis.rows.verdict import RowVerdict, follow_rows

__all__ = ["RowVerdict", "follow_rows"]
