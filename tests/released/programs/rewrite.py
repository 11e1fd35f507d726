from dataclasses import dataclass

from shapeir.plugin import Pass


@dataclass(frozen=True)
class ExpandHardSwish(Pass):
    """Spells HardSwish with operators that our runtime has."""

    requires = ()
    preserves = ("permutation-validity",)
    by_default = False

    def run(self, context):
        for node in context.graph.operators("HardSwish", domain=""):
            if context.edit.allows(node):
                gate = context.edit.insert(node, "HardSigmoid", node.inputs, alpha=1 / 6, beta=0.5)
                context.edit.replace(node, "Mul", [node.inputs[0], gate])
