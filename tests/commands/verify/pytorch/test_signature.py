from inspect import signature

import numpy as np
import pytest

from shapeir.commands.verify.pytorch.signature import bindings, leaves, matched
from shapeir.errors import OptionError
from tests.notation import check

LAYERS = [f"past_key_values.{layer}.{kind}" for layer in (0, 1) for kind in ("value", "key")]


@pytest.mark.parametrize(
    ("forward", "inputs", "expected"),
    [
        (lambda a, b=0, c=0: 0, "c a", {"a": "a", "c": "c"}),
        (lambda a, b: 0, "x y", {"a": "x", "b": "y"}),
        (lambda a, b=0, c=0: 0, "c x", {"a": "x", "c": "c"}),
        (lambda input: 0, "input.1", {"input": "input.1"}),
        (lambda input: 0, "input_1", {"input": "input_1"}),
        (lambda input: 0, "input_ids", {"input": "input_ids"}),
        (lambda input, m: 0, "input_0 input_1", {"input": "input_0", "m": "input_1"}),
        (lambda x, m=0: 0, "x x_mask", {"x": "x", "m": "x_mask"}),
        (lambda x, state=0: 0, "x h c", {"x": "x", "state": ("h", "c")}),
        (lambda xs: 0, "xs_1 xs_0", {"xs": ("xs_0", "xs_1")}),
        (lambda b: 0, "b_ids b_mask", {"b": {"ids": "b_ids", "mask": "b_mask"}}),
        (lambda *args, **kwargs: 0, "a b", {"args": ("a", "b")}),
        (lambda a, **kwargs: 0, "a b", {"a": "a", "kwargs": {"b": "b"}}),
        (
            lambda ids=0, mask=0, past_key_values=0: 0,
            " ".join(["ids", *LAYERS]),
            {"ids": "ids", "past_key_values": ((LAYERS[1], LAYERS[0]), (LAYERS[3], LAYERS[2]))},
        ),
    ],
)
def test_inputs_go_by_name_and_else_by_position(forward, inputs, expected):
    assert bindings(signature(forward), inputs.split())[0] == expected


def test_a_parameter_that_no_input_gives_is_named():
    with pytest.raises(OptionError, match="nothing gives 'mask'"):
        bindings(signature(lambda x, mask: 0), ["x"])
    with pytest.raises(OptionError, match="forward takes 'x' and the model 'x' and 'y'"):
        bindings(signature(lambda x: 0), ["x", "y"])


def outputs(*names):
    kind = check("g (float[n,2] x) => (float[n,2] y) { y = Neg(x) }").inference.value("y").type
    return dict.fromkeys(names, kind)


def test_outputs_go_by_name_then_by_position_and_then_by_shape():
    a, b, c, wide = np.ones((1, 2)), np.ones((2, 2)), np.ones((3, 2)), np.ones((1, 3))

    def rows(result, *names):
        found = matched(dict(leaves(result)), outputs(*names))
        return {name: len(array) for name, array in found.items()}

    assert rows({"p": a, "q": b}, "q", "p") == {"q": 2, "p": 1}
    assert rows((a, None, [b, (c,)]), "2", "1", "0") == {"2": 1, "1": 2, "0": 3}
    assert rows({"extra": a, "past_key_values": [(b, c)]}, "present.0.value") == {
        "present.0.value": 3
    }
    assert rows((wide, b), "y") == {"y": 2}
    assert rows((a, b), "y") == {}
