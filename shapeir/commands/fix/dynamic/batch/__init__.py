"""Giving a dynamic batch to a model that runs at one batch size."""

from shapeir.commands.fix.dynamic.batch.repair import BatchRepair, make_batch_dynamic

__all__ = ["BatchRepair", "make_batch_dynamic"]
