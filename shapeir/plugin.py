"""All that a plugin imports. The built-in passes use nothing else of shapeir."""

from shapeir.contract import Contract
from shapeir.dims import (
    Condition,
    Dim,
    Origin,
    Symbol,
    all_of,
    any_of,
    ceildiv,
    divisible,
    eq,
    evaluate,
    ge,
    gt,
    le,
    lt,
    maximum,
    minimum,
    ne,
    origin_of,
    product,
    total,
)
from shapeir.errors import OptionError
from shapeir.findings import Code, Finding, Severity
from shapeir.findings.operators import INVALID_PERMUTATION
from shapeir.graph import Graph, Node
from shapeir.graph.claims import Claim, claims
from shapeir.inference import Inference, Op, Sizes, Value, infer_shapes, rule
from shapeir.ops.standard.elementwise import BROADCASTING, UNARY
from shapeir.pipeline import Context, Pass
from shapeir.tensor import (
    DType,
    Layout,
    MapType,
    OptionalType,
    Permutation,
    SequenceType,
    TensorShape,
    Type,
    describe,
)
from shapeir.tensor.containers import innermost
from shapeir.wording import counted, listed, suggestion

__all__ = [
    "BROADCASTING",
    "INVALID_PERMUTATION",
    "UNARY",
    "Claim",
    "Code",
    "Condition",
    "Context",
    "Contract",
    "DType",
    "Dim",
    "Finding",
    "Graph",
    "Inference",
    "Layout",
    "MapType",
    "Node",
    "Op",
    "OptionError",
    "OptionalType",
    "Origin",
    "Pass",
    "Permutation",
    "SequenceType",
    "Severity",
    "Sizes",
    "Symbol",
    "TensorShape",
    "Type",
    "Value",
    "all_of",
    "any_of",
    "ceildiv",
    "claims",
    "counted",
    "describe",
    "divisible",
    "eq",
    "evaluate",
    "ge",
    "gt",
    "infer_shapes",
    "innermost",
    "le",
    "listed",
    "lt",
    "maximum",
    "minimum",
    "ne",
    "origin_of",
    "product",
    "rule",
    "suggestion",
    "total",
]
