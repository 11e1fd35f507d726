"""Converting a model to float16, apart from the nodes that need float32."""

from shapeir.commands.fix.float16.conversion import UNDONE, Conversion, to_float16
from shapeir.commands.fix.float16.errors import difference
from shapeir.commands.fix.float16.widening import widened

__all__ = ["UNDONE", "Conversion", "difference", "to_float16", "widened"]
