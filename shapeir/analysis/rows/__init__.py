"""Following the batch axis, to prove that a batch gives what its rows give one at a time."""

from shapeir.analysis.rows.verdict import follow_rows

__all__ = ["follow_rows"]
