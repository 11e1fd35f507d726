"""Giving dynamic sizes to a model that runs at fixed ones."""

from shapeir.commands.fix.dynamic.batch import BatchRepair
from shapeir.commands.fix.dynamic.lengths import Length
from shapeir.commands.fix.dynamic.repair import DynamicRepair, make_dynamic

__all__ = ["BatchRepair", "DynamicRepair", "Length", "make_dynamic"]
