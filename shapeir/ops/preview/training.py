"""Gradients and optimisers."""

from collections.abc import Sequence

from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import Op, rule
from shapeir.tensor import TensorShape
from shapeir.wording import counted

_DOMAIN = "ai.onnx.preview.training"
_STATES = {"Adagrad": 1, "Adam": 2, "Momentum": 1}


@rule(*_STATES, domain=_DOMAIN)
def optimiser(
    op: Op, rate: TensorShape, step: TensorShape, *operands: TensorShape
) -> list[TensorShape]:
    """The operands are all the tensors, then all their gradients, then each kind of state."""
    op.require_rank(rate, 0, name="learning rate")
    op.require_rank(step, 0, name="update count")
    each = 2 + _STATES[op.op_type]
    count, rest = divmod(len(operands), each)
    if rest:
        op.fail(f"{each} inputs for each tensor, but has {len(operands)}", code=WRONG_ARITY)
    for index, operand in enumerate(operands[count:]):
        if (tensor := operands[index % count]).has_rank:
            op.require_stretches(operand, tensor.dims, "gradient or state")
    return [*operands[:count], *operands[2 * count :]]


@rule("Gradient", domain=_DOMAIN)
def gradient(
    op: Op, *operands: TensorShape, xs: Sequence[str], zs: Sequence[str] = ()
) -> Sequence[TensorShape]:
    if len(operands) != len(xs) + len(zs):
        wanted = counted(len(xs) + len(zs), "input")
        op.fail(f"{wanted} for 'xs' and 'zs', but has {len(operands)}", code=WRONG_ARITY)
    return operands[: len(xs)]
