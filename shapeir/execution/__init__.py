"""What a plugin tells of how operators run: the layouts that an engine picks, and their work."""

from shapeir.execution.engines import Engine, Operand, Step
from shapeir.execution.work import MacTable

__all__ = ["Engine", "MacTable", "Operand", "Step"]
