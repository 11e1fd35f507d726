"""Finds a softmax over a row that a mask can fill with -inf."""

from collections.abc import Iterator
from math import inf

from shapeir.plugin import Code, Finding, Node, Severity
from shapeir_passes.numerics.fills import Fill, Fills
from shapeir_passes.numerics.flow import Flow
from shapeir_passes.numerics.masks import Masks

MASKED_ROW_IS_NAN = Code(
    "masked-row-is-nan",
    "A mask can set a whole row to -inf, and the softmax of that row is NaN.",
    Severity.WARNING,
    reason="A row of padding does that, and so does left padding under a causal mask. The next "
    "MatMul spreads the NaN to the real tokens. A causal mask alone keeps the diagonal, and is not "
    "reported. Nor is a NaN that a Where replaces afterwards.",
    example="g (float[N,T] x, bool[N,T] keep) => (float[N,T] y) <float low = {-inf}> "
    "{ s = Where(keep, x, low)  y = Softmax(s) }",
    fix="Mask with a finite number, such as `torch.finfo(dtype).min`, or replace the NaN after the "
    "softmax.",
)

_BIAS_SLOTS = {
    ("", "Attention"): 3,
    ("com.microsoft", "Attention"): 5,
    ("com.microsoft", "MultiHeadAttention"): 5,
}


def softmax_operand(flow: Flow, node: Node) -> str:
    """Return the scores or the bias that a node takes the softmax of, or "" if it takes none."""
    if node.op_type in ("Softmax", "LogSoftmax"):
        return node.inputs[0]
    if node.op_type == "Exp":
        readers = [reader for reader, _ in flow.readers(node.outputs[0])]
        if not {"ReduceSum", "Div"} <= {reader.op_type for reader in readers}:
            return ""
        shift = flow.producer(node.inputs[0])
        return shift.inputs[0] if shift and shift.op_type == "Sub" else node.inputs[0]
    slot = _BIAS_SLOTS.get((node.domain, node.op_type))
    return node.inputs[slot] if slot and slot < len(node.inputs) else ""


def check(flow: Flow, fills: Fills) -> Iterator[Finding]:
    masks = Masks(flow)
    for node in flow.nodes("Softmax", "LogSoftmax", "Exp", "Attention", "MultiHeadAttention"):
        for fill in fills.of(softmax_operand(flow, node)):
            witness = _witness(flow, masks, node, fill)
            if witness and not _is_replaced(flow, node, witness):
                yield _finding(node, fill, witness)
                break


def _witness(flow: Flow, masks: Masks, softmax: Node, fill: Fill) -> Node | None:
    """Return what lets a fill of -inf cover a whole row."""
    if fill.number != -inf or not fill.fills_a_row:
        return None
    shape = flow.graph.shape(softmax.inputs[0])
    has_rows = softmax.attribute("axis", -1) in (-1, shape.rank - 1 if shape.has_rank else -1)
    found = [masks.witness(gate.mask, gate.is_true, has_rows) for gate in fill.gates]
    if not all(found):
        return None
    witness = found[0] if found else fill.origin
    is_log_of_data = witness and fill.origin.op_type == "Log" and not fill.is_added
    if witness and is_log_of_data and flow.dtype(witness.outputs[0]).is_float:
        return None if softmax.op_type.endswith("Softmax") else witness
    return witness


def _is_replaced(flow: Flow, softmax: Node, witness: Node) -> bool:
    """Return whether each use of the result is behind a Where that tests for NaN or the mask."""

    def replaces(node: Node, tensor: str) -> bool:
        if node.op_type == "IsNaN" or (node.op_type == "Equal" and {*node.inputs} == {tensor}):
            return True
        if node.op_type != "Where":
            return False
        tests = flow.upstream(node.inputs[0])
        return witness in tests or softmax in tests

    return flow.always_meets(softmax.outputs[0], replaces, lambda node: not node.bodies)


def _finding(softmax: Node, fill: Fill, witness: Node) -> Finding:
    place = fill.gates[0].node if fill.gates else fill.origin
    if witness.op_type == "input":
        cause = f"the input '{witness.outputs[0]}' can hide every position of a row"
    else:
        cause = f"{witness.key} hides every position of some row"
    if fill.overflow:
        cause += f", and {fill.overflow.key} turns a finite constant into -inf"
    # The standard Attention has a guard for such rows in onnxruntime and in onnx's evaluator.
    is_guarded = (softmax.domain, softmax.op_type) == ("", "Attention")
    result = "Attention gives zeros only if the runtime guards against it" if is_guarded else ""
    return MASKED_ROW_IS_NAN.at(
        place.key,
        f"a whole row can be masked with -inf, and then {result or 'its softmax is NaN'}",
        related=[node.key for node in (softmax, fill.overflow, witness) if node],
        cause=cause,
        help="mask with a finite number that the type holds, or replace the NaN after the softmax",
        severity=Severity.INFO if is_guarded else None,
    )
