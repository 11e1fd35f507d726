"""Files that onnxruntime's own optimiser and quantiser make from small models."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import shapeir
from shapeir.dims import evaluate
from tests.notation import model
from tests.oracle import run

SIZES = {"n": 2, "h": 12, "w": 10, "s": 5}
IMAGES = """
g (float[n,3,h,w] x) => (float[n,5] y) {
  a = Conv<pads=[1,1,1,1]>(x, first_24x3x3x3, bias_24)
  b = Relu(a)
  c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
  d = Conv<group=24, pads=[1,1,1,1]>(c, depthwise_24x1x3x3)
  e = Sigmoid(d)
  f = Mul(d, e)
  i = Conv(f, pointwise_24x24x1x1)
  j = Add(i, c)
  k = LeakyRelu(j)
  l = Concat<axis=1>(k, c)
  m = AveragePool<kernel_shape=[2,2]>(l)
  o = Conv(m, last_32x48x1x1)
  p = GlobalAveragePool(o)
  q = Flatten(p)
  r = Gemm<transB=1>(q, dense_5x32, bias_5)
  t = Relu(r)
  y = Softmax(t)
}"""
TOKENS = """
g (float[n,s,16] x) => (float[n,s,s] y)
    <float one = {1}, float two = {2}, float half = {0.5},
     float root = {1.4142135}, float tiny = {0.00001}> {
  a = MatMul(x, up_16x32)
  b = Add(a, bias_32)
  c = Div(b, root)
  d = Erf(c)
  e = Add(d, one)
  f = Mul(b, e)
  i = Mul(f, half)
  j = MatMul(i, down_32x16)
  k = Add(j, x)
  mean = ReduceMean<axes=[-1]>(k)
  centred = Sub(k, mean)
  square = Pow(centred, two)
  variance = ReduceMean<axes=[-1]>(square)
  padded = Add(variance, tiny)
  deviation = Sqrt(padded)
  unit = Div(centred, deviation)
  scaled = Mul(unit, gamma_16)
  normal = Add(scaled, beta_16)
  turned = Transpose<perm=[0,2,1]>(normal)
  scores = MatMul(x, turned)
  y = Mul(scores, half)
}"""
RECURRENT = """
g (float[s,n,6] x) => (float[s,2,n,4] y) {
  y = LSTM<hidden_size=4, direction="bidirectional">(x, w_2x16x6, r_2x16x4, b_2x32)
}"""


def with_weights(text):
    """Return a model in which each name such as `w_2x3` is a weight of that shape."""
    proto, rng = model(text, 13), np.random.default_rng(0)
    for name in sorted({name for node in proto.graph.node for name in node.input if "_" in name}):
        array = rng.normal(size=[*map(int, name.split("_")[1].split("x"))]).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return proto


def feeds_of(proto):
    dims = [
        SIZES.get(dim.dim_param, dim.dim_value)
        for dim in proto.graph.input[0].type.tensor_type.shape.dim
    ]
    return {"x": np.random.default_rng(1).normal(size=dims).astype(np.float32)}


def optimised(level):
    def convert(source, target):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = getattr(
            onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
        )
        options.optimized_model_filepath = str(target)
        onnxruntime.InferenceSession(source, options)

    return convert


class Samples(quantization.CalibrationDataReader):
    def __init__(self, path):
        self.left = [feeds_of(onnx.load(path))]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantised(form, **extra_options):
    def convert(source, target):
        types = {
            "activation_type": quantization.QuantType.QUInt8,
            "weight_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(
            source,
            target,
            Samples(source),
            quantization.QuantFormat[form],
            extra_options=extra_options,
            **types,
        )

    return convert


EXTENDED, ALL, DYNAMIC = optimised("EXTENDED"), optimised("ALL"), quantization.quantize_dynamic
CONVERSIONS = {
    "fused images": (IMAGES, [EXTENDED], {"FusedConv", "FusedGemm", "QuickGelu"}),
    "images for this processor": (IMAGES, [ALL], {"FusedGemm"}),
    "quantised images": (
        IMAGES,
        [quantised("QOperator")],
        {"QLinearAdd", "QLinearConcat", "QGemm", "QLinearSoftmax"},
    ),
    "quantised, channels last": (IMAGES, [quantised("QDQ"), ALL], {"QLinearConv"}),
    "its own pairs": (IMAGES, [quantised("QDQ", UseQDQContribOps=True)], {"QuantizeLinear"}),
    "fused tokens": (TOKENS, [EXTENDED], {"BiasGelu", "FusedMatMul"}),
    "dynamic tokens": (TOKENS, [DYNAMIC, EXTENDED], {"DynamicQuantizeMatMul"}),
    "dynamic recurrence": (RECURRENT, [DYNAMIC], {"DynamicQuantizeLSTM"}),
}


@pytest.mark.parametrize(("text", "steps", "expected"), CONVERSIONS.values(), ids=CONVERSIONS)
def test_every_tensor_is_exact(text, steps, expected, tmp_path):
    path = tmp_path / "0.onnx"
    onnx.save(with_weights(text), path)
    for number, step in enumerate(steps, 1):
        source, path = path, tmp_path / f"{number}.onnx"
        step(source, path)
    proto, report = onnx.load(path), shapeir.check(path)
    assert expected <= {node.op_type for node in proto.graph.node if node.domain}
    assert report.ok, report.findings
    assert not report.coverage.without_rule
    feeds = feeds_of(proto)
    assert report.contract.accepts({"x": feeds["x"].shape})
    names = [name for node in proto.graph.node for name in node.output if name not in ("", "y")]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    reordered = {node.output[0] for node in proto.graph.node if node.op_type == "ReorderInput"}
    for name, actual in run(proto, feeds).items():
        shape = report.graph.type_of(name)
        if name in reordered:  # how far channels are padded depends on the processor
            shape = shape.with_dim(1, actual.shape[1])
        assert tuple(evaluate(dim, SIZES) for dim in shape) == actual.shape, name
        assert shape.dtype == onnx.helper.np_dtype_to_tensor_dtype(actual.dtype), name
