from shapeir.plugin import Code, as_pass

HIGH_RANK = Code("high-rank", "A tensor has more axes than our accelerator takes.")


@as_pass
def max_rank(context, limit=4):
    """Keeps every tensor within a rank."""
    for node in context.graph.operators():
        for shape in map(context.shape, node.outputs):
            if shape.has_rank and shape.rank > limit:
                context.report(HIGH_RANK, node, f"{shape} has more than {limit} axes")
