"""Layers that carry a state of fixed size from one step to the next."""

from collections.abc import Sequence

from shapeir.dims import Dim, maximum
from shapeir.findings.operators import WRONG_ARITY
from shapeir.inference import Op
from shapeir.ops import macs
from shapeir.ops.microsoft.operands import (
    FLOAT,
    FLOATS,
    INT32,
    Operand,
    Outputs,
    contrib,
    count_sequences,
    one_type,
    require_any_shape,
    require_together,
    share,
)
from shapeir.ops.standard.attention import UPDATE_RULES, causal_conv
from shapeir.ops.standard.recurrent import recurrent
from shapeir.tensor import TensorShape

_MOST_HEADS = 256
_ATTENTION_LSTM_AXES = (
    "~t n _, *, *, *, n, _ n _, _ n _, *, *, *, *, n _ _, n -> ~t _ n _, _ n _, _ n _"
)
_GPU_ONLY = {
    "state_update_capacity": 0,
    "state_channels_last": -1,
    "state_length": 0,
    "input_channels": 0,
    "input_channel_offset": 0,
}
"""Attributes of CausalConvWithState that change its shapes on a GPU, with their plain values."""


def _require_gate(op: Op, name: str, *shapes: Sequence[Dim]) -> None:
    """Require the input `decay` or `beta` to have one of `shapes`, if the update rule reads it."""
    update = op.attribute("update_rule", "gated_delta")
    op.require_choice("update_rule", update, UPDATE_RULES)
    if ("gated" if name == "decay" else "delta") in update:
        gate = op.value(name) or op.fail(f"a {name} for '{update}'", code=WRONG_ARITY)
        require_any_shape(op, gate.shape, name, *shapes)


def _windowed(op: Op, state: TensorShape, past: Operand, window: int) -> TensorShape:
    """Return a state, or one for each of the last `window` tokens, and require a past like it."""
    op.require_at_least(0, state_window=window)
    state = state.with_dims(window, *state) if window else state
    op.require_shape(past, state.dims, "past state")
    return state


def _state_axes(op: Op) -> str:
    return "~w n ~r..." if op.attribute("state_window") else "n ~r..."


def _linear_attention_axes(op: Op) -> str:
    tokens, state = "n ~s _", _state_axes(op)
    return f"{tokens}, {tokens}, {tokens}, {state}, {tokens}, {tokens} -> {tokens}, {state}"


@contrib("LinearAttention", axes=_linear_attention_axes, macs=macs.linear_attention)
def linear_attention(
    op: Op,
    query: TensorShape,
    key: TensorShape,
    value: TensorShape,
    past_state: Operand = None,
    decay: Operand = None,
    beta: Operand = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    state_window: int = 0,
) -> Outputs:
    """Unlike ONNX's operator, this allows fewer heads in the query or the key than in the value."""
    dtype = one_type(op, FLOATS, "query key value decay beta")

    op.require_at_least(1, q_num_heads=q_num_heads, kv_num_heads=kv_num_heads)
    fewer, more = sorted((q_num_heads, kv_num_heads))
    if more % fewer:
        need = "one number of heads to be a multiple of the other"
        op.fail(need, q_num_heads, kv_num_heads, blame=("q_num_heads", "kv_num_heads"))
    batch, length, width = op.ranked(query, 3, "query")
    depth = share(op, width, q_num_heads)
    size = share(op, op.ranked(value, 3, "value")[2], kv_num_heads)
    op.require_shape(value, (batch, length, None), "value")
    counts = range(1, min(kv_num_heads, _MOST_HEADS) + 1)
    keys = ((batch, length, count * depth) for count in counts if kv_num_heads % count == 0)
    require_any_shape(op, key, "key", *keys, (batch, length, kv_num_heads * depth))
    per_head = batch, length, kv_num_heads
    _require_gate(op, "decay", per_head, (batch, length, kv_num_heads * depth))
    _require_gate(op, "beta", per_head, (batch, length, 1))
    state = TensorShape(
        (batch, kv_num_heads, depth, size),
        one_type(op, FLOATS, "past_state") if past_state else dtype,
    )
    return query.with_dims(batch, length, more * size), _windowed(
        op, state, past_state, state_window
    )


def _delta_net_axes(op: Op, query: TensorShape, key: Operand = None) -> str | None:
    if op.has("starts") or query.rank != (4 if key else 3):  # the sequences are packed together
        return None
    tokens, state = "n ~s _...", "n ~r..."
    inputs = f"{tokens}, {tokens}, {tokens}, *, {tokens}, {tokens}, {state}, *, *, n"
    return f"{inputs} -> {tokens}, {state}, n _"


@contrib("GatedDeltaNet", axes=_delta_net_axes)
def gated_delta_net(
    op: Op,
    query: TensorShape,
    key: Operand = None,
    value: Operand = None,
    starts: Operand = None,
    decay: Operand = None,
    beta: Operand = None,
    initial_state: Operand = None,
    *rest: Operand,
    state_update_capacity: int = 0,
) -> Outputs:
    one_type(op, FLOATS, "query key value")
    one_type(op, FLOAT, "initial_state")
    one_type(op, FLOATS, "decay beta")

    per_sequence: tuple[Dim, ...]
    if require_together(op, "key value") and key and value:
        op.require_rank(query, 3, 4, name="query")
        tokens, (heads, size) = query[:-2], op.ranked(value, query.rank, "value")[-2:]
        op.require_shape(key, query.dims, "key")
        op.require_shape(value, (*tokens, None, None), "value")
        y, per_sequence = (*tokens, maximum(query[-2], heads), size), (heads, size, query[-1])
    elif initial_state:
        op.require_rank(query, 2, 3, name="packed query")
        tokens, per_sequence = query[:-1], op.ranked(initial_state, 4, "initial_state")[1:]
        y = (*tokens, *per_sequence[:2])
    else:
        op.fail("a key and a value, or else an initial_state", code=WRONG_ARITY)
    if starts:
        batch = count_sequences(op, starts, tokens[0])
    elif len(tokens) == 2:
        batch = tokens[0]
    else:
        batch = initial_state[0] if initial_state else op.unknown()
    op.require_shape(initial_state, (batch, *per_sequence), "initial_state")
    heads, _, depth = per_sequence
    _require_gate(op, "decay", (*tokens, heads), (*tokens, heads, depth))
    _require_gate(op, "beta", (*tokens, heads))
    update = TensorShape((batch, op.unknown() if state_update_capacity else 0))
    return query.with_dims(*y), TensorShape((batch, *per_sequence)), update


def _causal_conv_axes(op: Op) -> str:
    return f"n ~x..., *, *, {_state_axes(op)} -> n ~x..., {_state_axes(op)}"


@contrib("CausalConvWithState", axes=_causal_conv_axes, macs=macs.convolution)
def causal_conv_with_state(
    op: Op,
    x: TensorShape,
    weight: TensorShape,
    bias: Operand = None,
    past_state: Operand = None,
    *,
    dilation: int = 1,
    activation: str = "none",
    ndim: int = 1,
    channels_last: int = 0,
    state_window: int = 0,
) -> Outputs:
    dtype = one_type(op, FLOATS, "x weight bias past_state")
    op.require_choice("ndim", ndim, (1, 2, 3))
    op.require_choice("channels_last", channels_last, (0, 1))
    if ndim > 1 or any(op.attribute(name, plain) != plain for name, plain in _GPU_ONLY.items()):
        return (TensorShape(None, dtype),) * 3
    op.require_rank(x, 3, at_least=3 if channels_last else None)
    plain = x.with_dims(x[0], x.elements(2), x[1]) if channels_last else x
    _, state = causal_conv(op, plain, weight, bias, dilation=dilation, activation=activation)
    state = x.with_dim(1, state[2]) if channels_last else state
    return x, _windowed(op, state, past_state, state_window)


@contrib("VarlenCausalConvWithState", macs=macs.uncounted)
def packed_causal_conv(
    op: Op,
    x: TensorShape,
    weight: TensorShape,
    starts: TensorShape,
    bias: Operand,
    initial_state: TensorShape,
    *rest: Operand,
    dilation: int = 1,
    activation: str = "none",
    state_update_capacity: int = 0,
) -> Outputs:
    one_type(op, FLOATS, "x weight bias initial_state")

    tokens, channels = op.ranked(x, 2)
    batch = count_sequences(op, starts, tokens)
    padded = x.with_dims(batch, channels, tokens)
    _, state = causal_conv(
        op, padded, weight, bias, initial_state, dilation=dilation, activation=activation
    )
    return x, state, x.with_dims(batch, max(state_update_capacity, 0), channels)


@contrib("AttnLSTM", axes=_ATTENTION_LSTM_AXES, macs=macs.uncounted)
def attention_lstm(
    op: Op,
    x: TensorShape,
    w: TensorShape,
    r: TensorShape,
    b: Operand = None,
    sequence_lens: Operand = None,
    initial_h: Operand = None,
    initial_c: Operand = None,
    p: Operand = None,
    qw: Operand = None,
    mw: Operand = None,
    v: Operand = None,
    memory: Operand = None,
    memory_lens: Operand = None,
    aw: Operand = None,
    *,
    hidden_size: int,
    direction: str = "forward",
) -> Outputs:
    one_type(op, FLOATS, "x w r b initial_h initial_c p qw mw v memory aw")
    one_type(op, INT32, "sequence_lens memory_lens")
    if not (qw and mw and v and memory):
        op.fail("a memory and its three weights", code=WRONG_ARITY)
    x, w, memory = op.ranked(x, 3), op.ranked(w, 3, "weights"), op.ranked(memory, 3, "memory")
    size = op.ranked(mw, 3, "memory weights")[2]
    op.require_shape(memory, (x[1], None, None), "memory")
    op.require_shape(memory_lens, (x[1],), "input 'memory_seq_lens'")
    op.require_shape(mw, (w[0], memory[2], size), "input 'MW'")
    op.require_shape(qw, (w[0], hidden_size, size), "input 'QW'")
    op.require_shape(v, (w[0], size), "v")
    op.require_shape(aw, (w[0], memory[2] + hidden_size, None), "input 'AW'")
    context = op.ranked(aw, 3, "attention weights")[2] if aw else memory[2]
    op.require_equal(w[2], x[2] + context, "widths of the weights and of input with attention")
    operands = (x, w.with_dim(2, x[2]), r, b, sequence_lens, initial_h, initial_c, p)
    return recurrent(op, *operands, hidden_size=hidden_size, direction=direction)
