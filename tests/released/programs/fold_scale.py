from shapeir.plugin import as_pass


@as_pass(by_default=False)
def fold_scale(context):
    """Folds a constant scale into the weights of the MatMul before it."""
    for match in context.edit.matches(("Mul", ("MatMul", "x", "weights"), "scale")):
        scale = context.graph.constant(match["scale"])
        if scale is None or scale.ndim > 0:
            continue
        weights = context.graph.constant(match["weights"])
        if weights is not None:
            context.edit.replace(match.node, "MatMul", [match["x"], weights * scale])
    context.edit.repeat()  # the new MatMul may have another scale after it
