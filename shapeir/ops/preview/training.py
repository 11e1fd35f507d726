"""Gradients and optimisers."""

from collections.abc import Sequence

from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import Axis, AxisMap, Op, Whole, rule
from shapeir.ops import macs
from shapeir.tensor import TensorShape
from shapeir.wording import counted

_DOMAIN = "ai.onnx.preview.training"
_STATES = {"Adagrad": 1, "Adam": 2, "Momentum": 1}


def _optimiser_axes(
    op: Op, rate: TensorShape, step: TensorShape, *operands: TensorShape
) -> AxisMap:
    count = len(operands) // (2 + _STATES[op.op_type])
    terms = [
        [Axis((slot % count, axis)) for axis in range(-operand.rank, 0)]
        for slot, operand in enumerate(operands)
    ]
    return AxisMap([Whole.DATA, Whole.DATA, *terms], [*terms[:count], *terms[2 * count :]])


@rule(*_STATES, domain=_DOMAIN, axes=_optimiser_axes)
def optimiser(
    op: Op, rate: TensorShape, step: TensorShape, *operands: TensorShape
) -> list[TensorShape]:
    """The operands are all the tensors, then all their gradients, then each kind of state."""
    op.require_rank(rate, 0, name="learning rate")
    op.require_rank(step, 0, name="update count")
    per_tensor = 2 + _STATES[op.op_type]
    count, rest = divmod(len(operands), per_tensor)
    if rest:
        op.fail(f"{per_tensor} inputs for each tensor, but has {len(operands)}", code=WRONG_ARITY)
    for index, operand in enumerate(operands[count:]):
        if (tensor := operands[index % count]).has_rank:
            op.require_stretches(operand, tensor.dims, "gradient or state")
    return [*operands[:count], *operands[2 * count :]]


@rule("Gradient", domain=_DOMAIN, macs=macs.uncounted)
def gradient(
    op: Op, *operands: TensorShape, xs: Sequence[str], zs: Sequence[str] = ()
) -> Sequence[TensorShape]:
    if len(operands) != len(xs) + len(zs):
        wanted = counted(len(xs) + len(zs), "input")
        op.fail(f"{wanted} for 'xs' and 'zs', but has {len(operands)}", code=WRONG_ARITY)
    return operands[: len(xs)]
