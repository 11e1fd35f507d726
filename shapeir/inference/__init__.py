"""The forward sweep, and all that a shape rule sees of it."""

from shapeir.inference.dialects import Dialect
from shapeir.inference.op import Op
from shapeir.inference.records import Requirement
from shapeir.inference.rules import Fold, Rule, RuleBook, folds, rule
from shapeir.inference.values import Columns, Contents, Element, Ratio, Span, Value

__all__ = [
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
    "Value",
    "folds",
    "rule",
]
