"""All that a plugin imports. The built-in passes use nothing else of shapeir."""

from shapeir.analysis.batch import Batch
from shapeir.analysis.constant_results import constant_results
from shapeir.analysis.contract import Contract
from shapeir.analysis.contract.limits import WorstCase, worst_case
from shapeir.analysis.contract.samples import typical
from shapeir.analysis.cost import Costs, MacTable, costs
from shapeir.analysis.layout.engines import Engine, Operand, Step
from shapeir.analysis.layout.plan import Plan
from shapeir.analysis.layout.planning import layout_plan
from shapeir.analysis.manager import Analyses
from shapeir.analysis.ranges import Interval, value_ranges
from shapeir.analysis.ranges.weights import survey
from shapeir.analysis.ranges.witness import Extent, Witness
from shapeir.analysis.ranges.witnesses import Witnesses
from shapeir.analysis.shapes import Inference, Sizes, infer_shapes
from shapeir.analysis.tracing import suspicions
from shapeir.dims import (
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
    symbol,
    total,
)
from shapeir.dims.sets import IntegerSet
from shapeir.errors import OptionError
from shapeir.findings import Code, Culprit, Finding, Severity
from shapeir.findings.operators import INVALID_PERMUTATION
from shapeir.graph import Graph, Node
from shapeir.graph.claims import Claim, claims
from shapeir.graph.ports import Port
from shapeir.inference import Axis, AxisMap, Dialect, Op, Trait, Use, Whole, numbered, rule
from shapeir.inference.mac_op import MacOp
from shapeir.inference.range_op import RangeOp
from shapeir.ops.standard.elementwise import BROADCASTING, UNARY
from shapeir.pipeline import Context, Pass, as_pass
from shapeir.pipeline.repairs import repairs
from shapeir.pipeline.target import Target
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
from shapeir.wording import byte_size, counted, listed, suggestion

__all__ = [
    "BROADCASTING",
    "INVALID_PERMUTATION",
    "UNARY",
    "Analyses",
    "Axis",
    "AxisMap",
    "Batch",
    "Claim",
    "Code",
    "Context",
    "Contract",
    "Costs",
    "Culprit",
    "DType",
    "Dialect",
    "Dim",
    "Engine",
    "Extent",
    "Finding",
    "Graph",
    "Inference",
    "IntegerSet",
    "Interval",
    "Layout",
    "MacOp",
    "MacTable",
    "MapType",
    "Node",
    "Op",
    "Operand",
    "OptionError",
    "OptionalType",
    "Origin",
    "Pass",
    "Permutation",
    "Plan",
    "Port",
    "RangeOp",
    "SequenceType",
    "Severity",
    "Sizes",
    "Step",
    "Symbol",
    "Target",
    "TensorShape",
    "Trait",
    "Type",
    "Use",
    "Whole",
    "Witness",
    "Witnesses",
    "WorstCase",
    "all_of",
    "any_of",
    "as_pass",
    "byte_size",
    "ceildiv",
    "claims",
    "constant_results",
    "costs",
    "counted",
    "describe",
    "divisible",
    "eq",
    "evaluate",
    "ge",
    "gt",
    "infer_shapes",
    "innermost",
    "layout_plan",
    "le",
    "listed",
    "lt",
    "maximum",
    "minimum",
    "ne",
    "numbered",
    "origin_of",
    "product",
    "repairs",
    "rule",
    "suggestion",
    "survey",
    "suspicions",
    "symbol",
    "total",
    "typical",
    "value_ranges",
    "worst_case",
]
