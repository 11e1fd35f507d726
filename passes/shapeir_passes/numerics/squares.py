"""Finds a norm that holds its squares in float16."""

from collections.abc import Iterator
from math import sqrt

from shapeir.plugin import Code, Culprit, Finding, Interval, Node, Severity, listed
from shapeir_passes.numerics.epsilons import computes_in_float16
from shapeir_passes.numerics.model import FLOAT16_MAX, Model

FLOAT16_SQUARE = Code(
    "float16-square",
    "A norm holds its squares in float16, where they overflow for values above 255.",
    Severity.WARNING,
    reason="The norm is then inf, and what is divided by it becomes 0. onnxruntime's CPU provider "
    "may hide this by working in float32, so it shows first on a GPU. A warning needs evidence: a "
    "float16 input or a range from `--value` leads to such values, or a converter has changed the "
    "Cast before the square to float16. It is always an info if the values were centred or scaled "
    "down first, and for ReduceL2, which a runtime may compute in float32.",
    example="g (float16[N,8] x) => (float16[N,8] y) "
    "{ q = Mul(x, x)  v = ReduceMean(q)  r = Sqrt(v)  y = Div(x, r) }",
    fix="Run `shapeir fix --float16` with real inputs. Or cast to float32 before the square, and "
    "back after the division: in another converter, put those nodes on the block list.",
)

_SUMS = ("ReduceSum", "ReduceSumSquare", "ReduceL2", "MatMul", "Gemm", "Einsum")
_MEANS = ("ReduceMean", "GlobalAveragePool", "AveragePool")
_FUSED = ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
# Runtimes may compute ReduceL2 in float32, though the spec defines it with a Mul.
_MAY_WIDEN = ("ReduceL2", "LayerNormalization")


def check(model: Model) -> Iterator[Finding]:
    for root in model.nodes("Sqrt", "Pow", "ReduceL2", *_FUSED):
        if not (path := _path_to_square(model, root)):
            continue
        square, operand = path[-1], path[-1].inputs[0]
        # The root itself is small again, so its type only counts if it also does the squaring.
        held = path[1:] or path
        narrow = [node for node in reversed(held) if model.is_float16(node.outputs[0])]
        if not narrow or (root.op_type in _FUSED and not computes_in_float16(root)):
            continue
        terms = max(_terms(model, node) for node in held)
        limit = sqrt(FLOAT16_MAX / terms)
        if not is_normalised(model, operand) and model.reach(operand) > limit:
            is_mild = root.op_type in _MAY_WIDEN or _is_tamed(model, operand)
            evidence = None if is_mild else _evidence(model, operand, limit)
            what = f"the sum of {terms} squares" if terms > 1 else "the square"
            yield FLOAT16_SQUARE.at(
                narrow[0].key,
                f"a norm holds {what} in float16, which overflows for values above {int(limit)}",
                related=[node.key for node in reversed(path)],
                cause=evidence or f"'{operand}' is not proven to stay below that",
                culprits=[_culprit(model, square, narrow[0])],
                help="use shapeir fix --float16, or compute the norm in float32 from the square "
                "to the division",
                severity=None if evidence else Severity.INFO,
            )


def _culprit(model: Model, square: Node, first_narrow: Node) -> Culprit:
    """Return what puts the squares in float16."""
    maker = model.graph.producers[square.inputs[0]]
    if square.op_type in _FUSED:
        return Culprit(square.key, "stash_type")
    if _casts_in_vain(model, maker):
        return Culprit(maker.key, "to")
    return Culprit(first_narrow.key, "to" if first_narrow.op_type == "Cast" else None)


def _casts_in_vain(model: Model, node: Node) -> bool:
    return node.op_type == "Cast" and all(map(model.is_float16, (*node.inputs, *node.outputs)))


def _evidence(model: Model, tensor: str, limit: float) -> str | None:
    """Return why a tensor is expected to pass a limit. Most that have no known bound do not."""
    maker = model.graph.producers[tensor]
    if _casts_in_vain(model, maker):
        return f"{maker.key} casts float16 to float16, so the norm was probably written for float32"
    for witness in model.witnesses_in_full_range(tensor):
        if abs(witness.number) > limit:
            given = listed([f"'{name}' is {number:.6g}" for name, number in sorted(witness.given)])
            if witness.operands and given:
                return f"'{tensor}' reaches {witness.number:.6g} where {given}"
            return f"'{tensor}' can be {witness.number:.6g}"
    return None


def is_normalised(model: Model, tensor: str) -> bool:
    """Return whether a tensor was divided by its own norm or maximum, which keeps it small."""
    maker = model.copies.maker
    node = maker(tensor)
    if node.op_type not in ("Div", "Mul"):
        return node.op_type.endswith("Normalization")
    for factor in node.inputs[node.op_type == "Div" :]:
        divisor = maker(factor)
        while divisor.op_type in ("Reciprocal", "Div", "Add", "Max", "Clip"):
            divisor = maker(divisor.inputs[-1 if divisor.op_type == "Div" else 0])
        if divisor.op_type == "ReduceMax" or _path_to_square(model, divisor):
            return True
    return False


def _path_to_square(model: Model, root: Node) -> tuple[Node, ...] | None:
    """Return the nodes from a root back to the square whose sum or mean it takes."""
    if root.op_type in ("ReduceL2", *_FUSED):
        return (root,)
    is_root = root.op_type == "Pow" and model.copies.number(root.inputs[-1]) in (0.5, -0.5)
    if not is_root and root.op_type != "Sqrt":
        return None
    paths: list[tuple[tuple[Node, ...], str]] = [((root,), root.inputs[0])]
    seen = {root.inputs[0], ""}
    for path, tensor in paths:
        node = model.graph.producers[tensor]
        longer = (*path, node) if node.is_operator and not node.bodies else path
        is_reduced = any(step.op_type in (*_SUMS, *_MEANS) for step in longer)
        if is_reduced and _is_square(model, node):
            return longer
        operands = model.copies.before(tensor)
        if node.op_type in ("Clip", "Relu", "Abs", "Sub", "ReduceMax", *_SUMS, *_MEANS):
            operands = [node.inputs[0]]
        elif node.op_type in ("Add", "Sum", "Max", "Mul", "Div", "Reciprocal", "Where"):
            operands = [*node.inputs]
        paths += ((longer, operand) for operand in operands if operand not in seen)
        seen.update(operands)
    return None


def _is_square(model: Model, node: Node) -> bool:
    if node.op_type == "MatMul" and node.inputs[0] == node.inputs[1]:
        return len(model.graph.shape(node.inputs[0]).dims) == 1  # else it is a power of a matrix
    if node.op_type in ("Mul", "MatMul", "Gemm", "Einsum") and len(node.inputs) > 1:
        return model.copies.source(node.inputs[0]) == model.copies.source(node.inputs[1])
    if node.op_type == "Pow":
        return model.copies.number(node.inputs[-1]) == 2
    return node.op_type == "ReduceSumSquare"


def _terms(model: Model, node: Node) -> int:
    """Return how many squares a node adds up in float16. A dynamic axis counts as short."""
    if node.op_type not in _SUMS or not model.is_float16(node.outputs[0]):
        return 1
    total = model.witnesses.image(node, node.inputs[:2], Interval(1, 1))[0]
    count = total.high**2 if node.op_type == "ReduceL2" else total.high
    return max(round(count), 1) if total.is_bounded and total.has_finite else 1


def _is_tamed(model: Model, tensor: str) -> bool:
    """Return whether the mean was taken from a tensor, or a constant scaled it down."""
    node = model.copies.maker(tensor)
    if node.op_type not in ("Sub", "Mul", "Div"):
        return False
    if node.op_type == "Sub":
        return model.copies.maker(node.inputs[-1]).op_type in _MEANS
    factors = [abs(number) for number in map(model.copies.number, node.inputs) if number]
    return any(factor < 1 if node.op_type == "Mul" else factor > 1 for factor in factors)
