"""Valid models of any size, most with zero weights. Their outputs declare a rank but no sizes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

_SIDE = 4096
_MATRIX_BYTES = 4 * _SIDE * _SIDE


class _Builder:
    """Collects nodes and initializers, and gives each a unique name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{op_type}_{len(self.nodes)}"
        output = f"{name}_output_0"
        self.nodes.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, *dims: int) -> str:
        return self.stored(np.zeros(dims, np.float32))

    def stored(self, array: NDArray[np.float32]) -> str:
        name = f"weight_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def size(self, tensor: str, axis: int) -> str:
        """Return `[tensor.size(axis)]` as the TorchScript exporter spells it."""
        scalar = self.op("Gather", self.op("Shape", tensor), self.constant(axis), axis=0)
        return self.op("Unsqueeze", scalar, self.constant([0]))

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], output: str, rank: int
    ) -> onnx.ModelProto:
        outputs = [_floats(output, [None] * rank)]
        graph = helper.make_graph(self.nodes, "generated", inputs, outputs, self.initializers)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def _floats(name: str, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def transformer(nodes: int, hidden: int = 16, heads: int = 4) -> onnx.ModelProto:
    """Attention blocks of about 90 nodes each, most of which compute shapes."""
    b = _Builder()

    def linear(x: str, fan_in: int, fan_out: int) -> str:
        return b.op("Add", b.op("MatMul", x, b.weight(fan_in, fan_out)), b.weight(fan_out))

    def view(x: str, *tail: int) -> str:
        parts = [b.size(x, 0), b.size(x, 1), *(b.constant([size]) for size in tail)]
        return b.op("Reshape", x, b.op("Concat", *parts, axis=0))

    def project(x: str, perm: list[int]) -> str:
        return b.op("Transpose", view(linear(x, hidden, hidden), heads, hidden // heads), perm=perm)

    def add_and_norm(x: str, y: str) -> str:
        return b.op("LayerNormalization", b.op("Add", x, y), b.weight(hidden), b.weight(hidden))

    x = "x"
    while len(b.nodes) < nodes:
        scores = b.op("MatMul", project(x, [0, 2, 1, 3]), project(x, [0, 2, 3, 1]))
        scores = b.op("Div", scores, b.constant(math.sqrt(hidden // heads), np.float32))
        context = b.op("MatMul", b.op("Softmax", scores, axis=-1), project(x, [0, 2, 1, 3]))
        merged = view(b.op("Transpose", context, perm=[0, 2, 1, 3]), hidden)
        x = add_and_norm(x, linear(merged, hidden, hidden))
        inner = b.op("Relu", linear(x, hidden, 2 * hidden))
        x = add_and_norm(x, linear(inner, 2 * hidden, hidden))
    return b.model([_floats("x", ["batch", "sequence", hidden])], x, 3)


def feed_forward(blocks: int, hidden: int = 16, gain: float = 1) -> onnx.ModelProto:
    """The feed-forward blocks of T5, with random weights. Each adds values of about `gain`."""
    b, random = _Builder(), np.random.default_rng(0)

    def linear(x: str, fan_in: int, fan_out: int, gain: float = 1) -> str:
        weight = random.standard_normal((fan_in, fan_out), np.float32) * (gain / math.sqrt(fan_in))
        return b.op("MatMul", x, b.stored(weight))

    def norm(x: str) -> str:
        mean = b.op("ReduceMean", b.op("Pow", x, b.constant(2, np.float32)), axes=[-1])
        return b.op("Div", x, b.op("Sqrt", b.op("Add", mean, b.constant(1e-6, np.float32))))

    x = "x"
    for _ in range(blocks):
        inner = b.op("Relu", linear(norm(x), hidden, 4 * hidden))
        x = b.op("Add", x, linear(inner, 4 * hidden, hidden, gain))
    return b.model([_floats("x", ["batch", "sequence", hidden])], norm(x), 3)


def residual(blocks: int, channels: int = 8) -> onnx.ModelProto:
    """A residual network in four stages, each of which halves the image."""
    b = _Builder()

    def conv(x: str, stride: int = 1) -> str:
        kernel = b.weight(channels, channels, 3, 3)
        return b.op("Conv", x, kernel, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)

    x = "x"
    for _ in range(4):
        x = conv(x, stride=2)
        for _ in range(blocks // 4):
            x = b.op("Relu", b.op("Add", x, conv(b.op("Relu", conv(x)))))
    return b.model([_floats("x", ["batch", channels, "height", "width"])], x, 4)


def strided(levels: int, channels: int = 4) -> onnx.ModelProto:
    """Down and up again by 2 and by 3 in turn, so that floor divisions nest and never cancel."""
    b = _Builder()
    x = "x"
    for level in range(levels):
        stride = 2 + level % 2
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [stride] * 2}
        if level % 2:
            x = b.op("MaxPool", x, **window)
        else:
            x = b.op("Conv", x, b.weight(channels, channels, 3, 3), **window)
        x = b.op("Resize", x, "", b.constant([1, 1, stride, stride], np.float32))
    return b.model([_floats("x", ["batch", channels, "height", "width"])], x, 4)


def wide_concat(count: int) -> onnx.ModelProto:
    """One Concat, each of whose inputs has a name of its own on the joined axis."""
    b = _Builder()
    inputs = [_floats(f"x{index}", ["batch", f"n{index}"]) for index in range(count)]
    return b.model(inputs, b.op("Concat", *(declared.name for declared in inputs), axis=1), 2)


def nested_if(depth: int) -> onnx.ModelProto:
    """If inside If. A level costs three of the 100 levels of messages that protobuf parses."""

    def branch(node: onnx.NodeProto) -> onnx.GraphProto:
        output = node.output[0]
        return helper.make_graph([node], f"{output}_graph", [], [_floats(output, [None, None])])

    node = helper.make_node("Relu", ["x"], ["innermost"])
    for level in range(depth):
        other = helper.make_node("Neg", ["x"], [f"else_{level}"])
        node = helper.make_node(
            "If", ["flag"], [f"if_{level}"], then_branch=branch(node), else_branch=branch(other)
        )
    b = _Builder()
    b.nodes.append(node)
    flag = helper.make_tensor_value_info("flag", TensorProto.BOOL, [])
    return b.model([_floats("x", ["batch", 4]), flag], node.output[0], 2)


def inline_weights(layers: int) -> onnx.ModelProto:
    """MatMuls with 64 MiB of weights each."""
    model = _matmuls(layers)
    for weight in model.graph.initializer:
        weight.raw_data = bytes(_MATRIX_BYTES)
    return model


def external_weights(layers: int, data: Path) -> onnx.ModelProto:
    """The same with the weights in `data`, which is written as a sparse file."""
    model = _matmuls(layers)
    for index, weight in enumerate(model.graph.initializer):
        weight.data_location = TensorProto.EXTERNAL
        place = {"location": data.name, "offset": index * _MATRIX_BYTES, "length": _MATRIX_BYTES}
        for key, value in place.items():
            weight.external_data.add(key=key, value=str(value))
    with data.open("wb") as file:
        file.truncate(layers * _MATRIX_BYTES)
    return model


def _matmuls(layers: int) -> onnx.ModelProto:
    b = _Builder()
    x = "x"
    for layer in range(layers):
        weight = TensorProto(name=f"weight_{layer}", data_type=TensorProto.FLOAT, dims=[_SIDE] * 2)
        b.initializers.append(weight)
        x = b.op("Relu", b.op("MatMul", x, weight.name))
    return b.model([_floats("x", ["batch", _SIDE])], x, 2)


def saved(model: onnx.ModelProto, folder: Path) -> Path:
    """Write a model over the last one, so that the folder holds one at a time."""
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path
