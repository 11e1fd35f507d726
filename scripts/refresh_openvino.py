"""Writes the OpenVINO target's table. It needs `pip install --no-deps openvino`."""

import re
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from importlib.metadata import version
from typing import Any

from onnx import ModelProto, TensorProto, defs, helper
from probing.child import Child, Verdict

from shapeir.plugin import DType
from shapeir_passes.targets.tables import read_table, table_key

_NO_CONVERSION = r"found for operations: (?!util::)"  # `util` holds the remains of sequences
_OF_ANY_FORM = re.compile(rf"{_NO_CONVERSION}|model\s+Unsupported type|Unsupported data type")
# Other refusals rest on the nodes around a node, on its sizes, or on two features together.
_OF_ONE_FEATURE = re.compile(
    r"[Ee]lement type|same type|(Unsupported|Wrong) input|must be boolean|datatypes|src_prc"
    r"|(support|precision:|from:|to:) string|Unsupported (padding mode|value of attribute)"
    r"|transformation mode is not supported|Expected a 3D|only supported for 4D"
)


@cache
def _core() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino.Core()


def compiled(model: bytes) -> Any:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return _core().compile_model(_core().read_model(model), "CPU", settings)


def compiles(model: bytes) -> Verdict:
    try:
        compiled(model)
    except RuntimeError as error:
        return Verdict(False, str(error))
    return Verdict(True)


def takes_node(model: bytes) -> Verdict:
    """Return no verdict where a refusal cannot be blamed on one feature of the node."""
    taken, reason = compiles(model)
    if taken or _OF_ANY_FORM.search(reason):
        return Verdict(taken, reason)
    is_plain = _OF_ONE_FEATURE.search(reason) and not _mixes_floats(model)
    return Verdict(False if is_plain else None, reason)


def _mixes_floats(model: bytes) -> bool:
    """Return whether it has two float types, each of which may be taken alone."""
    graph = ModelProto.FromString(model).graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    types.update(stored.data_type for stored in graph.initializer)
    return sum(DType.of(each).is_float for each in types) > 1


def has_conversion(model: bytes) -> Verdict:
    try:
        _core().read_model(model)
    except RuntimeError as error:
        return Verdict(not re.search(_NO_CONVERSION, str(error)))
    return Verdict(True)


def _bare(domain: str, op_type: str, opset: int) -> bytes:
    """Return a model that only names an operator, which is enough to have it looked up."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x"], ["y"], domain=domain)], "g", [x], [y]
    )
    opsets = [helper.make_opsetid(*pair) for pair in {"": opset, domain: opset}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def lacking() -> Iterator[str]:
    """Yield the operators of onnx and onnxruntime that have no conversion at any opset."""
    keys = {table_key(schema.domain, schema.name) for schema in defs.get_all_schemas()}
    with closing(Child(has_conversion)) as child:
        for key in sorted(keys | read_table("onnxruntime")["schemas"].keys()):
            domain, _, op_type = key.rpartition("::")
            models = (_bare(domain, op_type, opset) for opset in (1, 13, defs.onnx_opset_version()))
            if all(child(model).taken is False for model in models):
                yield key


if __name__ == "__main__":
    from probing.refresh import DATA, refresh, write

    write(DATA / "openvino.json", read_table("openvino") | {"lacks": " ".join(lacking())})
    refresh("openvino", f"probes of openvino {version('openvino')}, on its CPU plugin", takes_node)
