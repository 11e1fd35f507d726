"""Making a length, a height or a width dynamic: an axis whose positions may be combined."""

from shapeir.commands.fix.dynamic.lengths.repair import Length, LengthRepair, make_lengths_dynamic

__all__ = ["Length", "LengthRepair", "make_lengths_dynamic"]
