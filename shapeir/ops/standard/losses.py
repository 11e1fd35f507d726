"""Loss functions."""

from shapeir.inference import Op, rule
from shapeir.ops.ranges import norms
from shapeir.tensor import TensorShape


def _loss_axes(op: Op, *, reduction: str) -> str:
    return f"n ~c@1 s..., n s..., * -> {'n s...' if reduction == 'none' else '*'}, n ~c s..."


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", axes=_loss_axes, ranges=norms.loss)
def loss(
    op: Op,
    scores: TensorShape,
    labels: TensorShape,
    weights: TensorShape | None = None,
    *,
    reduction: str,
) -> tuple[TensorShape, TensorShape]:
    """Only SoftmaxCrossEntropyLoss has the second output, its log-probabilities."""
    op.require_choice("reduction", reduction, ("none", "sum", "mean"))
    op.require_rank(scores, at_least=2, name="scores")
    if scores.has_rank:
        op.require_shape(labels, [scores[0], *scores[2:]], "labels")
        op.require_shape(weights, [scores[1]], "class weights")
    if reduction != "none":
        return scores.with_dims(), scores
    if not scores.has_rank:
        return labels.with_dtype(scores.dtype), scores
    return scores.with_dims(scores[0], *scores[2:]), scores
