"""Says, with no target given, that onnxruntime will not load or run a model."""

from dataclasses import dataclass

from shapeir.plugin import Code, Context, Pass, Severity
from shapeir_passes.targets import ONNXRUNTIME, TargetSupport

IR_VERSION = Code(
    "ir-version",
    "No known release of onnxruntime reads the model's IR version.",
    Severity.WARNING,
    reason="onnx's helpers stamp a model with their own newest IR version, which is often ahead "
    "of every runtime, even if the graph needs nothing new.",
    example='<ir_version: 99, opset_import: ["": 18]>\n'
    "g (float[4] x) => (float[4] y) { y = Relu(x) }",
    fix="Lower `model.ir_version`, or pass `ir_version` to `onnx.helper.make_model`.",
)
OPSET_VERSION = Code(
    "opset-version",
    "No known release of onnxruntime reads an opset that the model imports.",
    Severity.WARNING,
    reason="onnx's helpers import their own newest opset unless they are given one. onnxruntime "
    "refuses an opset above its ceiling, even of a domain that no node uses.",
    example='<ir_version: 10, opset_import: ["": 29]>\n'
    "g (float[4] x) => (float[4] y) { y = Relu(x) }",
    fix="Export at an older opset (`opset_version` in PyTorch, `opset_imports` in `make_model`).",
)
NO_KERNEL = Code(
    "no-kernel",
    "No known release of onnxruntime loads this node on the CPU.",
    Severity.WARNING,
    reason="The spec allows more operators, types and attributes than onnxruntime implements. "
    "Another runtime, or a GPU provider, may have what the CPU lacks.",
    example="g (int64[1,1,4,4] x) => (int64[1,1,8,8] y) <float[4] s = {1, 1, 2, 2}> {\n"
    '  y = Resize(x, "", s)\n}',
    fix="Cast to a type that has a kernel before the node, and back after it, or change what the "
    "message names. If the model is for another runtime, ignore this code.",
)
UNSUPPORTED_FORM = Code(
    "unsupported-form",
    "onnxruntime loads this node, but its CPU kernel refuses it on every run.",
    Severity.WARNING,
    reason="The spec allows forms that the kernel does not implement, such as a zero point for "
    "each row of a matrix. Another runtime may run them.",
    example="g (uint8[2,3] x, uint8[3,4] w, uint8[2] z) => (int32[2,4] y) {\n"
    "  y = MatMulInteger(x, w, z)\n}",
    fix="Use the form that the message names. Quantise activations per tensor, and only weights "
    "per channel.",
)


@dataclass(frozen=True)
class RuntimeSupport(Pass[None]):
    """Warns of versions, types and forms that no known release of onnxruntime takes."""

    def run(self, context: Context) -> None:
        from shapeir_passes.targets.any_release import refusals

        has_targets = TargetSupport.name in context.graph.graph["passes"].valid
        if has_targets and ONNXRUNTIME.name in context.result(TargetSupport):
            return  # that target has reported the same faults, as errors
        failed = {fault.node for fault in context.inference.errors}
        for code, node, objection in refusals(context):
            if node not in failed:
                context.report(code, node, objection.phrase, help=objection.help)
