"""The sparse models of `models/`, and variants of them."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import shapeir

MODELS = Path(__file__).parents[3] / "models"


def load(name):
    return onnx.parser.parse_model((MODELS / f"{name}.onnxtxt").read_text())


def centerpoint():
    """Return the backbone as the exporter saves it, with its weights in `raw_data`."""
    model = load("centerpoint")
    for value in model.graph.input[1:]:
        store(model, value.name, [dim.dim_value for dim in value.type.tensor_type.shape.dim])
    del model.graph.input[1:]
    return model


def store(model, name, dims, dtype=np.float16, fill=0):
    old = next((tensor for tensor in model.graph.initializer if tensor.name == name), None)
    tensor = model.graph.initializer.add() if old is None else old
    tensor.CopyFrom(numpy_helper.from_array(np.full(dims, fill, dtype), name))
    return tensor


def node(model, name):
    return next(found for found in model.graph.node if found.name == name)


def changed(model, name, **attributes):
    """Set attributes of a node, or with None remove them."""
    target = node(model, name)
    kept = [attribute for attribute in target.attribute if attribute.name not in attributes]
    new = [helper.make_attribute(k, v) for k, v in attributes.items() if v is not None]
    target.ClearField("attribute")
    target.attribute.extend([*kept, *new])
    return model


def reading(model, name, slot, tensor):
    node(model, name).input[slot] = tensor
    return model


def faults(model, **options):
    """Return the code and the node of each finding that is more than a note."""
    findings = shapeir.check(model, skip="unused-inputs", **options).findings
    return [(finding.code, finding.node) for finding in findings if finding.severity != "info"]


def network(model, **options):
    return shapeir.check(model, **options).passes.result("sparse-networks")
