"""Finds inputs that callers must feed for nothing."""

from dataclasses import dataclass

from shapeir.plugin import Code, Context, Pass, Severity

UNUSED_INPUT = Code(
    "unused-input",
    "Nothing reads a graph input.",
    Severity.WARNING,
    reason="Callers must still feed it, and will believe that it has an effect.",
    example="g (float[4] x, float[4] mask) => (float[4] y) { y = Relu(x) }",
    fix="If it should matter, tracing has probably frozen the code that reads it, such as an `if` "
    "on its value. If not, leave it out of the export.",
)


@dataclass(frozen=True)
class UnusedInputs(Pass[None]):
    """Finds graph inputs that nothing reads."""

    requires = ()

    def run(self, context: Context) -> None:
        graph = context.graph
        unread = {node.outputs[0]: node for node in graph.inputs}
        names = unread.keys()
        for node in graph.by_key.values():
            if node.captures or not names.isdisjoint(node.inputs):
                for tensor in (*node.inputs, *node.captures):
                    unread.pop(tensor, None)
            if not unread:
                return
        for tensor, node in unread.items():
            context.report(UNUSED_INPUT, node, f"nothing reads the input '{tensor}'")
