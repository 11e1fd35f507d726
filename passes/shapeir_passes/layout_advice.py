"""Points out the sizes that suit a layout or a Tensor Core badly."""

from dataclasses import dataclass

from shapeir.plugin import Context, Pass


@dataclass(frozen=True)
class LayoutAdvice(Pass[None]):
    """Finds channel counts that waste blocks, and matrix sizes that miss Tensor Core alignment."""

    requires = ("shape-inference", "layout-padding")
    by_default = False

    def run(self, context: Context) -> None:
        from shapeir_passes.layouts.advice import advise

        advise(context)
