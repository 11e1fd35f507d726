"""Finds a softmax over a row that a mask can fill with -inf."""

from collections.abc import Iterator
from math import inf, isinf, nan

from shapeir.plugin import Code, Extent, Finding, Node, Severity, Witness
from shapeir_passes.numerics.model import BIAS_SLOTS, Model

MASKED_ROW_IS_NAN = Code(
    "masked-row-is-nan",
    "A mask can set a whole row to -inf, and the softmax of that row is NaN.",
    Severity.WARNING,
    reason="A row of padding does that, and so does left padding under a causal mask. The next "
    "MatMul spreads the NaN to the real tokens. A causal mask alone keeps the diagonal, and is not "
    "reported. Nor is a NaN that a Where replaces afterwards. A finite mask counts if it "
    "overflows. For the standard Attention operator it is only an info, because onnxruntime gives "
    "zeros there.",
    example="g (float[N,T] x, bool[N,T] keep) => (float[N,T] y) <float low = {-inf}> "
    "{ s = Where(keep, x, low)  y = Softmax(s) }",
    fix="Mask with a finite number, such as `torch.finfo(dtype).min`, or replace the NaN after the "
    "softmax.",
)

_APPLY_MASKS = ("Where", "Mul", "Log")
_READ_ROWS = ("Softmax", "LogSoftmax", "Exp", "ReduceMax", "ReduceLogSumExp")


def bias(node: Node) -> str:
    """Return what a fused attention adds to its scores, or ""."""
    slot = BIAS_SLOTS.get((node.domain, node.op_type))
    return node.inputs[slot] if slot and slot < len(node.inputs) else ""


def check(model: Model) -> Iterator[Finding]:
    """Look at fused attention, which hides its softmax."""
    for node in model.nodes("Attention", "MultiHeadAttention"):
        for row in filter(_is_masked_row, model.witnesses.of(bias(node))):
            result = Witness(node, node.outputs[0], nan, row.extent, row.given)
            if model.is_harmful(result):
                yield _finding(node, row)


def emptied(model: Model, witness: Witness) -> Finding | None:
    """Return the finding for a NaN or inf, if a row of -inf in a softmax leads to it."""
    if witness.number == -inf:
        return None
    for step in witness.path():
        for row in filter(_is_masked_row, step.operands if step.node.op_type in _READ_ROWS else ()):
            if _is_mask(model, row):
                return _finding(step.node, row)
    return None


def _is_masked_row(witness: Witness) -> bool:
    return witness.number == -inf and witness.extent >= Extent.ROW


def _is_mask(model: Model, row: Witness) -> bool:
    """Return whether -inf comes from a constant, or is the logarithm of a mask and not of data."""
    steps = row.extremes()
    origin = steps[-1]
    if origin.node.op_type != "Log":
        return not origin.operands and origin.node.op_type != "input"
    is_added = any(step.node.op_type in ("Add", "Sum", "Sub") for step in steps)
    is_from_flags = any(not model.copies.dtype(step.tensor).is_float for step in origin.path())
    return not origin.is_assumed and (is_added or is_from_flags)


def _finding(softmax: Node, row: Witness) -> Finding:
    steps = row.extremes()
    applied = [step for step in steps if step.given and step.node.op_type in _APPLY_MASKS]
    place = (applied or steps)[-1]
    hider = [step for step in place.path() if step.given][-1:] or [place]
    origin = hider[0].node
    if origin.op_type == "input":
        cause = f"the input '{origin.outputs[0]}' can hide every position of a row"
    else:
        cause = f"{origin.key} hides every position of some row"
    first = [step for step in steps if isinf(step.number)][-1]
    overflow = first.node if first is not steps[-1] else None
    if overflow:
        cause += f", and {overflow.key} turns a finite constant into -inf"
    elif first.node is not origin:
        cause += f", and the -inf comes from {first.node.key}"
    # The standard Attention has a guard for such rows in onnxruntime and in onnx's evaluator.
    is_guarded = (softmax.domain, softmax.op_type) == ("", "Attention")
    result = "Attention gives zeros only if the runtime guards against it" if is_guarded else ""
    return MASKED_ROW_IS_NAN.at(
        place.node.key,
        f"a whole row can be masked with -inf, and then {result or 'its softmax is NaN'}",
        related=[node.key for node in (softmax, overflow, origin) if node],
        cause=cause,
        culprits=dict.fromkeys((first.node.key, origin.key)),
        help="mask with a finite number that the type holds, or replace the NaN after the softmax",
        severity=Severity.INFO if is_guarded else None,
    )
