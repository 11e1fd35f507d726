"""Says, with no target given, that onnxruntime will not load or run a model."""

from dataclasses import dataclass

from shapeir.plugin import Context, Finding, Pass, repairs
from shapeir_passes.targets import ONNXRUNTIME, TargetSupport
from shapeir_passes.targets.codes import IR_VERSION, TARGET_VERSION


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
                context.report(
                    code, node, objection.phrase, help=objection.help, facts=objection.facts
                )


@repairs(IR_VERSION, TARGET_VERSION)
def lower_ir_version(context: Context, finding: Finding) -> str | None:
    if "IR version" not in finding.message:  # a target reports opsets under the same code
        return None
    from shapeir_passes.targets.lowest_versions import needed_ir_version

    stated, needed = context.graph.file.proto.ir_version, needed_ir_version(context.graph)
    if 0 < stated <= needed:
        return None
    context.edit.set_ir_version(needed)
    return f"set the IR version to {needed}, which has all that the model uses"
