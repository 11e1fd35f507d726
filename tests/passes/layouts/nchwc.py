"""The layouts that onnxruntime really picks, and those that shapeir predicts."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import pytest

import shapeir
from tests import notation

_ENGINES = {8: "onnxruntime-avx2", 16: "onnxruntime-avx512"}
_CONVS = ("Conv", "FusedConv")
_DOMAIN = "com.microsoft.nchwc"


@dataclass
class Choices:
    blocked: Counter  # of each blocked Conv: its padded output channels and its kernel
    plain: Counter  # of each other Conv: the shape of its weights
    reorders_in: int
    reorders_out: int


def with_weights(text, weights, opset=21):
    """Return a model in ONNX text, with random float initializers of the given shapes."""
    model, random = notation.model(text, opset), np.random.default_rng(0)
    for name, dims in weights.items():
        array = random.uniform(0.25, 0.75, dims).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def optimised(model):
    with TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.optimized_model_filepath = str(Path(folder) / "optimised.onnx")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
        onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath, load_external_data=False)


def actual(model):
    graphs, found = [optimised(model).graph], Choices(Counter(), Counter(), 0, 0)
    weights = {}
    for graph in graphs:
        weights |= {each.name: tuple(each.dims) for each in graph.initializer}
        for node in graph.node:
            graphs += (each.g for each in node.attribute if each.type == each.GRAPH)
            found.reorders_in += node.op_type == "ReorderInput"
            found.reorders_out += node.op_type == "ReorderOutput"
            if node.op_type in _CONVS and node.domain != _DOMAIN:
                found.plain[weights[node.input[1]]] += 1
            elif node.op_type == "Conv" and not node.name.endswith(("_bn_nchwc", "_mul_nchwc")):
                dims = weights[node.input[1]]
                found.blocked[dims[0], *dims[2:]] += 1
    return found


@cache
def _block():
    text = "g (float[1,3,4,4] x) => (float[1,1,4,4] y) { y = Conv(x, w) }"
    blocked = actual(with_weights(text, {"w": (1, 3, 1, 1)})).blocked
    return next(iter(blocked))[0] if blocked else None


def predicted(model):
    if _block() not in _ENGINES:
        pytest.skip("onnxruntime has no blocked layout on this processor")
    report = shapeir.check(model, engine=_ENGINES[_block()])
    assert report.ok, report.findings
    plan, found = report.passes.result("layout-padding"), Choices(Counter(), Counter(), 0, 0)
    for node in (step.node for step in plan.steps if step.node.op_type in _CONVS):
        y, w = report.graph.shape(node.outputs[0]), report.graph.shape(node.inputs[1])
        if y.layout == shapeir.Layout.NDARRAY:
            found.plain[w.dims] += 1
        else:
            found.blocked[y.padded_dims[1], *w[2:]] += 1
    found.reorders_in = sum(each.target.layout == plan.layout for each in plan.reorders)
    found.reorders_out = len(plan.reorders) - found.reorders_in
    return found
