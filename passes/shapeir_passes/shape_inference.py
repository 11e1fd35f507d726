"""Publishes the shapes, and reports what does not fit."""

from dataclasses import dataclass, field, replace

from shapeir.plugin import Context, Inference, Pass, Severity, Sizes


@dataclass(frozen=True)
class ShapeInference(Pass[Inference]):
    """Infers shapes, dtypes, values and requirements in one sweep."""

    sizes: Sizes = field(default_factory=Sizes)

    requires = ("permutation-validity",)

    def run(self, context: Context) -> Inference:
        analyses = context.set_sizes(self.sizes)
        inference = analyses.inference
        inference.publish()
        advice = analyses.contract.advice if inference.errors and self.sizes else None
        for finding in inference.findings:
            takes_advice = advice and finding.severity is Severity.ERROR
            context.add(replace(finding, help=advice) if takes_advice else finding)
        return inference
