"""Says, with no target given, that onnxruntime will not load or run a model."""

from dataclasses import dataclass

from shapeir.plugin import Context, Pass
from shapeir_passes.targets import ONNXRUNTIME, TargetSupport


@dataclass(frozen=True)
class RuntimeSupport(Pass[None]):
    """Warns of versions, types and forms that no known release of onnxruntime takes."""

    def run(self, context: Context) -> None:
        from shapeir_passes.targets.any_release import refusals

        if context.has_result(TargetSupport) and ONNXRUNTIME.name in context.result(TargetSupport):
            return  # that target has reported the same faults, as errors
        failed = {fault.node for fault in context.inference.errors}
        for code, node, objection in refusals(context):
            if node not in failed:
                context.report(code, node, objection.phrase, help=objection.help)
