"""The integer algebra of dims. It knows nothing of ONNX."""

from shapeir.dims.choices import broadcast, clamp, indicator, maximum, minimum, select, truth
from shapeir.dims.conditions import (
    Condition,
    all_of,
    any_of,
    divisible,
    eq,
    ge,
    gt,
    le,
    lt,
    ne,
    negate,
    symbols_in,
)
from shapeir.dims.division import ceildiv, round_up
from shapeir.dims.expr import (
    Dim,
    Expr,
    Origin,
    Symbol,
    bounds,
    origin_of,
    product,
    symbols_of,
    total,
)
from shapeir.dims.parsing import parse_dim
from shapeir.dims.printing import format_dim
from shapeir.dims.proofs import prove_eq, prove_le, prove_lt
from shapeir.dims.substitution import evaluate
from shapeir.dims.symbols import symbol

__all__ = [
    "Condition",
    "Dim",
    "Expr",
    "Origin",
    "Symbol",
    "all_of",
    "any_of",
    "bounds",
    "broadcast",
    "ceildiv",
    "clamp",
    "divisible",
    "eq",
    "evaluate",
    "format_dim",
    "ge",
    "gt",
    "indicator",
    "le",
    "lt",
    "maximum",
    "minimum",
    "ne",
    "negate",
    "origin_of",
    "parse_dim",
    "product",
    "prove_eq",
    "prove_le",
    "prove_lt",
    "round_up",
    "select",
    "symbol",
    "symbols_in",
    "symbols_of",
    "total",
    "truth",
]
