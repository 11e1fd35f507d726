"""Finds a norm that holds its squares in float16."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod, sqrt

from shapeir.plugin import Code, Finding, Node, Severity
from shapeir_passes.numerics.epsilons import computes_in_float16
from shapeir_passes.numerics.flow import FLOAT16_MAX, MOST_STEPS, Flow

FLOAT16_SQUARE = Code(
    "float16-square",
    "A norm holds its squares in float16, where they overflow for values above 255.",
    Severity.WARNING,
    reason="The norm is then inf, and what is divided by it becomes 0. onnxruntime's CPU provider "
    "may hide this by working in float32, so it shows first on a GPU. It is an info if the values "
    "were centred or scaled down first, as then only their spread must stay small, and for "
    "ReduceL2, which a runtime may compute in float32.",
    example="g (float16[N,8] x) => (float16[N,8] y) "
    "{ q = Mul(x, x)  v = ReduceMean(q)  r = Sqrt(v)  y = Div(x, r) }",
    fix="Cast to float32 before the square, and back after the division. In a converter, put the "
    "nodes of the norm on the block list.",
)

_SUMS = ("ReduceSum", "ReduceSumSquare", "ReduceL2")
_MEANS = ("ReduceMean", "GlobalAveragePool", "AveragePool")
_FUSED = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")


@dataclass(frozen=True)
class Square:
    """The square inside a norm, and the nodes from the root back to it."""

    path: tuple[Node, ...]

    @property
    def node(self) -> Node:
        return self.path[-1]

    @property
    def operand(self) -> str:
        return self.node.inputs[0]


def check(flow: Flow) -> Iterator[Finding]:
    for root in flow.nodes("Sqrt", "Pow", "ReduceL2", *_FUSED):
        square = _square_under(flow, root)
        if square is None:
            continue
        # The root itself is small again, so its type only counts if it also does the squaring.
        held = square.path[1:] or square.path
        narrow = [node for node in reversed(held) if flow.is_float16(node.outputs[0])]
        if not narrow or (root.op_type in _FUSED and not computes_in_float16(root)):
            continue
        terms = max(_terms(flow, node) for node in held)
        limit = sqrt(FLOAT16_MAX / terms)
        if not is_normalised(flow, square.operand) and flow.reach(square.operand) > limit:
            # Runtimes may compute ReduceL2 in float32, though the spec defines it with a Mul.
            is_mild = root.op_type in ("ReduceL2", "LayerNormalization") or _is_tamed(
                flow, square.operand
            )
            what = f"the sum of {terms} squares" if terms > 1 else "the square"
            yield FLOAT16_SQUARE.at(
                narrow[0].key,
                f"a norm holds {what} in float16, which overflows for values above {int(limit)}",
                related=[node.key for node in reversed(square.path)],
                cause=f"'{square.operand}' is not proven to stay below that",
                help="compute the norm in float32, from the square to the division",
                severity=Severity.INFO if is_mild else None,
            )


def is_normalised(flow: Flow, tensor: str) -> bool:
    """Return whether a tensor was divided by its own norm or maximum, which keeps it small."""
    node = flow.source(tensor)
    if node is None or node.op_type not in ("Div", "Mul"):
        return bool(node and node.op_type.endswith("Normalization"))
    for factor in node.inputs[node.op_type == "Div" :]:
        divisor = flow.source(factor)
        for _ in range(3):
            if divisor and divisor.op_type in ("Reciprocal", "Div", "Add", "Max", "Clip"):
                divisor = flow.source(divisor.inputs[-1 if divisor.op_type == "Div" else 0])
        if divisor and (divisor.op_type == "ReduceMax" or _square_under(flow, divisor)):
            return True
    return False


def _square_under(flow: Flow, root: Node) -> Square | None:
    """Return the square whose sum or mean a node takes the root of."""
    if root.op_type in ("ReduceL2", *_FUSED):
        return Square((root,))
    is_root = root.op_type == "Pow" and flow.number(root.inputs[-1]) in (0.5, -0.5)
    if not is_root and root.op_type != "Sqrt":
        return None
    paths: list[tuple[tuple[Node, ...], str]] = [((root,), root.inputs[0])]
    for path, tensor in paths:
        node = flow.producer(tensor)
        if node is None or not node.inputs or len(paths) > MOST_STEPS:
            continue
        longer = (*path, node)
        is_reduced = any(step.op_type in (*_SUMS, *_MEANS) for step in longer)
        if is_reduced and _is_square(flow, node):
            return Square(longer)
        if flow.moves(node) or node.op_type in ("Clip", "Relu", "Abs", "Sub", *_SUMS, *_MEANS):
            paths.append((longer, node.inputs[0]))
        elif node.op_type in ("Add", "Sum", "Max", "Mul", "Div", "Reciprocal"):
            paths += ((longer, operand) for operand in node.inputs)
    return None


def _is_square(flow: Flow, node: Node) -> bool:
    if node.op_type == "Mul":
        first, second = flow.source(node.inputs[0]), flow.source(node.inputs[-1])
        return (first is not None and first is second and len(first.outputs) == 1) or (
            node.inputs[0] == node.inputs[-1]
        )
    if node.op_type == "Pow":
        return flow.number(node.inputs[-1]) == 2
    return node.op_type == "ReduceSumSquare"


def _terms(flow: Flow, node: Node) -> int:
    """Return how many squares a node adds up in float16, at the least."""
    if node.op_type not in _SUMS or not flow.is_float16(node.outputs[0]):
        return 1
    before, after = (
        prod(dim for dim in (shape.dims if shape.has_rank else ()) if isinstance(dim, int))
        for shape in map(flow.graph.shape, (node.inputs[0], node.outputs[0]))
    )
    return max(before // max(after, 1), 1)


def _is_tamed(flow: Flow, tensor: str) -> bool:
    """Return whether the mean was taken from a tensor, or a constant scaled it down."""
    node = flow.source(tensor)
    if node is None or node.op_type not in ("Sub", "Mul", "Div"):
        return False
    if node.op_type == "Sub":
        mean = flow.source(node.inputs[-1])
        return mean is not None and mean.op_type in _MEANS
    factors = [abs(number) for number in map(flow.number, node.inputs) if number]
    return any(factor < 1 if node.op_type == "Mul" else factor > 1 for factor in factors)
