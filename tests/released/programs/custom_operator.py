from shapeir.plugin import divisible, rule


@rule("FoldTime", domain="acme")
def fold_time(op, x, *, factor: int):
    """Stacks every `factor` frames into one."""
    batch, frames, channels = op.ranked(x, 3)
    op.require(divisible(frames, factor), f"a multiple of {factor} frames", frames)
    return x.with_dims(batch, frames // factor, channels * factor)
