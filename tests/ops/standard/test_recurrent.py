import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.notation import shape
from tests.ops.operands import lists_of, near
from tests.ops.sliding import FEW
from tests.oracle import assert_node_agrees, data

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
DIRECTIONS = st.sampled_from(["forward", "reverse", "bidirectional"])


@given(st.data(), st.sampled_from([*GATES]), DIRECTIONS, lists_of(FEW, 4), st.sampled_from([7, 14]))
def test_recurrent_layers_agree(source, op_type, direction, sizes, opset):
    steps, batch, width, hidden = sizes
    ways, rows = 1 + (direction == "bidirectional"), GATES[op_type] * hidden
    state = [ways, batch, hidden]
    wanted = [[ways, rows, width], [ways, rows, hidden], [ways, 2 * rows], [batch], state]
    wanted += [state, [ways, 3 * hidden]] if op_type == "LSTM" else []
    operands = [data(steps, batch, width)]
    for slot, dims in enumerate(wanted, 1):
        operand = data(*source.draw(near(dims, FEW)), dtype=np.int32 if slot == 4 else np.float32)
        operands.append(operand if slot < 3 or source.draw(st.booleans()) else None)
    details = {"outputs": 3 if op_type == "LSTM" else 2, "opset": opset}
    assert_node_agrees(op_type, operands, hidden_size=hidden, direction=direction, **details)


def test_the_batch_may_come_first():
    text = """g (float[B,T,3] x, float[1,15,3] w, float[1,15,5] r) => (y, h) {
        y, h = GRU <hidden_size = 5, layout = 1> (x, w, r)
    }"""
    assert (shape(text), shape(text, "h")) == ("[B, T, 1, 5]", "[B, 1, 5]")
