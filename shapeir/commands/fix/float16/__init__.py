"""Converting a model to float16, apart from the nodes that need float32."""

from shapeir.commands.fix.float16.conversion import Conversion, to_float16
from shapeir.commands.fix.float16.widening import widened

__all__ = ["Conversion", "to_float16", "widened"]
