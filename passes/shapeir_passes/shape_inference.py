"""Runs the sweep."""

from dataclasses import dataclass, field, replace

from shapeir.plugin import Context, Contract, Inference, Pass, Severity, Sizes, infer_shapes


@dataclass(frozen=True)
class ShapeInference(Pass[Inference]):
    """Infers shapes, dtypes, values and requirements in one sweep."""

    sizes: Sizes = field(default_factory=Sizes)

    requires = ("permutation-validity",)

    def run(self, context: Context) -> Inference:
        inference = infer_shapes(context.graph, context.registry.rules, self.sizes)
        advice = Contract(inference).advice if inference.errors and self.sizes else None
        for finding in inference.findings:
            takes_advice = advice and finding.severity is Severity.ERROR
            context.add(replace(finding, help=advice) if takes_advice else finding)
        return inference
