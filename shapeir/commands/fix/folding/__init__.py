"""`fix --fold`: removing the nodes that compute what the formulas of the shapes already say."""

from shapeir.commands.fix.folding.rounds import fold

__all__ = ["fold"]
