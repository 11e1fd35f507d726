"""Models of one node for each operator, opset and type, and whether onnxruntime opens them.

`python -m tests.passes.targets.combinations [COUNT]` compares the installed release on them all.
"""

import random
import sys

import onnx
import onnxruntime
from onnx import defs, helper

import shapeir
from shapeir import DType

RELEASE = ".".join(onnxruntime.__version__.split(".")[:2])

_WINDOW = {"kernel_shape": [2, 2]}
ATTRIBUTES = {
    **dict.fromkeys(("AveragePool", "MaxPool", "LpPool", "MaxUnpool"), _WINDOW),
    **{name: {"blocksize": 2} for name in ("DepthToSpace", "SpaceToDepth")},
    **{name: {"shape": [2]} for name in ("RandomNormal", "RandomUniform")},
    **{name: {"hidden_size": 2} for name in ("GRU", "LSTM", "RNN")},
    "BitShift": {"direction": "LEFT"},
    "Concat": {"axis": 0},
    "Einsum": {"equation": "ij->ji"},
    "GroupNormalization": {"num_groups": 2},
    "LRN": {"size": 3},
    "MaxRoiPool": {"pooled_shape": [2, 2]},
    "Mod": {"fmod": 1},
    "Pad": {"pads": [1, 1]},
    "Slice": {"starts": [0], "ends": [1]},
    "Split": {"num_outputs": 1},
    "TopK": {"k": 1},
    "Unsqueeze": {"axes": [0]},
}
_OPTIONS = defs.OpSchema.FormalParameterOption
# These need more than their schema requires, or, the last, a locale on the machine.
_NEED_MORE = ("Constant", "Resize", "Attention", "RegexFullMatch", "StringNormalizer")


def opens(model):
    """Return True, or the reason why a default session does not open."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    try:
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return True


def combinations():
    """Yield each operator with the opsets where it changes, a few others, and each type."""
    newest = defs.onnx_opset_version()
    firsts = {}
    for schema in defs.get_all_schemas_with_history():
        if not schema.domain and schema.name not in _NEED_MORE:
            firsts.setdefault(schema.name, set()).add(schema.since_version)
    for name, versions in sorted(firsts.items()):
        for opset in sorted({max(each, 7) for each in versions} | {17, 18, 19, 21}):
            schema = defs.get_schema(name, opset) if min(versions) <= opset < newest else None
            if schema and _can_build(schema):
                yield from ((name, opset, each) for each in _dtypes(schema.inputs[0]))


def _dtypes(formal):
    return sorted(DType.parse(each[7:-1]) for each in formal.types if each.startswith("tensor"))


def _can_build(schema):
    required = {name for name, each in schema.attributes.items() if each.required}
    known = {*ATTRIBUTES.get(schema.name, ()), "to"}
    has_tensors = schema.inputs and all(map(_dtypes, schema.inputs))
    return has_tensors and not schema.deprecated and required <= known


def build(name, opset, dtype):
    """Return the model. The other type parameters are drawn from what the schema allows."""
    schema, draw = defs.get_schema(name, opset), random.Random(f"{name} {opset} {dtype}")
    types = {schema.inputs[0].type_str: dtype}
    inputs = [
        helper.make_tensor_value_info(
            each.name, types.setdefault(each.type_str, draw.choice(_dtypes(each))), None
        )
        for slot, each in enumerate(schema.inputs)
        if each.option != _OPTIONS.Optional or not slot
    ]
    outputs = [f"y{slot}" for slot in range(max(schema.min_output, 1))]
    given = {k: v for k, v in ATTRIBUTES.get(name, {}).items() if k in schema.attributes}
    if "to" in schema.attributes:
        given["to"] = int(draw.choice(_dtypes(schema.outputs[0])))
    node = helper.make_node(name, [each.name for each in inputs], outputs, **given)
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=y) for y in outputs])
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])


def compare(cases):
    """Return how many of the cases open, and those on which the target disagrees."""
    opened, disagreements = 0, []
    for case in cases:
        model = build(*case)
        truth, report = opens(model), shapeir.check(model, target=f"onnxruntime=={RELEASE}")
        opened += truth is True
        if report.ok != (truth is True):
            disagreements.append((*map(str, case), truth, report.findings[0].message))
    return opened, disagreements


def sample(count):
    cases = [*combinations()]
    return random.Random(0).sample(cases, min(count, len(cases)))


if __name__ == "__main__":
    chosen = sorted(sample(int(sys.argv[1]) if sys.argv[1:] else sys.maxsize))
    count, wrong = compare(chosen)
    for each in wrong:
        print(*each, sep=" | ")
    print(f"onnxruntime {RELEASE}: {len(chosen)} cases, {count} open, {len(wrong)} disagree")
