"""Giving dynamic sizes to a model that runs at fixed ones."""

from shapeir.commands.fix.dynamic.batch import BatchRepair
from shapeir.commands.fix.dynamic.lengths import Length, LengthRepair
from shapeir.commands.fix.dynamic.repair import make_dynamic

__all__ = ["BatchRepair", "Length", "LengthRepair", "make_dynamic"]
