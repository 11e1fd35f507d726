"""The forward sweep, and all that a shape rule sees of it."""

from shapeir.inference.axes import Axis, AxisMap, Trait, Use, Whole, numbered
from shapeir.inference.dialects import Dialect
from shapeir.inference.op import Op
from shapeir.inference.records import Requirement
from shapeir.inference.rules import Fold, Rule, RuleBook, folds, rule
from shapeir.inference.values import Columns, Contents, Element, Ratio, Span, Value

__all__ = [
    "Axis",
    "AxisMap",
    "Columns",
    "Contents",
    "Dialect",
    "Element",
    "Fold",
    "Op",
    "Ratio",
    "Requirement",
    "Rule",
    "RuleBook",
    "Span",
    "Trait",
    "Use",
    "Value",
    "Whole",
    "folds",
    "numbered",
    "rule",
]
