"""Recurrent layers."""

from shapeir.dims import Dim
from shapeir.inference import Op, rule
from shapeir.ops import macs
from shapeir.ops.ranges import norms
from shapeir.tensor import TensorShape

_GATES = {"RNN": 1, "GRU": 3}
_LSTM_GATES = 4
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


def recurrent_axes(op: Op, *, layout: int = 0) -> str:
    x, y, state = ("n ~t _", "n ~t _ _", "n _ _") if layout else ("~t n _", "~t _ n _", "_ n _")
    return f"{x}, *, *, *, n, {state}, {state} -> {y}, {state}, {state}"


@rule("RNN", "GRU", "LSTM", axes=recurrent_axes, ranges=norms.recurrent, macs=macs.recurrence)
def recurrent(
    op: Op,
    x: TensorShape,
    w: TensorShape,
    r: TensorShape,
    b: TensorShape | None = None,
    sequence_lens: TensorShape | None = None,
    initial_h: TensorShape | None = None,
    initial_c: TensorShape | None = None,
    p: TensorShape | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
) -> tuple[TensorShape, ...]:
    """Any operator but RNN and GRU has the gates of an LSTM."""
    op.require_choice("direction", direction, _DIRECTIONS)
    op.require_choice("layout", layout, (0, 1))
    if hidden_size is not None:
        op.require_at_least(1, hidden_size=hidden_size)
    else:
        op.warn("has no 'hidden_size', which the spec allows and onnxruntime refuses")
    x, r = op.ranked(x, 3), op.ranked(r, 3, "recurrence weights")
    steps, batch = (x[1], x[0]) if layout else x[:2]
    directions, hidden = _DIRECTIONS[direction], hidden_size or r[2]
    named, wanted = (
        len(op.attribute("activations", ())),
        directions * (2 if op.op_type == "GRU" else 3),
    )
    if op.op_type != "RNN" and named not in (0, wanted):
        op.fail(f"{wanted} 'activations', but has {named}", blame="activations")
    rows = _GATES.get(op.op_type, _LSTM_GATES) * hidden
    state: tuple[Dim, ...] = (batch, directions, hidden) if layout else (directions, batch, hidden)
    op.require_shape(w, [directions, rows, x[2]], "weight tensor")
    op.require_shape(r, [directions, rows, hidden], "recurrence tensor")
    op.require_shape(b, [directions, 2 * rows], "bias")
    op.require_shape(sequence_lens, [batch], "input 'sequence_lens'")
    op.require_shape(initial_h, state, "hidden state")
    op.require_shape(initial_c, state, "cell state")
    op.require_shape(p, [directions, 3 * hidden], "peephole tensor")
    y = x.with_dims(batch, steps, directions, hidden) if layout else x.with_dims(steps, *state)
    return y, x.with_dims(*state), x.with_dims(*state)
