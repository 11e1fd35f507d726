"""No value that onnxruntime computes may leave its interval."""

import zlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.analysis.ranges.real_values import LONG, draw, escapes
from tests.oracle import Const, node_model

FLOATS = (np.float32, np.float32, np.float16, np.float64)
INTEGERS = (np.int32, np.int64, np.int8, np.uint8)
NUMBERS = FLOATS + INTEGERS
SINGLE, BYTES, BOOLS = (np.float32,), (np.int8, np.uint8), (np.bool_,)
M, IMAGE, CHANNELS, SCALAR = (5, 5), (1, 4, 5, 5), (4,), ()
CURVES = [
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Ceil",
    "Celu",
    "Cos",
    "Cosh",
    "Elu",
    "Erf",
    "Exp",
    "Floor",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Log",
    "Mish",
    "Reciprocal",
    "Round",
    "Selu",
    "Sigmoid",
    "Sin",
    "Sinh",
    "Softplus",
    "Softsign",
    "Sqrt",
    "Tan",
    "Tanh",
    "ThresholdedRelu",
    "Softmax",
    "LogSoftmax",
    "Hardmax",
    "LpNormalization",
]
UNARY = ["Abs", "Neg", "Relu", "Sign", "Shrink"]
BINARY = ["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "MatMul", "PRelu"]
COMPARISONS = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]
REDUCTIONS = [
    f"Reduce{name}"
    for name in [
        "L1",
        "L2",
        "LogSum",
        "LogSumExp",
        "Max",
        "Mean",
        "Min",
        "Prod",
        "Sum",
        "SumSquare",
    ]
]
PADDED = {"kernel_shape": [3, 3], "pads": [1] * 4}
CONTRIB = {"domain": "com.microsoft", "opset": 1}


def scale(number):
    return Const(number, np.float32)


# An operator, the dtypes to try, its operands (a tuple is the shape of a random one), attributes.
CASES = [
    *((name, FLOATS, [M], {}) for name in [*CURVES, "IsNaN", "IsInf"]),
    *((name, NUMBERS, [M], {}) for name in [*UNARY, "ArgMax", "NonZero", "Trilu", "EyeLike"]),
    *((name, NUMBERS, [M, M], {}) for name in BINARY + COMPARISONS),
    *((name, FLOATS, [M, M, M], {}) for name in ("Sum", "Mean", "Max", "Gemm")),
    *((name, BOOLS, [M, M], {}) for name in ("And", "Or", "Xor")),
    *((name, INTEGERS, [M, M], {}) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod")),
    *((name, NUMBERS, [M, Const([1])], {}) for name in REDUCTIONS),
    *((name, SINGLE, [(3, 0), Const([1])], {}) for name in REDUCTIONS),
    *((name, SINGLE, [M], {"noop_with_empty_axes": 1}) for name in REDUCTIONS),
    *(("Pow", SINGLE, [M, scale(power)], {}) for power in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4)),
    *(("Cast", NUMBERS, [M], {"to": to}) for to in (1, 2, 3, 6, 7, 9, 10, 11, 12)),
    *((name, FLOATS, [M], {"alpha": -0.7}) for name in ("Elu", "LeakyRelu", "HardSigmoid", "Celu")),
    *((name, FLOATS, [IMAGE], PADDED) for name in ("MaxPool", "AveragePool", "LpPool")),
    *((f"Global{name}Pool", SINGLE, [IMAGE], {}) for name in ("Max", "Average", "Lp")),
    *((name, SINGLE, [M], CONTRIB) for name in ("Gelu", "QuickGelu", "FastGelu")),
    ("Not", BOOLS, [M], {}),
    ("BitwiseNot", INTEGERS, [M], {}),
    ("BitShift", (np.uint8,), [M, Const(2, np.uint8)], {"direction": "RIGHT"}),
    ("Mod", NUMBERS, [M, M], {"fmod": 1}),
    ("Gelu", FLOATS, [M], {"approximate": "tanh"}),
    ("Clip", NUMBERS, [M, SCALAR, SCALAR], {}),
    ("Clip", FLOATS, [M, SCALAR], {}),
    ("Clip", FLOATS, [M, None, SCALAR], {}),
    ("Clip", SINGLE, [M], {"opset": 7, "min": 0.0}),
    ("Where", NUMBERS, [Const([1, 0, 1, 1, 0], np.bool_), M, M], {}),
    ("CumSum", NUMBERS, [M, Const(1)], {}),
    ("CumSum", NUMBERS, [M, Const(0)], {"exclusive": 1}),
    ("Gemm", FLOATS, [M, M, M], {"alpha": -0.5, "beta": 0.0, "transA": 1}),
    ("Einsum", SINGLE, [M, M], {"equation": "ij,jk->i"}),
    ("Einsum", SINGLE, [IMAGE, M], {"equation": "...j,kj"}),
    ("MatMulInteger", BYTES, [M, M, SCALAR, SCALAR], {}),
    ("ConvInteger", (np.uint8,), [IMAGE, (2, 4, 3, 3), SCALAR], PADDED),
    ("Conv", FLOATS, [IMAGE, (4, 2, 3, 3), CHANNELS], {"group": 2, **PADDED}),
    ("Conv", SINGLE, [IMAGE, (2, 4, 3, 3)], {}),
    ("ConvTranspose", SINGLE, [IMAGE, (4, 4, 2, 2), CHANNELS], {"strides": [3, 3]}),
    ("AveragePool", SINGLE, [IMAGE], {"count_include_pad": 1, **PADDED}),
    ("MaxPool", SINGLE, [IMAGE], {"outputs": 2, **PADDED}),
    ("Softmax", SINGLE, [IMAGE], {"opset": 11}),
    ("LogSoftmax", SINGLE, [IMAGE], {"opset": 11}),
    ("LayerNormalization", FLOATS, [M, (5,), (5,)], {}),
    ("RMSNormalization", FLOATS, [M, (5,)], {"opset": 23}),
    ("InstanceNormalization", SINGLE, [IMAGE, CHANNELS, CHANNELS], {}),
    ("GroupNormalization", SINGLE, [IMAGE, CHANNELS, CHANNELS], {"num_groups": 2}),
    ("BatchNormalization", FLOATS, [IMAGE, *[CHANNELS] * 4], {}),
    ("SkipLayerNormalization", SINGLE, [(1, 5, 5), (1, 5, 5), (5,), (5,), (5,)], CONTRIB),
    ("SkipSimplifiedLayerNormalization", SINGLE, [(1, 5, 5), (1, 5, 5), (5,)], CONTRIB),
    ("BiasGelu", SINGLE, [M, (5,)], CONTRIB),
    ("LRN", SINGLE, [IMAGE], {"size": 3}),
    ("Dropout", SINGLE, [M, scale(0.75), Const(True, np.bool_)], {"outputs": 2}),
    ("Attention", SINGLE, [IMAGE, IMAGE, IMAGE, M], {"opset": 23}),
    ("LSTM", SINGLE, [(5, 1, 5), (1, 8, 5), (1, 8, 2)], {"hidden_size": 2, "outputs": 2}),
    ("GRU", SINGLE, [(5, 1, 5), (1, 6, 5), (1, 6, 2), None, None, (1, 1, 2)], {"hidden_size": 2}),
    ("QuantizeLinear", SINGLE, [M, SCALAR, Const(3, np.int8)], {}),
    ("QuantizeLinear", SINGLE, [M, scale(0.1)], {}),
    ("DequantizeLinear", BYTES, [M, scale(0.37), SCALAR], {}),
    ("DynamicQuantizeLinear", SINGLE, [M], {"outputs": 3}),
    ("Pad", NUMBERS, [M, Const([1, 1, 1, 1])], {}),
    ("Pad", NUMBERS, [M, Const([1, 1, 1, 1]), SCALAR], {}),
    ("CenterCropPad", SINGLE, [M, Const([7, 3])], {}),
    ("Concat", NUMBERS, [M, M], {"axis": 0}),
    ("Gather", NUMBERS, [M, Const([4, 0])], {}),
    ("TopK", NUMBERS, [M, Const([2])], {"outputs": 2}),
    ("Unique", SINGLE, [M], {"outputs": 4}),
    ("OneHot", SINGLE, [Const([0, 2]), Const(3), (2,)], {}),
    ("ScatterND", NUMBERS, [M, Const([[1], [1]]), (2, 5)], {"reduction": "add"}),
    ("ScatterElements", NUMBERS, [M, Const([[1, 2]]), (1, 2)], {}),
    ("Resize", (*SINGLE, np.uint8), [IMAGE, None, scale([1, 1, 1.7, 2])], {"mode": "linear"}),
    ("GridSample", SINGLE, [IMAGE, scale(np.linspace(-2, 2, 8).reshape(1, 2, 2, 2))], {}),
    ("Range", (np.int64,), [SCALAR, SCALAR, Const(-7)], {}),
    ("Range", SINGLE, [scale(0), Const(30, np.float32), scale(0.1)], {}),
    ("RandomUniformLike", SINGLE, [M], {"low": -2.0, "high": 0.1}),
    ("Bernoulli", SINGLE, [M], {}),
    ("HannWindow", SINGLE, [Const(30)], {}),
    ("BlackmanWindow", SINGLE, [Const(30)], {}),
]


def operand(rng, given, dtype):
    """Return an input, or a constant, as only that can hold inf or NaN."""
    if not isinstance(given, tuple):
        return given
    if rng.random() < 0.2:
        return Const(draw(rng, given, dtype, special=True), dtype)
    return draw(rng, given, dtype)


@pytest.mark.parametrize(("op_type", "dtypes", "operands", "details"), CASES)
def test_one_node(op_type, dtypes, operands, details):
    rng = np.random.default_rng(zlib.crc32(f"{op_type}{details}".encode()))
    found = []
    for trial in range(64 if LONG else 8):
        dtype = dtypes[trial % len(dtypes)]
        given = [operand(rng, shape, dtype) for shape in operands]
        if op_type in ("Div", "Mod") and dtype in INTEGERS:
            divisor = given[1].value if isinstance(given[1], Const) else given[1]
            divisor[divisor == 0] = 1  # which would crash an old onnxruntime
        found.append(escapes(*node_model(op_type, given, **details)))
    if op_type in ("Attention", "RMSNormalization") and onnx.defs.onnx_opset_version() < 23:
        pytest.skip("this onnx does not have the operator")
    assert "" in found, "onnxruntime ran none of them"
    assert not any(found), "\n".join([*filter(None, found)][:3])


def random_graph(rng):
    feeds = {name: draw(rng, M, np.float32) for name in ("a", "b")}
    constants = [
        numpy_helper.from_array(draw(rng, M, np.float32, special=rng.random() < 0.3), "c"),
        numpy_helper.from_array(np.array([1]), "axes"),
        numpy_helper.from_array(np.array(M), "shape"),
    ]
    names, nodes = [*feeds, "c"], []

    def add(op_type, *inputs):
        nodes.append(helper.make_node(op_type, inputs, [f"t{len(nodes)}"]))
        return nodes[-1].output[0]

    for _ in range(12):
        x, y, z = rng.choice(names[-5:], 3)
        match rng.integers(6):
            case 0 | 1:
                names.append(add(rng.choice(CURVES + UNARY), x))
            case 2 | 3:
                names.append(add(rng.choice(BINARY), x, y))
            case 4:
                names.append(add("Expand", add(rng.choice(REDUCTIONS), x, "axes"), "shape"))
            case _:
                names.append(add("Where", add(rng.choice(COMPARISONS), x, y), z, x))
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, M) for name in feeds]
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "g", inputs, outputs, constants)
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
    ), feeds


@pytest.mark.parametrize("is_bounded", [True, False])
def test_random_graphs(is_bounded):
    rng = np.random.default_rng(int(is_bounded))
    found = [escapes(*random_graph(rng), is_bounded) for _ in range(600 if LONG else 60)]
    assert None not in found
    assert not any(found), "\n".join([*filter(None, found)][:3])
