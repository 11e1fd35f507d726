"""Turns a constant that was frozen at one size into operators that compute it at any size."""

from shapeir.commands.fix.dynamic.tables.table import TableError
from shapeir.commands.fix.dynamic.tables.writing import recompute

__all__ = ["TableError", "recompute"]
