"""The values that each tensor may hold, from constants, operators and the ranges given."""

from shapeir.analysis.ranges.walk import ValueRanges, value_ranges
from shapeir.inference.intervals import Interval

__all__ = ["Interval", "ValueRanges", "value_ranges"]
