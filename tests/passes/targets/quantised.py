"""Quantised operators in each type and form of their scales, and whether onnxruntime runs them.

`python -m tests.passes.targets.quantised [COUNT]` tries that many forms of each operator.
"""

import random
import sys

import numpy as np
from onnx import helper

import shapeir
from tests.oracle import node_model, run

_MATRICES = {"a": [(2, 3), (5, 2, 3)], "b": [(3, 4), (5, 3, 4)]}
_IMAGES = {"a": [(1, 2, 5, 5)], "b": [(4, 2, 3, 3)]}
_SAME = {"a": [(2, 4)], "b": [(2, 4)]}
_ODD_SHAPES = [(1,), (2,), (3,), (4,), (4,), (1, 1), (2, 1), (1, 4), (3, 1), (5, 2, 1), (5, 1, 4)]
_BINARY = "a as az b bs bz ys yz"

# `a` and `b` are quantised, `f` is `a` in floats, and `c` and `d` are a bias in int32 and float32.
# A second letter makes it the scale or the zero point. What ends in `?` may be omitted.
OPERATORS = {
    "MatMulInteger": ("a b az? bz?", _MATRICES, {}),
    "QLinearMatMul": (_BINARY, _MATRICES, {}),
    "ConvInteger": ("a b az? bz?", _IMAGES, {}),
    "QLinearConv": (f"{_BINARY} c?", _IMAGES, {}),
    "QuantizeLinear": ("f ys yz?", _SAME, {}),
    "DequantizeLinear": ("a as az?", _SAME, {}),
    "com.microsoft.QuantizeLinear": ("f ys yz?", _SAME, {}),
    "com.microsoft.DequantizeLinear": ("a as az?", _SAME, {}),
    "com.microsoft.QGemm": ("a as az b bs bz c? ys? yz?", {"a": [(2, 3)], "b": [(3, 4)]}, {}),
    "com.microsoft.DynamicQuantizeMatMul": ("f b bs bz? d?", _MATRICES, {}),
    "com.microsoft.MatMulIntegerToFloat": ("a b as bs az? bz? d?", _MATRICES, {}),
    "com.microsoft.QLinearAdd": ("a as az? b bs bz? ys yz?", _SAME, {}),
    "com.microsoft.QLinearMul": ("a as az? b bs bz? ys yz?", _SAME, {}),
    "com.microsoft.QLinearSigmoid": ("a as az? ys yz?", _SAME, {}),
    "com.microsoft.QLinearLeakyRelu": ("a as az? ys yz?", _SAME, {}),
    "com.microsoft.QLinearSoftmax": ("a as az? ys yz", _SAME, {"opset": 13}),
    "com.microsoft.QLinearConcat": ("ys yz a as az b bs bz", _SAME, {"axis": 0}),
    "com.microsoft.QLinearGlobalAveragePool": ("a as az ys yz", _IMAGES, {}),
    "com.microsoft.QLinearAveragePool": ("a as az? ys yz?", _IMAGES, {"kernel_shape": [2, 2]}),
    "com.microsoft.QLinearConv": (f"{_BINARY} c?", _IMAGES, {}),
}


def draw_operands(name, draw):
    """Return the operands of one node. One tensor has a scale or zero point of an odd shape."""
    roles, shapes, _ = OPERATORS[name]
    usual = draw.choice([np.uint8, np.int8])
    types = {x: draw.choice([usual] * 4 + [np.uint8, np.int8]) for x in "aby"}
    odd = draw.choice([role[:2] for role in roles.split() if role[1:2] in ("s", "z")])
    odd_roles = draw.choice([[odd], [f"{odd[0]}s", f"{odd[0]}z"]])
    odd_shape = draw.choice([(), *_ODD_SHAPES])
    operands = []
    for role in roles.split():
        if role.endswith("?") and draw.random() < 0.25:
            operands.append(None)
        elif role[0] in "cd":
            operands.append(np.ones(4, np.int32 if role[0] == "c" else np.float32))
        elif len(role) == 1:
            operands.append(
                np.ones(draw.choice(shapes.get(role, shapes["a"])), types.get(role, "f"))
            )
        else:
            dtype = np.float32 if role[1] == "s" else types[role[0]]
            operands.append(np.ones(odd_shape if role[:2] in odd_roles else (), dtype))
    return operands


def disagreements(name, count, seed=0):
    """Yield the forms on which a plain check and a real run differ."""
    domain, _, op_type = name.rpartition(".")
    draw = random.Random(f"{name} {seed}")
    for _ in range(count):
        operands = draw_operands(name, draw)
        opset = 1 if domain else draw.choice([13, 21])
        model, feeds = node_model(op_type, operands, opset=opset, domain=domain)
        # onnxruntime aborts on some nodes that leave their last input out, so it is named "".
        model.graph.node[0].input.extend([""] * (len(operands) - len(model.graph.node[0].input)))
        attributes = OPERATORS[name][2].items()
        model.graph.node[0].attribute.extend(helper.make_attribute(*pair) for pair in attributes)
        truth, report = run(model, feeds), shapeir.check(model)
        says_it_runs = report.ok and not report.verdict.caveat
        if says_it_runs == isinstance(truth, Exception):
            form = " ".join("-" if x is None else f"{x.dtype}{list(x.shape)}" for x in operands)
            yield form, str(truth)[-150:] if says_it_runs else report.findings[0].message


if __name__ == "__main__":
    tries = int(sys.argv[1]) if sys.argv[1:] else 200
    wrong = [(name, *found) for name in OPERATORS for found in disagreements(name, tries)]
    for row in wrong:
        print(*row, sep=" | ")
    print(f"{tries * len(OPERATORS)} cases, {len(wrong)} disagree")
