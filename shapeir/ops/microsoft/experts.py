"""Mixtures of experts, and residual streams that are mixed in the same way."""

from shapeir.dims import Dim, any_of, eq, gt, le, product
from shapeir.findings.operators import DIM_MISMATCH
from shapeir.inference import Axis, AxisMap, Op, Whole, numbered
from shapeir.inference.axes import Term
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    FLOAT,
    FLOATS,
    Operand,
    Outputs,
    contrib,
    one_type,
    require_any_shape,
    require_elements,
    require_shapes,
    share,
)
from shapeir.ops.standard.linear import matmul
from shapeir.tensor import DType, TensorShape

_TOKEN_BY_TOKEN = "t ~e, t _ -> t ~e"
"""An input of rank 3 has no axis map, as the router's scores merge its first two axes."""


def _routed(op: Op, x: TensorShape, router_probs: TensorShape, k: int) -> Dim:
    """Require a score for each token and expert, and return the number of experts."""
    op.require_at_least(1, k=k)
    op.require_rank(x, 2, 3)
    tokens, experts = op.ranked(router_probs, 2, "router_probs")
    op.require_equal(x.elements(0, -1), tokens, "numbers of tokens in input and router_probs")
    op.require(le(k, experts), f"at least {k} experts to choose from", experts, affects_dims=False)
    return experts


@contrib("MoE", axes=_TOKEN_BY_TOKEN, macs=macs.mixture_of_experts)
def mixture(
    op: Op,
    x: TensorShape,
    router_probs: TensorShape,
    fc1: TensorShape,
    fc1_bias: Operand,
    fc2: TensorShape,
    fc2_bias: Operand = None,
    fc3: Operand = None,
    fc3_bias: Operand = None,
    *,
    k: int = 1,
) -> TensorShape:
    one_type(op, FLOATS, "x router_probs fc1 fc1_bias fc2 fc2_bias fc3 fc3_bias")
    experts, hidden = _routed(op, x, router_probs, k), x[-1]
    fc2 = op.ranked(fc2, 3, "fc2")
    inner = fc2[1] + fc2[2] - hidden  # older files have the weights transposed
    require_any_shape(op, fc2, "fc2", (experts, hidden, inner), (experts, inner, hidden))
    rows = (inner, 2 * inner)
    shapes = [(experts, *dims) for count in rows for dims in ((count, hidden), (hidden, count))]
    require_any_shape(op, fc1, "fc1", *shapes)
    require_any_shape(op, fc3, "fc3", *shapes[:2])
    require_any_shape(op, fc1_bias, "fc1_bias", *((experts, count) for count in rows))
    op.require_shape(fc2_bias, (experts, hidden), "fc2_bias")
    op.require_shape(fc3_bias, (experts, inner), "fc3_bias")
    return x


@contrib("QMoE", axes=f"t ~e, t _, {'*, ' * 12}t _ -> t ~e", macs=macs.uncounted)
def quantized_mixture(
    op: Op,
    x: TensorShape,
    router_probs: TensorShape,
    fc1: TensorShape,
    fc1_scales: Operand,
    fc1_bias: Operand,
    fc2: TensorShape,
    fc2_scales: Operand = None,
    fc2_bias: Operand = None,
    *rest: Operand,
    k: int = 1,
    expert_weight_bits: int = 4,
    quant_type: str = "int",
) -> TensorShape:
    """The layout of the weights depends on the device, so only how many there are is checked."""
    one_type(op, FLOATS, "x router_probs fc1_bias fc2_bias")
    one_type(op, (DType.UINT8, DType.FLOAT8E4M3FN), "fc1 fc2")
    experts = _routed(op, x, router_probs, k)
    require_shapes(op, (experts, None, None), "fc1 fc2")
    op.require_shape(fc2_bias, (experts, x[-1]), "fc2_bias")
    if quant_type == "int" and fc1_scales and fc2_scales:
        one_type(op, FLOATS, "fc1_scales fc2_scales")
        op.require_choice("expert_weight_bits", expert_weight_bits, (2, 3, 4, 8))
        for name, scales, rows in (("fc1", fc1_scales, None), ("fc2", fc2_scales, x[-1])):
            op.require_rank(scales, 2, 3, name=f"{name}_scales")
            op.require_shape(scales, (experts, rows, None)[: scales.rank], f"{name}_scales")
        op.require_shape(fc1_bias, (experts, fc1_scales[1]), "fc1_bias")
        _require_packed(op, fc1, "fc1", fc1_scales[1] * x[-1], expert_weight_bits)
        _require_packed(op, fc2, "fc2", fc1_scales[1] * x[-1], expert_weight_bits)
    return x


def _require_packed(op: Op, weights: TensorShape, name: str, count: Dim, bits: int) -> None:
    """Require `count` weights for each expert. A fused gate leaves `fc2` half as many."""
    bits = (op.numbers(f"{name}_expert_weight_bits") or (bits,))[0]
    stored = 8 * weights.elements(1)
    fits = any_of(eq(stored, count * bits), name == "fc2" and eq(2 * stored, count * bits))
    need = f"{name} weights that suit its input and scales, but gets {weights}"
    op.require(fits, need, code=DIM_MISMATCH, affects_dims=False)


@contrib("MoEPacked", axes="t ~e, t _, *, *, *, t _ -> t ~e", macs=macs.uncounted)
def packed_mixture(
    op: Op, x: TensorShape, router_probs: TensorShape, *weights: Operand, k: int = 1
) -> TensorShape:
    one_type(op, FLOATS, "x")
    _routed(op, x, router_probs, k)
    return x


@contrib("MoEGroupRouter", axes="t _ -> t _, t _, t _", macs=macs.uncounted)
def group_router(
    op: Op, x: TensorShape, expert_bias: TensorShape, projection: Operand = None, *, top_k: int
) -> Outputs:
    one_type(op, FLOATS, "x projection")
    one_type(op, FLOAT, "expert_bias")
    op.require_at_least(1, top_k=top_k)
    op.require_rank(x, at_least=2)
    experts = op.ranked(projection, 2, "projection")[0] if projection else x[-1]
    op.require_shape(projection, (experts, x[-1]), "projection")
    require_elements(op, expert_bias, experts, "expert_bias")
    op.require(le(top_k, experts), f"at least {top_k} experts to choose from", experts)
    scores = TensorShape((product(x[:-1]), experts))
    return scores.with_dtype(x.dtype), scores, scores


@contrib("RouterGateUpProj", axes="... _ -> ... _, ... _")
def router_projection(op: Op, x: TensorShape, w: TensorShape, *, router_size: int) -> Outputs:
    one_type(op, FLOATS, "x w")
    op.require_at_least(1, router_size=router_size)
    y = matmul(op, x, op.ranked(w, 2, "weight"))
    op.require(gt(y[-1], router_size), "columns beyond those of the router", y[-1])
    return y.with_dim(-1, router_size), y.with_dim(-1, share(op, y[-1] - router_size, 2, "halves"))


def _branches(op: Op, streams: TensorShape, count: int) -> tuple[tuple[Dim, ...], Dim, Dim]:
    """Return the leading dims, the number of branches and their width, grouped or flattened."""
    one_type(op, FLOATS, "streams")
    op.require_at_least(0, num_branches=count)
    op.require_rank(streams, at_least=1 if count else 2)
    if count:
        return streams[:-1], count, share(op, streams[-1], count, "branches")
    return streams[:-2], streams[-2], streams[-1]


def _require_gate(op: Op, gate: TensorShape, streams: TensorShape, count: int) -> tuple[Dim, ...]:
    """Require a gate for each branch or each feature, and return the dims of one branch."""
    lead, branches, width = _branches(op, streams, count)
    tails = (branches,), (branches, 1), (branches, width)
    require_any_shape(op, gate, "gate", *((*lead, *tail) for tail in tails), streams.dims)
    return *lead, width


def _stream_axes(op: Op, streams: TensorShape, *others: Operand, num_branches: int = 0) -> AxisMap:
    """Return a map that keeps the axes before the branches, in the streams and in `others`."""
    leading = numbered(streams.rank - (1 if num_branches else 2))

    def term(x: Operand) -> Term:
        return [*leading, *[Axis()] * (x.rank - len(leading))] if x else Whole.DATA

    return AxisMap([*map(term, (streams, *others))], [*map(term, op.results)])


def _norm_axes(op: Op, streams: TensorShape, *, num_branches: int = 0) -> AxisMap:
    return _stream_axes(op, streams, num_branches=num_branches)


@contrib("BranchwiseRMSNorm", axes=_norm_axes)
def branchwise_rms_norm(
    op: Op, streams: TensorShape, scale: Operand = None, *, num_branches: int = 0
) -> TensorShape:
    one_type(op, FLOATS, "scale")
    _, count, width = _branches(op, streams, num_branches)
    require_any_shape(op, scale, "scale", (count * width,), (count, width), (width,))
    return streams


@contrib("HyperConnectionPreMix", axes=_stream_axes)
def pre_mix(
    op: Op, streams: TensorShape, gate: TensorShape, *, num_branches: int = 0
) -> TensorShape:
    one_type(op, FLOATS, "gate")
    return streams.with_dims(*_require_gate(op, gate, streams, num_branches))


@contrib("HyperConnectionPostMix", axes=_stream_axes)
def post_mix(
    op: Op,
    streams: TensorShape,
    block: TensorShape,
    gate: TensorShape,
    mix: Operand = None,
    *,
    num_branches: int = 0,
) -> TensorShape:
    one_type(op, FLOATS, "streams block")
    one_type(op, FLOATS, "gate mix")
    op.require_shape(block, _require_gate(op, gate, streams, num_branches), "block output")
    lead, count, _ = _branches(op, streams, num_branches)
    op.require_shape(mix, (*lead, count, count), "stream_mix")
    return streams


@contrib("HyperConnectionLowRankMix", axes="... _, *, *, *, *, ... _, ... _ -> ... _, ... _, ... _")
def low_rank_mix(op: Op, streams: TensorShape, *rest: Operand, num_branches: int) -> Outputs:
    op.require_at_least(1, num_branches=num_branches)
    lead, count, width = _branches(op, streams, num_branches)
    return streams.with_dims(*lead, width), streams.with_dims(*lead, count), streams


@contrib("EngramGate", axes="n s ~g ~e, n s ~g ~e, n s ~e -> n s ~g ~e, n s ~g ~e")
def engram_gate(
    op: Op,
    key: TensorShape,
    query: TensorShape,
    value: TensorShape,
    key_scale: TensorShape,
    query_scale: TensorShape,
    conv_scale: Operand = None,
) -> Outputs:
    one_type(op, FLOATS, "key query value key_scale query_scale conv_scale")
    key = op.ranked(key, 4, "key")
    op.require_shape(query, key.dims, "query")
    op.require_shape(value, (*key[:2], key[3]), "value")
    require_shapes(op, key[2:], "key_scale query_scale conv_scale")
    return (key, key) if conv_scale else (key,)
