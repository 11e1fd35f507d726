"""Warns of results that cannot depend on the inputs."""

from dataclasses import dataclass

from shapeir.plugin import Context, Pass, constant_results


@dataclass(frozen=True)
class ConstantOutputs(Pass[None]):
    """Finds constant outputs, states that are never written, and nodes that cut the data off."""

    def run(self, context: Context) -> None:
        for finding in context.analyses.get(constant_results):
            context.add(finding)
