from shapeir.plugin import Code, as_pass, repairs

NO_SUM = Code("no-sum", "Our accelerator has no Sum.")


@as_pass
def find_sums(context):
    """Finds each Sum."""
    for node in context.graph.operators("Sum", domain=""):
        context.report(NO_SUM, node, "our accelerator has no Sum")


@repairs(NO_SUM)
def use_add(context, finding):
    node = context.graph.node(finding.node)
    if len(node.inputs) != 2:
        return None
    context.edit.replace(node, "Add")
    return "replaced Sum with Add"
