"""Activations, gates and other operators that keep the shape of their first input."""

from shapeir.dims import ceildiv
from shapeir.inference import Op, Trait
from shapeir.ops.microsoft.operands import (
    FLOAT,
    FLOATS,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_elements,
    share,
)
from shapeir.ops.ranges import norms
from shapeir.ops.standard.normalization import random_in_training
from shapeir.tensor import DType, TensorShape

_MASK_BITS = 32


@contrib("Gelu", "QuickGelu", traits=Trait.ELEMENTWISE, ranges=norms.biased_gelu)
def gelu(op: Op, x: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x")
    return x


@contrib("FastGelu", traits=Trait.ELEMENTWISE, ranges=norms.biased_gelu)
def fast_gelu(op: Op, x: TensorShape, bias: Operand = None) -> TensorShape:
    one_type(op, FLOATS, "x bias")
    op.require_rank(x, at_least=1)
    if x.has_rank:
        op.require_shape(bias, x[-1:], "bias")
    return x


@contrib("BiasGelu", traits=Trait.ELEMENTWISE, ranges=norms.biased_gelu)
def bias_gelu(op: Op, x: TensorShape, bias: TensorShape) -> TensorShape:
    return fast_gelu(op, x, bias)


@contrib("BiasSplitGelu", axes="n s ~e, ~e -> n s ~e")
def bias_split_gelu(op: Op, x: TensorShape, bias: TensorShape) -> TensorShape:
    x = fast_gelu(op, op.ranked(x, 3), bias)
    return x.with_dim(-1, share(op, x[-1], 2, "halves"))


def _swiglu_axes(op: Op, gate: TensorShape, up: Operand = None) -> str:
    return "... -> ..." if up else "... ~e -> ... ~e"


@contrib("SwiGLU", axes=_swiglu_axes)
def swiglu(op: Op, gate: TensorShape, up: Operand = None) -> TensorShape:
    one_type(op, FLOATS, "gate up")
    op.require_rank(gate, at_least=1)
    op.require_shape(up, gate.dims, "up")
    return gate if up else gate.with_dim(-1, share(op, gate[-1], 2, "halves"))


@contrib("ScaledSiLU", traits=Trait.ELEMENTWISE)
def scaled_silu(op: Op, x: TensorShape, scale: Operand = None) -> TensorShape:
    one_type(op, FLOATS, "x")
    one_type(op, FLOATS, "scale")
    op.require_shape(scale, (), "scale")
    return x


@contrib("BiasAdd", traits=Trait.ELEMENTWISE)
def bias_add(op: Op, x: TensorShape, bias: TensorShape, skip: TensorShape) -> TensorShape:
    one_type(op, FLOATS, "x bias skip")
    x = fast_gelu(op, op.ranked(x, 3), bias)
    op.require_shape(skip, x.dims, "skip")
    return x


@contrib("BiasSoftmax", ranges=norms.probabilities)
def bias_softmax(
    op: Op, x: TensorShape, bias: TensorShape, *, is_inner_broadcast: int, axis: int = 1
) -> TensorShape:
    one_type(op, FLOATS, "x bias")
    op.axis(axis, x)
    return x


def _dropout_axes(op: Op) -> str:
    """Return mixed axes in training, where each position draws its own random number."""
    axes = "~..." if random_in_training(op) else "..."
    inputs = axes if op.op_type == "BitmaskDropout" else f"{axes}, {axes}, {axes}"
    return f"{inputs}, * -> {axes}, {axes if op.op_type == 'BiasDropout' else '*'}"


@contrib("BitmaskDropout", axes=_dropout_axes, node_traits=random_in_training)
def bitmask_dropout(
    op: Op, x: TensorShape, ratio: Operand = None, training_mode: Operand = None
) -> Outputs:
    one_type(op, FLOATS, "x")
    return x, _mask(op, x)


@contrib("BiasDropout", "BitmaskBiasDropout", axes=_dropout_axes, node_traits=random_in_training)
def bias_dropout(
    op: Op,
    x: TensorShape,
    bias: TensorShape,
    residual: Operand = None,
    ratio: Operand = None,
    training_mode: Operand = None,
) -> Outputs:
    one_type(op, FLOATS, "x bias residual")
    op.require_shape(residual, x.dims, "residual")
    if bias.has_rank:
        op.require_shape(bias, x[-1:] if bias.rank == 1 else x.dims, "bias")
    return x, _mask(op, x)


def _mask(op: Op, x: TensorShape) -> TensorShape:
    if op.op_type == "BiasDropout":
        return x.with_dtype(DType.BOOL)
    return TensorShape((ceildiv(x.elements(), _MASK_BITS),), DType.UINT32)


@contrib("GatedAdd", axes="... e, ... e, ... _, * -> ... e")
def gated_add(
    op: Op, x: TensorShape, y: TensorShape, gate: TensorShape, gate_weight: Operand = None
) -> TensorShape:
    one_type(op, FLOATS, "x y gate gate_weight")
    op.require_rank(x, at_least=1)
    op.require_shape(y, x.dims, "second input")
    op.require_shape(gate_weight, (None, 1), "gate_weight")
    width = op.ranked(gate_weight, 2, "gate_weight")[0] if gate_weight else 1
    op.require_shape(gate, (*x[:-1], width), "gate")
    return x


@contrib("LinearAttentionGate", axes="... ~h, *, *, ... ~h -> ... ~h, ... ~h")
def linear_attention_gate(
    op: Op, a: TensorShape, dt_bias: TensorShape, decay_scale: TensorShape, b: Operand = None
) -> Outputs:
    one_type(op, FLOATS, "a b")
    one_type(op, FLOAT, "dt_bias decay_scale")
    op.require_rank(a, at_least=1)
    require_elements(op, dt_bias, a[-1], "dt_bias")
    require_elements(op, decay_scale, a[-1], "decay_scale")
    if op.has_output(1):
        op.require_shape(b, a.dims, "b")
    return (a, a) if b else (a,)
