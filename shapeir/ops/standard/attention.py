"""Attention, and the operators that keep its positions and its state."""

from shapeir.dims import Dim, any_of, divisible, eq, ge, le
from shapeir.findings.operators import DIM_MISMATCH, WRONG_ARITY
from shapeir.inference import Axis, AxisMap, Op, Trait, Use, numbered, rule
from shapeir.ops import macs
from shapeir.ops.alignment import broadcast_term
from shapeir.ops.ranges import norms
from shapeir.ops.standard.indexing import require_picks
from shapeir.tensor import TensorShape

UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")


def _attention_axes(
    op: Op,
    q: TensorShape,
    k: TensorShape,
    v: TensorShape,
    mask: TensorShape | None = None,
    past_key: TensorShape | None = None,
) -> AxisMap:
    """Heads are kept if each has its own keys, and queries if no mask is built from positions."""
    is_packed = q.rank == 3
    is_windowed = any(op.attribute(f"{side}_window_size", -1) >= 0 for side in ("left", "right"))
    has_own_keys = not (is_packed or op.has("q_num_heads") or op.has("kv_num_heads"))
    batch, depth = Axis("batch"), Axis("depth", Use.MIXED)
    heads = Axis("heads", Use.KEPT if has_own_keys and op.proves(eq(q[1], k[1])) else Use.MIXED)
    queries = Axis("queries", Use.MIXED if op.attribute("is_causal") or is_windowed else Use.KEPT)
    width = Axis("width", Use.MIXED if is_packed else Use.KEPT)
    keys = Axis("keys", Use.SHIFTED)
    new_keys = Axis("keys", Use.SHIFTED, past_key[2] if past_key else 0)
    scores = [batch, heads, queries, Axis("keys", Use.MIXED)]
    caches = [[batch, heads, keys, depth], [batch, heads, keys, width]]

    def term(positions: Axis, last: Axis) -> list[Axis]:
        return [batch, positions, Axis()] if is_packed else [batch, heads, positions, last]

    operands = [term(queries, depth), term(new_keys, depth), term(new_keys, width)]
    inputs = [*operands, broadcast_term(mask, scores), *caches, [batch]]
    return AxisMap(inputs, [term(queries, width), *caches, scores])


@rule(
    "Attention",
    since=23,
    past={"past_key": 2, "past_value": 2},
    axes=_attention_axes,
    ranges=norms.attention,
    macs=macs.attention,
)
def attention(
    op: Op,
    q: TensorShape,
    k: TensorShape,
    v: TensorShape,
    mask: TensorShape | None = None,
    past_key: TensorShape | None = None,
    past_value: TensorShape | None = None,
    nonpad_kv_seqlen: TensorShape | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
) -> tuple[TensorShape, ...]:
    op.require_rank(q, 3, 4, name="query")
    k, v = op.ranked(k, q.rank, "key"), op.ranked(v, q.rank, "value")
    is_packed = q.rank == 3
    if is_packed:
        q = _by_head(op, q, q_num_heads, "query")
        k, v = _by_head(op, k, kv_num_heads, "key"), _by_head(op, v, kv_num_heads, "value")
    for stated, found in ((q_num_heads, q[1]), (kv_num_heads, k[1])):
        op.require_equal(stated or found, found, "numbers of heads in an attribute and an input")
    batch, heads, length, width = y = attended(op, q, k, v)
    total = k[2] + _past_length(op, past_key, past_value, k, v)
    if mask and mask.has_rank:
        _require_mask(op, mask, (batch, heads, length, total))
    op.require_shape(nonpad_kv_seqlen, [batch], "input 'nonpad_kv_seqlen'")
    return (
        y.with_dims(batch, length, heads * width) if is_packed else y,
        k.with_dim(2, total),
        v.with_dim(2, total),
        q.with_dim(3, total),
    )


def attended(op: Op, q: TensorShape, k: TensorShape, v: TensorShape) -> TensorShape:
    """Return the result of attention, for operands of batch, head, position and width."""
    op.require_shape(k, [q[0], None, None, q[3]], "key")
    op.require_shape(v, [q[0], k[1], k[2], None], "value")
    need = (
        "the number of query heads to be a multiple of the number of key heads, but has {} and {}"
    )
    op.require(k[1] != 0 and divisible(q[1], k[1]), need, q[1], k[1], affects_dims=False)
    return q.with_dim(3, v[3])


def _by_head(op: Op, x: TensorShape, heads: int, name: str) -> TensorShape:
    """Return a tensor whose last axis packs its heads as batch, head, position and width."""
    if heads < 1:
        op.fail(f"a number of heads for its {name} of rank 3, but has {heads or 'none'}")
    batch, length, hidden = op.ranked(x, 3, name)
    op.require(divisible(hidden, heads), f"a {name} that divides into {heads} heads", hidden)
    return x.with_dims(batch, heads, length, hidden // heads)


def _past_length(
    op: Op, key: TensorShape | None, value: TensorShape | None, k: TensorShape, v: TensorShape
) -> Dim:
    if not key and not value:
        return 0
    if not key or not value:
        op.fail("both a past key and a past value, or neither", code=WRONG_ARITY)
    length = op.ranked(key, 4, "past key")[2]
    op.require_shape(key, k.with_dim(2, length).dims, "past key")
    op.require_shape(value, v.with_dim(2, length).dims, "past value")
    return length


def _require_mask(op: Op, mask: TensorShape, scores: tuple[Dim, ...]) -> None:
    """From opset 24, a mask may be shorter than the keys."""
    if op.opset >= 24 and mask.dims:
        need = "a mask no longer than its keys, but gets {} for {}"
        op.require(le(mask[-1], scores[-1]), need, mask[-1], scores[-1], code=DIM_MISMATCH)
        scores = (*scores[:-1], mask[-1])
    op.require_stretches(mask, scores, "mask")


def _rotary_axes(op: Op, x: TensorShape) -> str:
    term = "n s ~d" if x.rank == 3 else "n h s ~d"
    table = "p@3 _" if op.has("position_ids") else "n s _"
    return f"{term}, {table}, {table}, n s -> {term}"


@rule("RotaryEmbedding", since=23, axes=_rotary_axes)
def rotary_embedding(
    op: Op,
    x: TensorShape,
    cos_cache: TensorShape,
    sin_cache: TensorShape,
    position_ids: TensorShape | None = None,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> TensorShape:
    op.require_rank(x, 3, 4)
    op.require_at_least(0, rotary_embedding_dim=rotary_embedding_dim)
    batch, _, length, width = _by_head(op, x, num_heads, "tensor") if x.rank == 3 else x
    turned = rotary_embedding_dim or width
    op.require(le(turned, width), "a head size of at least the rotary dimension", width, turned)
    op.require(divisible(turned, 2), "an even number of elements to rotate", turned)
    cos_cache = op.ranked(cos_cache, 2 if position_ids else 3, "cosines")
    rows = cos_cache[:1] if position_ids else (batch, length)
    op.require_shape(cos_cache, [*rows, turned // 2], "input 'cos_cache'")
    op.require_shape(sin_cache, [*rows, turned // 2], "input 'sin_cache'")
    op.require_shape(position_ids, [batch, length], "input 'position_ids'")
    if positions := op.value("position_ids"):
        require_picks(op, positions, batch * length, cos_cache[0])
    return x


def _tensor_scatter_axes(op: Op, cache: TensorShape, *, axis: int) -> AxisMap:
    axes, axis = numbered(cache.rank), op.axis(axis, cache)
    axes[axis] = Axis(axis, Use.MIXED, by=2)
    return AxisMap([axes, axes, axes[:1]], [axes])


@rule("TensorScatter", traits=Trait.COPIES, axes=_tensor_scatter_axes)
def tensor_scatter(
    op: Op,
    cache: TensorShape,
    update: TensorShape,
    write_indices: TensorShape | None = None,
    *,
    axis: int,
    mode: str,
) -> TensorShape:
    op.require_choice("mode", mode, ("linear", "circular"))
    if (axis := op.axis(axis, cache)) == 0:
        op.fail("an axis other than the batch", blame="axis")
    length = op.ranked(update, cache.rank, "update")[axis]
    op.require_shape(update, cache.with_dim(axis, length).dims, "input 'update'")
    need = "an update no longer than its cache, but gets {} for {}"
    op.require(le(length, cache[axis]), need, length, cache[axis], affects_dims=False)
    op.require_shape(write_indices, cache[:1], "input 'write_indices'")
    return cache


@rule(
    "LinearAttention",
    axes="n ~t _, n ~t _, n ~t _, n _..., n ~t _, n ~t _ -> n ~t _, n _..., n ~t _...",
    macs=macs.linear_attention,
)
def linear_attention(
    op: Op,
    query: TensorShape,
    key: TensorShape,
    value: TensorShape,
    past_state: TensorShape | None = None,
    decay: TensorShape | None = None,
    beta: TensorShape | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
) -> tuple[TensorShape, ...]:
    op.require_choice("update_rule", update_rule, UPDATE_RULES)
    heads = v_num_heads or kv_num_heads
    batch, _, length, depth = _by_head(op, query, q_num_heads, "query")
    _by_head(op, key, kv_num_heads, "key")
    v = _by_head(op, value, heads, "value")
    if (
        q_num_heads % kv_num_heads
        or heads % kv_num_heads
        or (v_num_heads and q_num_heads != kv_num_heads)
    ):
        counts = f"{q_num_heads}, {kv_num_heads} and {heads}"
        need = f"query, key and value heads that form groups, but has {counts}"
        op.fail(need, blame=("q_num_heads", "kv_num_heads", "v_num_heads"))
    op.require_shape(key, [batch, length, kv_num_heads * depth], "key")
    op.require_shape(value, [batch, length, None], "value")
    gates = {"decay": ("gated", decay, heads * depth), "beta": ("delta", beta, 1)}
    for name, (word, gate, other) in gates.items():
        if (word in update_rule) != bool(gate):
            op.fail(f"{'no' if gate else 'a'} {name} for '{update_rule}'", code=WRONG_ARITY)
        if gate:
            op.require_shape(gate, [batch, length, None], name)
            width = op.ranked(gate, 3, name)[2]
            need = f"a {name} for each head, but gets {{}} for {heads} heads"
            op.require(any_of(eq(width, heads), eq(width, other)), need, width, affects_dims=False)
    state = (past_state or query).with_dims(batch, heads, depth, v[3])
    op.require_shape(past_state, state.dims, "past state")
    y = query.with_dims(batch, length, (v_num_heads or q_num_heads) * v[3])
    return y, state, state.with_dims(batch, length, *state[1:])


@rule(
    "CausalConvWithState", axes="n c ~t, c _ _, c, n c ~p -> n c ~t, n c ~p", macs=macs.convolution
)
def causal_conv(
    op: Op,
    x: TensorShape,
    weight: TensorShape,
    bias: TensorShape | None = None,
    past_state: TensorShape | None = None,
    *,
    dilation: int = 1,
    activation: str = "none",
) -> tuple[TensorShape, TensorShape]:
    op.require_choice("activation", activation, ("none", "silu", "swish"))
    op.require_at_least(1, dilation=dilation)
    x, kernel = op.ranked(x, 3), op.ranked(weight, 3, "weights")[2]
    op.require(ge(kernel, 1), "a kernel that is not empty", kernel)
    state = x.with_dim(2, (kernel - 1) * dilation)
    op.require_shape(weight, [x[1], 1, None], "weight tensor")
    op.require_shape(bias, [x[1]], "bias")
    op.require_shape(past_state, state.dims, "past state")
    return x, state
