from shapeir.plugin import Code, Target

NO_RELU = Code("no-relu", "The first chip has no Relu.")


def check(context, versions):
    if "1" in versions:
        for node in context.graph.operators("Relu"):
            context.report(NO_RELU, node, "chip 1 has no Relu")


CHIP = Target("chip", "Our own chip.", check, versions=("1", "2"))
